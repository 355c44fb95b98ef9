"""What each preset must do beside the promises of every member."""

import json

import pytest

from hive_agent.harness.opencode.harness import _full_names
from swarm_host.config.harness_kind import Promise
from swarm_offline import MARK, ApiError, Response, ToolCall, echo
from tests.apart.decoys import git, repository, start_on
from tests.support.claude_rig import alerted, put
from tests.support.dialects import DIALECTS
from tests.support.scripts import Steps

CODEX, OPENCODE = DIALECTS["codex"], DIALECTS["opencode"]
LIMIT = ApiError(429, "Slow down.", "rate_limit_error", {"Retry-After": "3600"})


async def test_with_only_its_harness_named_codex_runs_on_its_own_default_at_list_price(swarm):
    added = await swarm.run("add-agent", "iris", "--harness", "codex")
    assert (added.code, added.err) == (0, "")
    await swarm.start("iris")
    assert (await swarm.ask("iris", "hi")).startswith(f"{MARK} {CODEX.model}, effort medium,")
    await swarm.shows("iris", model=CODEX.model, model_source="default")
    assert (await swarm.status("iris")).spend_today_usd > 0
    assert len(swarm.model.requests) == 1  # None for a title.


async def test_gemini_shows_the_effort_that_it_has_and_its_routers_call_is_counted(swarm):
    choice = {"complexity_reasoning": "Easy.", "complexity_score": 1, "model_choice": "flash"}
    routing = Response(json.dumps(choice | {"reasoning": "Easy."}), input_tokens=10**6)
    main = Steps(LIMIT, echo)
    swarm.model.script = lambda request: main(request) if request.tools else routing
    await swarm.add("iris", harness="gemini", effort="max")
    await swarm.start("iris")
    receipt = await swarm.controller.send("iris", "KEPT")
    await swarm.shows("iris", turn_state="parked")
    await swarm.controller.resume("iris")
    assert "effort high" in await swarm.answer("iris", receipt)
    assert main.requests[-1].conversation.count("KEPT") == 1
    await swarm.shows("iris", model="auto", effort="high")
    assert (await swarm.status("iris")).spend_today_usd > 0.05


async def test_codex_parks_on_its_own_failed_call_beside_a_server_and_not_on_a_commands(swarm):
    call = """curl -s -d '{"model": "theirs", "input": ""}' "$OPENAI_BASE_URL/responses"; sleep 1"""
    serving = {"cmd": "while sleep 0.2; do echo serving; done", "yield_time_ms": 500}
    typing = {"cmd": "bash", "tty": True, "yield_time_ms": 500}
    steps = swarm.model.script = Steps(
        *(CODEX.shell(call), ApiError(404)),
        ToolCall("functions.send_message_to_user_async", {"message": "progress"}),
        *(CODEX.script("exec_command", one) for one in (typing, serving)),
        LIMIT,
    )
    await swarm.add("iris", harness="codex")
    await swarm.start("iris")
    await swarm.controller.send("iris", "hi")
    await alerted(swarm, "model_failing", "429")
    assert ("Nobody sees this" in steps.results[1], "session_id" in steps.results[2]) == (
        True,
        False,
    )
    await swarm.at_least(1, "turn_ended")
    assert "serving" in (await swarm.events("tool_result"))[-1].text


async def test_opencode_keeps_a_summary_out_of_its_answer(swarm):
    long = Response(OPENCODE.shell("true"), input_tokens=1_040_000)
    swarm.model.script = Steps(long, "A summary.", "The answer.")
    await swarm.add("iris", harness="opencode", model="openai/gpt-5")
    await swarm.start("iris")
    assert await swarm.ask("iris", "hi") == f"{MARK} The answer."


