"""Limits, bad keys, overflows and hangs, provoked in the real Claude Code."""

import time
from datetime import UTC, datetime, timedelta

import pytest

from swarm_controller import NoAnswer
from swarm_offline import ApiError, Response, echo
from tests.support.programs import alive, until
from tests.support.scripts import Gate, Steps, bash, read

TOO_LONG = ApiError(400, "prompt is too long: 9 tokens > 8 maximum", "invalid_request_error")


def claude_of(agent):
    (claude,) = agent.named("claude")
    return claude


async def parks_until(swarm, reset):
    """And then goes on at `resume`, with its mail."""
    receipt = await swarm.controller.send("iris", "work")
    header = await swarm.shows("iris", turn_state="parked")
    assert reset <= header.until <= reset + timedelta(minutes=1)
    assert (await swarm.status("iris")).pending == 1
    swarm.model.script = echo
    await swarm.controller.resume("iris")
    assert (await swarm.answer("iris", receipt)).endswith("work")
    assert header.reason not in swarm.model.requests[-1].conversation


async def test_a_subscriptions_limit_parks_the_agent_until_its_reset(swarm):
    await swarm.add("iris")
    # With a login, it may call on other hosts. Its proxy is the offline model, which refuses.
    login = {"CLAUDE_CODE_OAUTH_TOKEN": "dummy", "HTTPS_PROXY": swarm.model.url}
    await swarm.start("iris", ANTHROPIC_API_KEY="", NO_PROXY="127.0.0.1", **login)
    reset = int(time.time()) + 3600
    limit = {"status": "rejected", "reset": str(reset), "representative-claim": "five_hour"}
    headers = {f"anthropic-ratelimit-unified-{name}": value for name, value in limit.items()}
    swarm.model.script = lambda _: ApiError(429, "Slow down.", "rate_limit_error", headers)
    await parks_until(swarm, datetime.fromtimestamp(reset, UTC))


async def test_an_accounts_limit_parks_the_agent_until_the_date_that_it_names(swarm):
    await swarm.claude("iris")
    reset = (datetime.now(UTC) + timedelta(days=2)).replace(second=0, microsecond=0)
    text = (
        f"You have reached your API usage limits. You will regain access on {reset:%F at %R} UTC."
    )
    swarm.model.script = lambda _: ApiError(400, text, "invalid_request_error")
    await parks_until(swarm, reset)


async def test_a_limit_that_looks_like_a_successful_result_parks_the_agent(swarm, monkeypatch):
    monkeypatch.setattr("swarm_offline.script.MARK", "")  # As a gateway would say it.
    await swarm.claude("iris")
    reset = int(time.time()) + 3600
    line = f"Claude AI usage limit reached|{reset}"
    swarm.model.script = Steps(line, read("x"), *[Response(line, output_tokens=0)] * 9)
    assert (await swarm.ask("iris", "say the very same words")).strip() == line
    receipt = await swarm.controller.send("iris", "work")
    header = await swarm.shows("iris", turn_state="parked")
    assert header.until.timestamp() >= reset
    swarm.model.script = Steps()
    await swarm.controller.resume("iris")
    assert (await swarm.answer("iris", receipt)).strip() == "done"


async def test_the_words_of_a_limit_in_an_ordinary_answer_park_nothing(swarm):
    await swarm.claude("iris")
    words = "You've hit your limit · resets 4pm. API Error: 429 rate limit. Prompt is too long."
    swarm.model.script = Steps(words)
    assert (await swarm.ask("iris", "explain")).endswith(words)
    assert (await swarm.status("iris")).header.turn_state == "idle"


async def test_a_rate_limit_with_no_reset_is_waited_out(swarm):
    await swarm.claude("iris")
    swarm.model.script = Steps(ApiError(429, "Slow down.", "rate_limit_error"))
    receipt = await swarm.controller.send("iris", "work")
    assert "429" in (await swarm.at_least(1, "turn_ended", code="outage"))[0].text
    assert await swarm.answer("iris", receipt) == "[scripted] done"


