"""Reading a call's usage as it passes, and pricing it."""

from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hive_agent.gateway import prices, reading
from hive_agent.gateway.apis import chat_completions, gemini, messages, responses
from hive_agent.gateway.reading import BodyReader, StreamReader
from hive_agent.gateway.usage import Failure, Usage
from swarm_host.config.run_keys import Price
from swarm_offline import Request, Response
from swarm_offline.chat_api import ChatCompletions
from swarm_offline.gemini_api import Gemini
from swarm_offline.messages_api import Messages
from swarm_offline.responses_api import Responses
from tests.agent.gateway.replies import as_json, events

OFFLINE = {
    messages.API: Messages(),
    responses.API: Responses(),
    chat_completions.API: ChatCompletions(),
    gemini.API: Gemini(),
}
APIS = st.sampled_from(list(OFFLINE))
REQUEST = Request({"model": "m", "input": [], "stream_options": {"include_usage": True}})
REPLY = Response('"usage": é\n', 12, 34, cached_tokens=500, reasoning_tokens=6000)


def heard(api, *chunks, reader=StreamReader):
    listener = reader(api, usage := Usage())
    for chunk in chunks:
        listener.hear(chunk)
    listener.end()
    return usage


def whole(api, body):
    return heard(api, as_json(body), reader=BodyReader)


def dollars(usage):
    assert (usage.has_begun, usage.has_ended, usage.is_reported) == (True, True, True)
    return pytest.approx(prices.at_list_price(usage.model, usage))


@given(APIS, st.lists(st.integers(0, 3000)), st.sampled_from([b"\n", b"\r\n"]))
def test_a_stream_counts_the_same_wherever_it_is_cut(api, cuts, line_end):
    stream = OFFLINE[api].stream(REQUEST, REPLY).replace(b"\n", line_end)
    edges = [0, *sorted(cut % len(stream) for cut in cuts), None]
    usage = heard(api, *(stream[start:end] for start, end in pairwise(edges)))
    assert usage == heard(api, stream)
    assert (usage.model, usage.input, usage.cache_read, usage.output) == ("m", 12, 500, 6034)
    assert (usage.has_ended, usage.is_reported, usage.failure) == (True, True, None)


@pytest.mark.parametrize("api", OFFLINE)
def test_a_whole_response_counts_as_its_stream_does(api):
    usage = whole(api, OFFLINE[api].whole(REQUEST, REPLY))
    assert (usage.input, usage.cache_read, usage.output) == (12, 500, 6034)
    assert (usage.has_ended, usage.is_reported, usage.failure) == (True, True, None)


ODD = [
    *(b"data:", b"\n", b"{", b"[]", b"null", b'{"error":{}}', b'{"usage":{"input_tokens":-1}}'),
    b'data:{"usage":{"prompt_tokens":1,"prompt_tokens_details":{"cached_tokens":9}}}\n',
    b'data:{"usageMetadata":{"promptTokenCount":1,"cachedContentTokenCount":9}}\n',
]


@given(
    APIS, st.lists(st.binary() | st.sampled_from(ODD)), st.sampled_from([StreamReader, BodyReader])
)
def test_no_bytes_make_the_count_fail_or_go_below_nothing(api, chunks, reader):
    usage = heard(api, *chunks, reader=reader)
    assert min(usage.input, usage.output) == 0


def test_no_more_of_a_prompt_is_cached_than_there_is():
    (usage := Usage()).count_prompt(5, cache_read=9, cache_write=9)
    assert (usage.input, usage.cache_read, usage.cache_write) == (0, 5, 0)


def test_an_event_that_is_too_large_is_counted_by_its_size_and_the_next_is_read(monkeypatch):
    monkeypatch.setattr(reading, "_MAX_EVENT_BYTES", 200)
    large = events({"type": "response.output_text.delta", "delta": "x" * 3000, "model": "m"})
    end = {"type": "response.completed", "response": {"usage": {"output_tokens": 7}}}
    usage = heard(responses.API, large[:1000], large[1000:], events(end))
    assert (usage.chars > 3000, usage.model, usage.output) == (True, None, 7)


