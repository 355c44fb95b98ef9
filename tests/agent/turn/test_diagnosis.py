"""Whether a failed turn is the fault of the mail, of the history or of the agent."""

import uuid

import pytest

from swarm_controller import NoAnswer
from swarm_offline import ApiError, Response, ToolCall, echo
from tests.support.programs import until
from tests.support.scripts import Steps, is_probe, speaker

HARNESSES = pytest.mark.parametrize("harness", ["api", "claude"])


def rejected(_):
    return ApiError(400, f"Not for you ({uuid.uuid4()}).", "invalid_request_error")


async def alert(swarm, code):
    async def shown():
        alerts = (await swarm.status("iris")).header.alerts
        return next((one for one in alerts if one.code == code), None)

    return await until(shown)


@HARNESSES
async def test_an_endpoint_that_rejects_everything_costs_no_mail_and_no_history(swarm, harness):
    await swarm.add("iris", harness=harness)
    await swarm.start("iris")
    await swarm.ask("iris", "the heron")
    swarm.model.script = lambda r: echo(r) if "haiku" in r.model else rejected(r)
    await swarm.controller.pause("iris")
    await swarm.shows("iris", turn_state="paused")
    await swarm.controller.set_model("iris", "unsupported")
    receipts = [await swarm.controller.send("iris", f"task {n}") for n in range(4)]
    for outages in (1, 2, 3):
        await swarm.controller.resume("iris")
        await swarm.at_least(outages, "turn_ended", code="outage")
        receipts.append(await swarm.controller.send("iris", f"late {outages}"))
    shown = await alert(swarm, "model_failing")
    assert ("Not for you" in shown.text, "set-model" in shown.mend) == (True, True)
    assert (await swarm.status("iris")).pending == 7

    await swarm.controller.set_model("iris", "haiku")
    await swarm.answer("iris", receipts[-1])
    # They go in one turn again, so none has an attempt against it.
    answer = await swarm.controller.wait_for_answer("iris", receipts[0])
    assert answer.mail[:4] == [receipt.message_id for receipt in receipts[:4]]
    assert "the heron" in swarm.model.requests[-1].conversation
    assert await swarm.controller.dead_letters() == []


@pytest.mark.parametrize("words", ["Not for you.", "prompt is too long: 9 tokens > 8 maximum"])
async def test_a_single_message_is_kept_and_goes_on_when_the_endpoint_is_mended(swarm, words):
    await swarm.api("iris")
    swarm.model.script = lambda _: ApiError(400, words, "invalid_request_error")
    receipt = await swarm.controller.send("iris", "work")
    assert words in (await swarm.shows("iris", turn_state="parked")).reason
    swarm.model.script = echo
    assert (await swarm.answer("iris", receipt)).endswith("work")


async def test_an_errors_code_or_type_parks_the_agent_whatever_its_words(swarm):
    await swarm.api("iris")
    errors = [
        ApiError(400, "Hm.", "invalid_request_error", code="enforced_spend_limit_reached"),
        ApiError(400, "prompt is too long", "billing_error"),
    ]
    swarm.model.script = Steps(*errors)
    await swarm.controller.send("iris", "work")
    ended = await swarm.at_least(2, "turn_ended")
    assert [event.code for event in ended[:2]] == ["outage"] * 2
    assert "enforced_spend_limit_reached" in ended[0].text
    assert not any(map(is_probe, swarm.model.requests))


async def test_poison_has_three_attempts_and_its_probes_are_paid_for_and_forgotten(swarm):
    await swarm.api("iris", prices={"sonnet": {"input": 10_000, "output": 0}})
    swarm.model.script = lambda r: rejected(r) if "POISON" in r.conversation else echo(r)
    for poisons in (1, 2):
        with pytest.raises(NoAnswer, match="3 turns failed"):
            await swarm.ask("iris", "POISON")
        assert sum("POISON" in r.latest for r in swarm.model.requests) == 3 * poisons
    await swarm.ask("iris", "sound")
    assert swarm.model.requests[-1].conversation == "sound"
    assert await swarm.spent("iris") == 1 + sum(map(is_probe, swarm.model.requests)) == 5


