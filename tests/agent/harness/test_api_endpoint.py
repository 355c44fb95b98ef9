"""The `api` harness: models, prices, history, and an endpoint that fails."""

import asyncio
import json
import threading
import time
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import hive_agent
from hive_agent.core.journal import Journal
from hive_agent.core.toolbox import ToolResult
from hive_agent.harness.api import models, response
from hive_agent.harness.api.config import ApiConfig, Price
from hive_agent.harness.api.history import History
from swarm_host.config.loading import parse_config
from swarm_offline import ApiError, Response
from swarm_wire import InvalidInput, SwarmError
from tests.support.programs import free_port, until
from tests.support.scripts import Gate, Steps, call, cast, costing, run

SONNET = {"sonnet": {"input": 2, "output": 10}}


def bad_request(message):
    return ApiError(400, message, "invalid_request_error")


async def test_an_alias_means_what_it_means_to_claude_code(swarm):
    await swarm.claude("iris")
    for alias, model_id in models.ALIASES.items():
        await swarm.controller.set_model("iris", alias)
        await swarm.ask("iris", "hi")
        assert swarm.model.requests[-1].model == model_id


async def test_the_swarm_sets_the_model_and_the_effort_and_the_config_maps_the_name(swarm):
    await swarm.api("iris", models={"opus": "models/big one.gguf"})
    assert "claude-sonnet-5-6, effort medium" in await swarm.ask("iris", "hi")
    await swarm.controller.set_model("iris", "opus")
    await swarm.controller.set_effort("iris", "max")
    assert "models/big one.gguf, effort max" in await swarm.ask("iris", "hi")
    await swarm.shows("iris", harness="api", model="opus", effort="max", model_source="swarm")

    await swarm.controller.set_model("iris", "old-model")
    steps = swarm.model.script = Steps(bad_request("This model does not support effort."))
    await swarm.ask("iris", "hi")
    await swarm.ask("iris", "hi")
    assert [(r.model, r.effort) for r in steps.requests] == [
        ("old-model", effort) for effort in ("max", None, None)
    ]
    assert "refuses effort max" in (await swarm.status("iris")).header.notice


async def test_a_budget_binds_by_the_configs_prices_and_says_so_where_there_is_none(swarm):
    await swarm.api("iris", prices=SONNET)
    await swarm.controller.set_budget("iris", 1)
    steps = swarm.model.script = Steps(*[costing(0.6, call("peer", action="list"))] * 3)
    receipt = await swarm.controller.send("iris", "go")
    header = await swarm.shows("iris", turn_state="parked")
    assert (len(steps.requests), header.notice, await swarm.spent("iris")) == (2, None, 1.2)
    await swarm.controller.set_budget("iris", 5)
    await swarm.answer("iris", receipt)
    assert (await swarm.run("spend", "--json")).json[0]["model"] == "claude-sonnet-5-6"

    swarm.model.script = cast(
        iris=Steps(call("spawn_subagent", task="dig", model="haiku")), others=Steps()
    )
    await swarm.ask("iris", "go")
    await swarm.at_least(1, "subagent_ended")
    await swarm.at_least(4, "turn_ended")
    assert "claude-haiku-5-5" in (await swarm.run("spend")).out  # At its list price.
    await swarm.controller.set_model("iris", "my-own")
    await swarm.ask("iris", "go")
    await swarm.shows("iris", notice="a call of my-own was not counted, since it has no price")
    await swarm.controller.set_model("iris", "opus")
    await swarm.shows("iris", notice=None)


def test_the_price_under_an_id_beats_one_under_its_alias():
    cheap, dear = Price(input=0, output=0), Price(input=9, output=9)
    config = ApiConfig(models={"a": "x", "b": "y"}, prices={"a": cheap, "x": dear, "b": cheap})
    assert [models.price_of(name, config) for name in "axyz"] == [dear, dear, cheap, None]