async def test_an_unknown_model_parks_the_agent_with_the_cause_and_set_model_mends_it(swarm):
    await swarm.claude("iris", model="no-such-model")
    unknown = ApiError(404, "model: no-such-model", "not_found_error")
    swarm.model.script = lambda r: unknown if r.model == "no-such-model" else echo(r)
    receipt = await swarm.controller.send("iris", "work")
    await swarm.at_least(1, "turn_ended", code="outage")
    assert "(no-such-model)" in (await swarm.shows("iris", turn_state="parked")).reason
    await swarm.run("set-model", "iris", "haiku")
    assert "haiku" in await swarm.answer("iris", receipt)


async def test_an_overflow_that_compaction_cannot_mend_starts_a_fresh_conversation(swarm):
    await swarm.claude("iris")
    await swarm.ask("iris", "the heron")
    await swarm.ask("iris", "the heron again")

    def fits_only_afresh(request):
        return echo(request) if "a fresh one" in request.conversation else TOO_LONG

    swarm.model.script = fits_only_afresh
    assert (await swarm.ask("iris", "the otter")).endswith("the otter")
    assert "heron" not in swarm.model.requests[-1].conversation
    assert len(await swarm.at_least(1, "conversation_reset")) == 1
    assert (await swarm.ask("iris", "the vole")).endswith("was told: the vole")
    endings = [event.code for event in await swarm.at_least(5, "turn_ended")]
    assert endings[2:] == ["overflow", "answered", "answered"]


async def test_mail_that_overflows_even_a_fresh_conversation_is_not_retried_for_ever(swarm):
    await swarm.claude("iris")
    await swarm.ask("iris", "the heron")
    swarm.model.script = lambda r: TOO_LONG if "HUGE" in r.conversation else echo(r)
    with pytest.raises(NoAnswer, match=r"dead letter.*too long"):
        await swarm.ask("iris", "HUGE")
    endings = [event.code for event in await swarm.at_least(5, "turn_ended")]
    assert endings[1:] == ["overflow", "failed", "failed", "failed"]
    swarm.model.script = echo
    assert "HUGE" not in await swarm.ask("iris", "small")


async def test_a_cli_that_hangs_after_its_result_is_reaped_and_the_result_is_kept(swarm):
    agent = await swarm.claude("iris", silence_seconds=3)
    await swarm.ask("iris", "one")
    claude = claude_of(agent)
    claude.suspend()
    await until(lambda: not alive(claude))
    assert (await swarm.status("iris")).header.turn_state == "idle"
    assert (await swarm.ask("iris", "two")).endswith("was told: two")

    claude_of(agent).suspend()  # And the next mail comes before that is noticed.
    assert (await swarm.ask("iris", "three")).endswith("three")
    assert await swarm.events("turn_ended", code="failed") == []


@pytest.mark.parametrize("hang", ["the model", "the process", "the process in a tool"])
async def test_a_turn_that_goes_silent_is_tried_again_in_a_new_process(swarm, hang):
    agent = await swarm.claude("iris", silence_seconds=3, tools=["Bash"])
    gate = Gate(bash("touch started; sleep 600"))
    swarm.model.script = Steps(gate, "at last")
    receipt = await swarm.controller.send("iris", "work")
    await gate.reached()
    if hang == "the process in a tool":
        gate.open()
        await until((swarm.dir.workdir("iris") / "started").exists)
    family = agent.descendants()
    if hang != "the model":
        claude_of(agent).suspend()
    assert await swarm.answer("iris", receipt) == "[scripted] at last"
    assert not any(map(alive, family))
    first = (await swarm.at_least(1, "turn_ended"))[0]
    assert ("silent" if hang == "the model" else "did not respond") in first.text


async def test_a_long_tool_call_is_not_taken_for_silence(swarm):
    await swarm.claude("iris", silence_seconds=3, tools=["Bash"])
    steps = swarm.model.script = Steps(bash("sleep 7; echo rested"))
    await swarm.ask("iris", "work")
    assert (len(steps.requests), "rested" in steps.results[0]) == (2, True)


async def test_a_named_reset_holds_after_claude_codes_own_retries(swarm):
    await swarm.add("iris")
    await swarm.start("iris", CLAUDE_CODE_MAX_RETRIES="2")
    reset = int(time.time()) + 3600
    swarm.model.script = lambda _: ApiError(429, f"Claude AI usage limit reached|{reset}")
    receipt = await swarm.controller.send("iris", "work")
    assert (await swarm.shows("iris", turn_state="parked")).until.timestamp() >= reset
    swarm.model.script = Steps()
    await swarm.controller.resume("iris")
    await swarm.answer("iris", receipt)