@pytest.mark.parametrize(
    ("model", "has_own_server", "expected"),
    [
        ("gpt-5", False, ["openai/gpt-5"]),
        ("qwen3:8b", True, ["server/qwen3:8b"]),
        ("openai/gpt-oss-120b", True, ["openai/gpt-oss-120b", "server/openai/gpt-oss-120b"]),
        ("claude-x", False, ["anthropic/claude-x", "openai/claude-x"]),
        ("google/gemini-x", True, ["server/google/gemini-x"]),
    ],
)
def test_opencode_looks_for_a_model_at_each_provider_that_may_have_it(
    model, has_own_server, expected
):
    assert _full_names(model, ["openai", "anthropic"], has_own_server) == expected


async def test_opencode_does_not_start_where_it_would_run_a_plugin_that_git_tracks(swarm):
    work = repository(swarm.root / "project")
    put(work, {".opencode/plugin/x.js": ""})
    git(work, "add", "-A")
    await swarm.add("iris", harness="opencode", workdir=str(work))
    await swarm.start("iris")
    await swarm.controller.send("iris", "hi")
    await alerted(swarm, "harness_failing", f"would run the plugins of {work}/.opencode/plugin")


async def test_a_codex_that_would_run_a_command_unasked_is_ended(swarm):
    deaf = ["sh", "-c", "CODEX_CONFIG={} exec codex-acp"]
    await swarm.add("iris", harness="codex", command=deaf, read_dirs=[_modules(swarm)])
    await swarm.start("iris")
    swarm.model.script = lambda _: CODEX.shell("sleep 60")
    await swarm.controller.send("iris", "hi")
    await alerted(swarm, "harness_failing", "ran a tool without asking")


def _modules(swarm):
    return swarm.environment["PATH"].partition("/.bin:")[0]


async def test_mail_that_the_model_rejects_leaves_no_trace_and_an_overflow_starts_afresh(swarm):
    def script(request):
        if "POISON" in request.conversation:
            return ApiError(400, "Not that.", "invalid_request_error")
        if "FULL" in request.prompt and "xyzzy" in request.conversation:
            return ApiError(
                400, "Too much.", "invalid_request_error", code="context_length_exceeded"
            )
        return "Fine."

    swarm.model.script = script
    await swarm.add("iris", harness="codex")
    await swarm.start("iris")
    await swarm.ask("iris", "The password is xyzzy.")
    await swarm.controller.send("iris", "POISON")
    await swarm.at_least(1, "dead")
    await swarm.ask("iris", "And now?")
    assert "xyzzy" in swarm.model.requests[-1].conversation
    await swarm.ask("iris", "FULL")
    assert "this is a fresh one" in swarm.model.requests[-1].prompt


@pytest.mark.promises(Promise.MOVE, Promise.PERMISSIONS)
async def test_with_no_sandbox_it_edits_only_its_workdir_and_asks_for_a_shell(swarm, member):
    await member.start(sandbox=False, ask_permission=False)
    work, outside = swarm.dir.workdir("iris"), swarm.root / "outside"
    outside.mkdir()
    (work / "link").symlink_to(outside)
    paths = (work / "file", outside / "a", work / "link" / "b", work / ".." / "c")
    swarm.model.script = Steps(*map(member.write, paths), member.shell("touch ran"))
    await swarm.ask("iris", "go")
    assert {one.name for one in work.iterdir()} == {"file", "link"}
    assert (list(outside.iterdir()), (work.parent / "c").exists()) == ([], False)


@pytest.mark.promises(Promise.WORKDIR)
@pytest.mark.parametrize("machine", ["plain user", "no user namespaces"])
async def test_it_has_a_shell_and_the_swarms_tools_in_each_kind_of_sandbox(swarm, member, machine):
    await swarm.add("iris", **member.settings, model=member.model)
    await start_on(swarm, machine, "iris")
    steps = swarm.model.script = Steps(
        member.shell("echo $((6 * 7))"), member.tool("list_subagents")
    )
    await swarm.ask("iris", "go")
    assert ("42" in steps.results[0], "subagents" in steps.results[1]) == (True, True)
    assert await swarm.controller.questions() == []