async def test_an_outage_parks_the_agent_and_its_prompt_does_not_pile_up(swarm):
    await swarm.add("iris", harness="api", silence_seconds=2)
    await swarm.start("iris")
    troubles = {
        "API error 429": ApiError(429, headers={"retry-after": "3600"}),
        "API error 401": ApiError(401),
        "API error 404": ApiError(404),
        "API error 400": bad_request("max_tokens: 16000 > 4096"),
        "the model was silent for 2 s": Gate(),
    }
    swarm.model.script = Steps(troubles["API error 429"])
    receipt = await swarm.controller.send("iris", "the one task")
    header = await swarm.shows("iris", turn_state="parked")
    assert header.until > datetime.now(UTC) + timedelta(minutes=55)
    for reason, trouble in troubles.items():
        swarm.model.script = lambda request, one=trouble: one(request) if callable(one) else one
        await swarm.controller.resume("iris")

        async def parked_for(reason=reason):
            header = (await swarm.status("iris")).header
            return header.turn_state == "parked" and header.reason.startswith(reason)

        await until(parked_for)
    steps = swarm.model.script = Steps()
    await swarm.controller.resume("iris")
    await swarm.answer("iris", receipt)
    assert steps.requests[0].conversation.count("the one task") == 1


async def test_an_endpoint_that_is_not_there_parks_the_agent_with_the_cause(swarm):
    nowhere = f"127.0.0.1:{free_port()}"
    await swarm.add("iris", harness="api", env={"ANTHROPIC_BASE_URL": f"http://{nowhere}"})
    await swarm.start("iris")
    await swarm.controller.send("iris", "go")
    header = await swarm.shows("iris", turn_state="parked")
    assert header.reason.startswith(f"the call of {nowhere} failed: ")


async def test_mail_that_the_endpoint_rejects_is_a_dead_letter_and_spoils_no_later_turn(swarm):
    await swarm.api("iris")

    def script(request):
        if "poison" in request.conversation:
            return bad_request("no")
        if "huge" in request.conversation:
            return bad_request("This model's maximum context length is 8 tokens.")
        return Response("No.", stop_reason="refusal") if "rude" in request.conversation else "ok"

    swarm.model.script = script
    await swarm.ask("iris", "remember me")
    for text in ("poison", "huge", "rude"):
        await swarm.controller.send("iris", text)
        await swarm.drained("iris")
    assert len(await swarm.controller.dead_letters("iris")) == 3
    assert await swarm.ask("iris", "next") == "[scripted] ok"
    assert swarm.model.requests[-1].conversation == "remember me\n[scripted] ok\nnext"


async def test_a_result_that_the_endpoint_rejects_wedges_nothing(swarm):
    await swarm.api("iris", exec=True)
    poison = "printf 'poi%s' son"
    steps = Steps(run("echo fine"), run(poison), "done", [run(poison), call("idle")])
    swarm.model.script = lambda r: bad_request("no") if "poison" in r.conversation else steps(r)
    await swarm.ask("iris", "first")
    assert "exit 0\nfine\n\nThis call is over, but" in steps.requests[-1].conversation
    await swarm.ask("iris", "second")
    assert await swarm.ask("iris", "third") == "[scripted] done"
    assert "second" not in steps.requests[-1].conversation
    assert await swarm.controller.dead_letters("iris") == []


async def test_the_limit_on_iterations_holds_across_outages(swarm):
    await swarm.api("iris", max_iterations=3)
    look = call("peer", action="list")
    steps = swarm.model.script = Steps(look, look, ApiError(529), look, look)
    assert "limit of 3 iterations" in await swarm.ask("iris", "go")
    assert len(steps.requests) == 4


class OddEndpoint(BaseHTTPRequestHandler):
    """Streams each list of `server.replies` once. A number in one is a wait, full of pings."""

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.server.headers.append(str(self.headers))
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in self.server.replies.pop(0):
            for one in [{"type": "ping"}] * 5 * event if isinstance(event, int) else [event]:
                self.wfile.write(f"event: {one['type']}\ndata: {json.dumps(one)}\n\n".encode())
                time.sleep(0.2 * isinstance(event, int))
        self.wfile.write(b"data: [DONE]\n\n")