def test_the_responses_api_has_the_cache_in_its_input_and_reasoning_in_its_output():
    details = {
        "cached_tokens": 100_000,
        "cache_write_tokens": 40_000,
        "cache_write_tokens_details": {"ttl_30m_tokens": 30_000, "ttl_12h_tokens": 10_000},
    }
    reported = {
        "input_tokens": 200_000,
        "input_tokens_details": details,
        "output_tokens": 10_000,
        "output_tokens_details": {"reasoning_tokens": 9_000},
    }
    search, page = ({"type": "web_search_call", "action": {"type": t}} for t in ("search", "open"))
    response = {"model": "gpt-6.2-sol", "usage": reported, "output": [search, page, search]}
    done = ({"type": "response.output_item.done", "item": item} for item in response["output"])
    streamed = heard(
        responses.API, events(*done, {"type": "response.incomplete", "response": response})
    )
    # For a million: $2 in, $0.10 read, $2.50 or $4 written, and $10 out. A search is a cent.
    expected = 0.12 + 0.01 + 0.075 + 0.04 + 0.1 + 0.02
    assert dollars(whole(responses.API, response)) == expected
    assert dollars(streamed) == expected


@pytest.mark.parametrize(
    ("prompt", "tier", "expected"),
    [
        (200_000, "default", 0.5 + 0.15),
        (200_000, "flex", 0.25 + 0.075),
        (200_000, "priority", 1 + 0.3),
        (200_000, "unheard-of", 0.5 + 0.15),
        (300_000, "default", 1.5 + 0.225),
    ],
)
def test_openais_price_goes_by_the_tier_and_the_length_of_the_prompt(prompt, tier, expected):
    about = {"model": "gpt-5.4-2026-03-05", "service_tier": tier}
    response = about | {"usage": {"input_tokens": prompt, "output_tokens": 10_000}}
    completion = about | {
        "choices": [{"message": {"content": "hi"}, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": prompt, "completion_tokens": 10_000},
    }
    assert dollars(whole(responses.API, response)) == expected
    assert dollars(whole(chat_completions.API, completion)) == expected


def test_a_chat_streams_count_comes_after_its_last_word():
    last = {"model": "gpt-6.2-sol", "choices": [{"delta": {}, "finish_reason": "stop"}]}
    reported = {
        "prompt_tokens": 200_000,
        "prompt_tokens_details": {"cached_tokens": 100_000, "cache_write_tokens": 40_000},
        "completion_tokens": 10_000,
        "completion_tokens_details": {"reasoning_tokens": 9_000},
    }
    assert not heard(chat_completions.API, events(last)).has_ended
    usage = heard(chat_completions.API, events(last, {"choices": [], "usage": reported}))
    assert dollars(usage) == 0.12 + 0.01 + 0.1 + 0.1


def test_a_chat_stream_with_no_count_is_estimated():
    call = {"function": {"arguments": "x" * 90}}
    deltas = ({"content": "x" * 30}, {"reasoning_content": "x" * 60}, {"tool_calls": [call]})
    stream = events(*({"choices": [{"delta": delta}], "usage": None} for delta in deltas))
    usage = heard(chat_completions.API, stream, b"data: [DONE]")
    usage.estimate(3000, cached=0)
    assert (usage.input, usage.output, usage.has_ended, usage.is_reported) == (
        1000,
        60,
        True,
        False,
    )


@pytest.mark.parametrize(
    ("prompt", "expected"), [(150_000, 0.12 + 0.02 + 0.12), (250_000, 0.64 + 0.04 + 0.18)]
)
def test_gemini_has_its_thoughts_beside_its_output_and_its_tools_beside_its_prompt(
    prompt, expected
):
    reported = {
        "promptTokenCount": prompt,
        "cachedContentTokenCount": 100_000,
        "toolUsePromptTokenCount": 10_000,
        "candidatesTokenCount": 1_000,
        "thoughtsTokenCount": 9_000,
    }
    first = {
        "modelVersion": "gemini-3.1-pro-preview",
        "usageMetadata": {"promptTokenCount": prompt},
    }
    candidate = {"finishReason": "STOP", "groundingMetadata": {"webSearchQueries": ["a", "b"]}}
    last = first | {"candidates": [candidate], "usageMetadata": reported}
    assert not heard(gemini.API, events(first)).has_ended
    # For a million: $2 in, $0.20 read and $12 out; past 200,000, $4, $0.40 and $18.
    for usage in (
        heard(gemini.API, events(first, last)),
        whole(gemini.API, [first, last]),
        whole(gemini.API, last),
    ):
        assert dollars(usage) == expected + 2 * 0.014


def test_what_gemini_says_in_another_encoding_or_leaves_unfinished_is_counted_by_its_size():
    for body in (b"\x0a" + b"\x80" * 299, b'[{"candidates":'.ljust(300, b"x")):
        (usage := heard(gemini.API, body, reader=BodyReader)).estimate(0, 0)
        assert (usage.has_begun, usage.output) == (True, 100)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("openai/GPT-5", 10),
        ("o3", 8),
        ("models/gemini-3.5-flash", 9),
        ("gpt-oss-120b", None),
        ("gemma-3", None),
        ("gpt-unheard-of", None),
    ],
)
def test_only_a_makers_own_models_have_a_list_price(name, expected):
    assert prices.at_list_price(name, Usage(output=10**6)) == expected


