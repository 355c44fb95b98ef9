"""The offline model, as a user's own test would call it."""

import http.client
import json
from contextlib import closing

import pytest

from swarm_offline import ApiError, Response, ToolCall

HELLO = {"model": "m", "messages": [{"role": "user", "content": "hello"}]}


def post(model, body, path="/v1/messages"):
    with closing(http.client.HTTPConnection(model.url.removeprefix("http://"))) as connection:
        connection.request("POST", path, body if isinstance(body, str) else json.dumps(body))
        response = connection.getresponse()
        return response.status, json.load(response)


def test_every_text_and_every_error_says_that_it_is_scripted(model):
    model.script = lambda request: [request.prompt, ToolCall("Read", {"a": 1}, "toolu_1")]
    status, message = post(model, HELLO)
    assert (status, message["stop_reason"]) == (200, "tool_use")
    assert message["content"] == [
        {"type": "text", "text": "[scripted] hello"},
        {"type": "tool_use", "id": "toolu_1", "name": "Read", "input": {"a": 1}},
    ]
    model.script = lambda _: ApiError(429, "Slow down.")
    status, failure = post(model, HELLO)
    assert (status, failure["error"]["message"]) == (429, "[scripted] Slow down.")


def test_a_bad_request_or_a_broken_script_is_an_api_error(model):
    assert post(model, "{")[0] == 400
    assert post(model, HELLO, "/elsewhere")[0] == 404
    model.script = lambda _: 1 / 0
    assert "ZeroDivisionError" in post(model, HELLO)[1]["error"]["message"]


@pytest.mark.parametrize(
    ("path", "body", "counts"),
    [
        (
            "/v1/responses",
            {"model": "m", "instructions": "role", "input": "hello"},
            {"input_tokens": 3, "output_tokens": 12},
        ),
        (
            "/v1/chat/completions",
            {"model": "m", "messages": [{"role": "system", "content": "role"}, *HELLO["messages"]]},
            {"prompt_tokens": 3, "completion_tokens": 12},
        ),
        (
            "/v1beta/models/m:generateContent",
            {
                "systemInstruction": {"parts": [{"text": "role"}]},
                "contents": [{"role": "user", "parts": [{"text": "hello"}]}],
            },
            {"promptTokenCount": 3, "candidatesTokenCount": 4, "thoughtsTokenCount": 8},
        ),
    ],
)
def test_one_script_serves_each_api_which_counts_in_its_own_way(model, path, body, counts):
    model.script = lambda request: Response(
        f"{request.model} {request.system.strip()} {request.prompt}",
        input_tokens=1,
        cached_tokens=2,
        output_tokens=4,
        reasoning_tokens=8,
    )
    status, reply = post(model, body, path)
    assert (status, '"[scripted] m role hello"' in json.dumps(reply)) == (200, True)
    assert counts.items() <= (reply.get("usage") or reply["usageMetadata"]).items()