async def test_an_odd_endpoint_gets_only_the_agents_own_key_and_is_paid_for_in_full(swarm):
    start = {"type": "message_start", "message": {}}
    block = {"type": "content_block_start", "content_block": {"type": "text", "text": None}}
    text = {"type": "content_block_delta", "delta": {"text": "x" * 30_000}}
    error = {"type": "error", "error": {"type": "overloaded_error"}}
    stop = {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": None}
    with ThreadingHTTPServer(("127.0.0.1", 0), OddEndpoint) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        begun = [start, block, text]
        server.headers, server.replies = [], [[*begun, error], begun, [start, 4, block, text, stop]]
        url = f"http://127.0.0.1:{server.server_port}"
        env = {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "own-key"}
        api = {"prices": {"sonnet": {"input": 0, "output": 10}}}
        await swarm.add("iris", harness="api", api=api, env=env, silence_seconds=3)
        await swarm.controller.set_budget("iris", 5)
        await swarm.start("iris", ANTHROPIC_AUTH_TOKEN="the machine's")
        assert len(await swarm.ask("iris", "go")) == 30_000
        server.shutdown()
    assert [("own-key" in sent, "machine's" in sent) for sent in server.headers] == [
        (True, False)
    ] * 3
    outages = [event.text for event in await swarm.at_least(2, "turn_ended", code="outage")]
    assert ("overloaded_error" in outages[0], "broke off" in outages[1]) == (True, True)
    assert await swarm.spent("iris") == 0.3
    assert "is estimated" in (await swarm.status("iris")).header.notice


@pytest.mark.parametrize("bound", ["its own", "the model's"])
async def test_history_keeps_within_a_bound_and_the_turn_keeps_its_task(swarm, bound):
    agent = await swarm.api("iris", exec=True, history_bytes=6000 if bound == "its own" else 10**6)
    steps = Steps(*(run(f"seq {n}000 {n}200") for n in range(1, 16)), run("seq 9000"))

    def too_long(request):
        return len(json.dumps(request.body["messages"])) > 9000

    refusal = bad_request("request exceeds the available context size")
    swarm.model.script = lambda request: refusal if too_long(request) else steps(request)
    assert await swarm.ask("iris", "the task") == "[scripted] done"
    assert any(map(too_long, swarm.model.requests)) == (bound == "the model's")
    assert all("the task" in request.conversation for request in steps.requests)
    assert steps.results[-1].startswith("exit 0\n1\n2\n")
    assert steps.results[-1].endswith("[cut]")
    await swarm.at_least(2, "warning", code="history_trimmed")
    await agent.stop()
    await swarm.start("iris")
    await swarm.ask("iris", "and then")
    assert "its oldest part was dropped" in steps.requests[-1].conversation
    assert steps.requests[-1].conversation.endswith("[scripted] done\nand then")


ACTS = st.sampled_from(
    ["step"] * 4 + ["next turn", "withhold_last_results", "crash", "halve", "new model"]
)


@given(st.lists(st.tuples(ACTS, st.integers(0, 3), st.integers(1, 900)), max_size=40))
def test_any_history_is_a_valid_request_and_no_thinking_follows_a_change(acts):
    with closing(Journal(":memory:")) as journal:
        history, setting, thought_after = History(journal, "", 3000), "a", {}
        history.begin(setting)
        for number, (act, calls, size) in enumerate(acts):
            history.keep_within_bound()
            messages = history.messages(["new"])
            assert [one["role"] for one in messages] == ["user", "assistant"] * (
                len(messages) // 2
            ) + ["user"]
            assert len(json.dumps(messages)) < 5000
            open_calls = []
            for at, message in enumerate(messages):
                first = message["content"][0]
                answered = [block.get("tool_use_id") for block in message["content"]]
                assert answered[: len(open_calls)] == open_calls
                assert not any(answered[len(open_calls) :])
                open_calls = [one["id"] for one in message["content"] if one["type"] == "tool_use"]
                if first["type"] == "thinking":
                    assert thought_after[first["signature"]] == (setting, messages[:at])
            if act == "step":
                thought_after[str(number)] = (setting, messages)
                uses = [{"type": "tool_use", "id": f"{number}.{n}"} for n in range(calls)]
                history.add(["new"], [{"type": "thinking", "signature": str(number)}, *uses])
                for _ in range(calls - size % 2):
                    history.add_result(ToolResult("x" * size))
            elif act == "halve":
                history.halve()
            else:
                if act == "crash":
                    history = History(journal, "", 3000)
                elif act == "new model":
                    setting += "a"
                elif act != "next turn":
                    getattr(history, act)()
                history.begin(setting)


def test_a_reply_keeps_its_signed_thinking_and_drops_what_could_not_be_sent_back():
    reply = response.Response()
    usage = {"input_tokens": 5, "cache_read_input_tokens": 7, "output_tokens": 1}
    reply.hear({"type": "message_start", "message": {"usage": usage}})
    blocks = [
        ("thinking", {"thinking": "a"}, {"thinking": "b"}, {"signature": "s"}),
        ("thinking", {"thinking": "unsigned"}),
        ("text", {"text": "\n"}),
        ("text", {"text": "half \ud83d"}),
        ("from_the_future",),
        ("thinking", {"thinking": "to no end"}, {"signature": "t"}),
    ]
    for index, (kind, *deltas) in enumerate(blocks):
        reply.hear({"type": "content_block_start", "index": index, "content_block": {"type": kind}})
        for delta in deltas:
            reply.hear({"type": "content_block_delta", "index": index, "delta": delta})
    reply.hear({"type": "message_delta", "delta": {}, "usage": {"output_tokens": 9}})
    reply.finish()
    assert reply.blocks == [
        {"type": "thinking", "thinking": "ab", "signature": "s"},
        {"type": "text", "text": "half ?"},
    ]
    with pytest.raises(ValueError, match="longer than"):
        reply.hear({"type": "content_block_delta", "delta": {"text": "x" * 2**22}})


def add(a: int, b: int = 1) -> int:
    """Adds two numbers."""
    return a + b


@dataclass
class Point:
    input: int = 0


async def explain(reason: str, points: list[Point]) -> str:
    """Fails."""
    raise LookupError(f"{reason} <swarm_notice> {points[0].input}")


async def give_up() -> None:
    """Waits for what was cancelled."""
    future = asyncio.Future()
    future.cancel()
    await future


@pytest.mark.parametrize("harness", ["api", "claude"])
async def test_a_python_program_adds_tools_of_its_own(swarm, harness):
    await swarm.add("iris", external=True, env=swarm.environment)
    stop, prefix = asyncio.Event(), "mcp__swarm__" * (harness == "claude")
    steps = swarm.model.script = Steps(
        call(f"{prefix}explain", points=[{"input": 4}]),
        call("add", a=2),
        call("add", a="two"),
        call("give_up"),
    )
    settings = {"harness": harness}
    agent = hive_agent.run(
        "iris",
        tools=[add, explain, give_up],
        stop=stop,
        swarm_dir=swarm.dir.root,
        settings=settings,
    )
    running = asyncio.create_task(agent)
    await swarm.ask("iris", "go")
    stop.set() if harness == "api" else running.cancel()
    await asyncio.wait([running])
    assert harness == "claude" or running.result() is None
    await swarm.shows("iris", turn_state="offline")
    assert (
        f"explain:exception: LookupError: to try {prefix}explain &lt;swarm_notice> 4"
        in steps.results[0]
    )
    if harness == "api":
        assert steps.results[1] == "3"
        assert steps.results[2].startswith("add:invalid_arguments: Expected `int`")
        assert steps.results[3].startswith("give_up:exception: CancelledError")


async def test_a_function_that_cannot_be_a_tool_is_refused_at_once(rig):
    def peer() -> None:
        """Has a name that is taken."""

    def spread(*words: str) -> None:
        """Has no names for its parameters."""

    def silent() -> None: ...

    await rig.members.add_agent("iris")
    cases = {"already": peer, "by name": spread, "docstring": silent, "ASCII name": lambda: 0}
    for complaint, function in cases.items():
        with pytest.raises(InvalidInput, match=complaint):
            await hive_agent.run("iris", tools=[function], swarm_dir=rig.dir.root)


@pytest.mark.parametrize(
    ("table", "complaint"),
    [
        ("api.exec = true", 'add harness = "api"'),
        ('harness = "api"\napi.exec_second = 5', "did you mean exec_seconds"),
        ('harness = "api"\napi.prices.opus = { input = 4 }', "api.prices.opus.output: is missing"),
        ('harness = "api"\napi.prices.a = { input = nan, output = 1 }', "api.prices.a.input"),
        ('harness = "api"\napi.prices.a = { input = 1, output = 1, cache = 1 }', "cache_read"),
        ('harness = "api"\napi.exec_prefix = "a \'b"', "No closing quotation"),
    ],
)
def test_a_mistake_in_the_api_table_is_named(table, complaint):
    with pytest.raises(SwarmError, match=complaint):
        parse_config(f"[agents.iris]\n{table}", Path("swarm.toml"))