def failed(code):
    return {"type": "response.failed", "response": {"error": {"code": code, "message": "no"}}}


@pytest.mark.parametrize(
    ("api", "event", "status", "code"),
    [
        (responses.API, failed("rate_limit_exceeded"), 429, "rate_limit_exceeded"),
        (responses.API, failed("insufficient_quota"), 429, "insufficient_quota"),
        (responses.API, failed("context_length_exceeded"), 400, "context_length_exceeded"),
        (responses.API, failed("bio_policy"), 400, "bio_policy"),
        (responses.API, failed("policy_capacity_unavailable"), 503, "policy_capacity_unavailable"),
        (responses.API, failed("server_error"), 500, "server_error"),
        (responses.API, {"type": "error", "code": "slow_down", "message": "no"}, 429, "slow_down"),
        (
            responses.API,
            {"type": "error", "error": {"code": "model_not_found", "message": "no"}},
            404,
            "model_not_found",
        ),
        (chat_completions.API, {"error": {"code": 402, "message": "no"}}, 402, ""),
        (chat_completions.API, {"error": "no"}, 500, ""),
        (
            gemini.API,
            {"error": {"code": 503, "message": "no", "status": "UNAVAILABLE"}},
            503,
            "UNAVAILABLE",
        ),
        (
            messages.API,
            {"type": "error", "error": {"type": "overloaded_error", "message": "no"}},
            529,
            "overloaded_error",
        ),
    ],
)
def test_an_error_in_a_stream_has_a_status_and_by_itself_costs_nothing(api, event, status, code):
    usage = heard(api, events(event))
    assert (usage.failure, usage.has_begun) == (Failure(status, "no", code), False)


def test_a_response_that_fails_costs_what_is_counted_for_it():
    end = failed("server_error")
    end["response"]["usage"] = {"input_tokens": 5}
    usage = heard(responses.API, events({"type": "error", "message": "no"}, end))
    assert (usage.has_begun, usage.input) == (True, 5)


@given(st.integers(0, 200))
def test_googles_error_outside_any_event_is_read_as_soon_as_it_is_whole(cut):
    stream = events({"candidates": []}) + as_json({"error": {"code": 429, "message": "no"}}, 2)
    reader = StreamReader(gemini.API, usage := Usage())
    reader.hear(stream[:cut])
    reader.hear(stream[cut:])
    assert usage.failure == Failure(429, "no")


def test_each_kind_of_token_has_its_list_price():
    reported = {
        "input_tokens": 10**6,
        "output_tokens": 10**5,
        "cache_read_input_tokens": 10**7,
        "cache_creation_input_tokens": 3 * 10**6,
        "cache_creation": {"ephemeral_1h_input_tokens": 10**6},
        "server_tool_use": {"web_search_requests": 100},
    }
    usage = whole(messages.API, {"type": "message", "usage": reported})
    for name in (
        "claude-sonnet-5-6",
        "us.anthropic.claude-sonnet-5-6-v1:0",
        "claude-sonnet-5-6[1m]",
    ):
        assert prices.at_list_price(name, usage) == pytest.approx(2 + 1 + 1 + 5 + 4 + 1)
    assert (prices.at_list_price("claude-unheard-of", usage), prices.at_list_price("x", usage)) == (
        None,
        None,
    )


def test_fast_mode_costs_more():
    plain, fast = Usage(output=10**6), Usage(output=10**6, variant={"speed": "fast"})
    assert [prices.at_list_price("claude-fable-5-2", one) for one in (plain, fast)] == [40, 80]


def test_a_configured_price_has_defaults_for_the_cache():
    usage = Usage(input=10**6, output=10**5, cache_read=10**7, cache_write=10**6)
    assert prices.at(Price(input=2, output=10), usage) == pytest.approx(2 + 1 + 2 + 2.5)
    assert prices.at(Price(input=2, output=0, cache_read=0, cache_write=4), usage) == 6
