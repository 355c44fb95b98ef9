"""Reading a call's usage as it passes, and pricing it."""

import json
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hive_agent.gateway import prices
from hive_agent.gateway.usage import Usage
from swarm_host.config.run_keys import Price
from swarm_offline import Response, messages_api

STREAM = messages_api.event_stream(
    messages_api.message("m", Response('"usage": é\n', input_tokens=12, output_tokens=34))
)


@given(st.lists(st.integers(0, len(STREAM))), st.sampled_from([b"\n", b"\r\n"]))
def test_a_stream_counts_the_same_wherever_it_is_cut(cuts, line_end):
    usage, stream, edges = Usage(), STREAM.replace(b"\n", line_end), [0, *sorted(cuts), None]
    for start, end in pairwise(edges):
        usage.hear_stream(stream[start:end])
    assert (usage.model, usage.input, usage.output, usage.is_reported) == ("m", 12, 34, True)


@given(st.lists(st.binary() | st.sampled_from([b"data:", b"\n", b'{"usage":{"input_tokens":-1}}'])))
def test_no_bytes_make_the_count_fail_or_go_below_nothing(chunks):
    usage = Usage()
    for chunk in chunks:
        usage.hear_stream(chunk)
    assert min(usage.input, usage.output) == 0


def test_each_kind_of_token_has_its_list_price():
    reported = {
        "input_tokens": 10**6,
        "output_tokens": 10**5,
        "cache_read_input_tokens": 10**7,
        "cache_creation_input_tokens": 3 * 10**6,
        "cache_creation": {"ephemeral_1h_input_tokens": 10**6},
        "server_tool_use": {"web_search_requests": 100},
    }
    usage = Usage()
    for chunk in (json.dumps({"type": "message", "usage": reported}).encode(), b""):
        usage.hear_body(chunk)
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
