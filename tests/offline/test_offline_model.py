"""The offline model, as a user's own test would call it."""

import http.client
import json
from contextlib import closing

from swarm_offline import ApiError, ToolCall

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