@HARNESSES
async def test_a_history_that_the_endpoint_rejects_is_dropped_and_no_mail_is(swarm, harness):
    await swarm.add("iris", harness=harness)
    await swarm.start("iris")
    await swarm.ask("iris", "the heron")
    swarm.model.script = lambda r: rejected(r) if "heron" in r.conversation else echo(r)
    assert (await swarm.ask("iris", "the otter")).endswith("the otter")
    assert len(await swarm.at_least(1, "conversation_reset")) == 1


async def test_an_endpoint_that_is_mended_between_two_probes_costs_no_history(swarm):
    await swarm.api("iris")
    await swarm.ask("iris", "the heron")
    steps = swarm.model.script = Steps(rejected, rejected, rejected)
    await swarm.ask("iris", "the otter")
    assert is_probe(steps.requests[2])
    assert "the heron" in steps.requests[-1].conversation


async def test_mail_that_spoils_each_history_is_given_up_in_the_end(swarm):
    await swarm.api("iris")

    def script(request):
        if "toolu_bad" in str(request.body):
            return rejected(request)
        return ToolCall("peer", {}, "toolu_bad") if "POISON" in request.latest else "ok"

    swarm.model.script = script
    with pytest.raises(NoAnswer, match="dead letter"):
        await swarm.ask("iris", "POISON")
    assert await swarm.ask("iris", "sound") == "[scripted] ok"


@HARNESSES
async def test_a_subagent_at_an_endpoint_that_rejects_everything_waits(swarm, harness):
    await swarm.add("iris", harness=harness)
    await swarm.start("iris")
    name = "mcp__swarm__" * (harness == "claude") + "spawn_subagent"
    root = Steps(ToolCall(name, {"task": "dig", "model": "unsupported"}))
    swarm.model.script = lambda r: rejected(r) if r.model == "unsupported" else root(r)
    await swarm.ask("iris", "go")
    assert "Not for you" in (await alert(swarm, "subagent_parked")).text
    swarm.model.script = lambda r: "gold" if speaker(r) == "iris/1" else root(r)
    await swarm.controller.resume("iris")
    await until(lambda: "[scripted] gold" in root.requests[-1].conversation)
    assert "has failed" not in root.requests[-1].conversation


@HARNESSES
async def test_when_a_second_message_fails_like_the_first_the_rest_is_kept(swarm, harness):
    await swarm.add("iris", harness=harness)

    def rejects_tool_results(request):
        if is_probe(request):
            return "OK"
        if "tool_result" in str(request.body["messages"]):
            return rejected(request)
        return ToolCall("no_such_tool", {})

    swarm.model.script = rejects_tool_results
    receipts = [await swarm.controller.send("iris", f"task {n}") for n in range(4)]
    await swarm.start("iris")
    assert "different messages fail alike" in (await alert(swarm, "model_failing")).text
    await swarm.controller.resume("iris")
    await swarm.at_least(2, "turn_ended", code="outage")
    # Nothing could tell the first from poison.
    assert [dead.text for dead in await swarm.controller.dead_letters()] == ["task 0"]

    swarm.model.script = echo
    await swarm.controller.resume("iris")
    for number in (1, 2, 3):
        assert f"task {number}" in await swarm.answer("iris", receipts[number])


async def test_two_refusals_in_a_row_hold_up_no_other_mail(swarm):
    await swarm.add("iris", harness="api")
    refusal = Response("No.", stop_reason="refusal")
    swarm.model.script = lambda r: refusal if "rude" in r.conversation else echo(r)
    for text in ("rude one", "rude two", "sound"):
        receipt = await swarm.controller.send("iris", text)
    await swarm.start("iris")
    assert (await swarm.answer("iris", receipt)).endswith("sound")


@HARNESSES
async def test_a_reply_with_nothing_in_it_handles_no_mail(swarm, harness):
    await swarm.add("iris", harness=harness)
    await swarm.start("iris")
    swarm.model.script = lambda _: Response([], output_tokens=0)
    receipt = await swarm.controller.send("iris", "work")
    assert "empty" in (await alert(swarm, "model_failing")).text
    swarm.model.script = echo
    assert (await swarm.answer("iris", receipt)).endswith("work")
