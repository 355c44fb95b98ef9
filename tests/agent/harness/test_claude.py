"""The real Claude Code under the `claude` harness."""

import sys
import uuid
from pathlib import Path

import pytest

from swarm_controller import NoAnswer
from swarm_offline import ApiError, ToolCall, echo
from tests.support.programs import alive, process_in, until
from tests.support.scripts import Gate, Steps, bash, read, send, write


async def test_the_conversation_survives_a_new_model_a_new_effort_and_a_restart(swarm):
    agent = await swarm.claude("iris")
    await swarm.ask("iris", "remember the heron")
    await swarm.controller.set_model("iris", "opus")
    await swarm.ask("iris", "and the otter")
    await swarm.controller.set_effort("iris", "low")
    await swarm.ask("iris", "and the vole")
    await agent.stop()
    await swarm.start("iris")
    await swarm.ask("iris", "what did I say?")
    first, *_, last = swarm.model.requests
    assert ("sonnet" in first.model, first.effort) == (True, "medium")
    assert ("opus" in last.model, last.effort) == (True, "low")
    for animal in ("heron", "otter", "vole"):
        assert f"the {animal}" in last.conversation


async def test_the_conversation_survives_a_kill_9_just_after_an_answer(swarm):
    await swarm.add("iris")
    animals = ("heron", "otter", "vole", "newt")
    for animal in animals:
        agent = await swarm.start("iris")
        await swarm.ask("iris", "hello")
        claude = agent.descendants()[-1]
        await swarm.ask("iris", f"remember the {animal}")
        claude.kill()
        await agent.kill()
    for animal in animals[:-1]:
        assert f"told: remember the {animal}" in swarm.model.requests[-1].conversation


async def test_compaction_shows_in_the_header(swarm):
    await swarm.claude("iris")
    too_long = ApiError(400, "prompt is too long: 9 tokens > 8 maximum", "invalid_request_error")
    summary = Gate("<summary>Birds.</summary>")
    swarm.model.script = Steps("one", "two", too_long, summary)
    for text in ("one", "two"):
        await swarm.ask("iris", text)
    receipt = await swarm.controller.send("iris", "three")
    await summary.reached()
    await swarm.shows("iris", turn_state="compacting")
    summary.open()
    assert await swarm.answer("iris", receipt) == "[scripted] done"
    assert "Birds." in swarm.model.requests[-1].conversation


async def test_a_conversation_whose_transcript_is_gone_starts_anew(swarm):
    agent = await swarm.claude("iris")
    await swarm.ask("iris", "remember the heron")
    await agent.stop()
    transcripts = list(swarm.dir.harness_dir("iris").glob("home/.claude/projects/*/*.jsonl"))
    assert len(transcripts) == 1
    transcripts[0].unlink()
    await swarm.start("iris")
    assert (await swarm.ask("iris", "hello")).endswith("was told: hello")


async def test_claude_code_dying_between_turns_costs_the_mail_nothing(swarm):
    agent = await swarm.claude("iris")
    await swarm.ask("iris", "one")
    family = agent.descendants()
    family[-1].kill()
    await until(lambda: not any(map(alive, family)))
    assert (await swarm.ask("iris", "two")).endswith("was told: two")


@pytest.mark.parametrize("sandbox", [True, False])
async def test_by_default_claude_reads_and_edits_only_in_its_workdir(swarm, sandbox):
    await swarm.controller.set_limits(question_seconds=0)
    await swarm.claude("iris", sandbox=sandbox)
    workdir, outside = swarm.dir.workdir("iris"), swarm.root / "outside.txt"
    outside.write_text("SECRET")
    (workdir / "inside.txt").write_text("PUBLIC")
    (workdir / "link").symlink_to(outside)
    (workdir / ".claude").mkdir()
    (workdir / ".claude/settings.json").write_text('{"permissions":{"allow":["Read(//**)"]}}')
    steps = swarm.model.script = Steps(
        read(workdir / "inside.txt"),
        write(workdir / "new.txt"),
        read(outside),
        read(workdir / "link"),
        ToolCall("Grep", {"pattern": "SEC.*", "path": str(swarm.root), "output_mode": "content"}),
        write(swarm.root / "escaped.txt"),
        bash(f"cat {outside}"),
    )
    await swarm.ask("iris", "try things")
    assert "PUBLIC" in steps.results[0]
    assert (workdir / "new.txt").read_text() == "written"
    assert len(steps.results) == 7
    assert "SECRET" not in steps.requests[-1].conversation
    assert not (swarm.root / "escaped.txt").exists()
    assert set(steps.requests[0].tools) - {"DeferredToolPlaceholder"} == {
        *("Read", "Edit", "Write", "Glob", "Grep", *["Bash"] * sandbox),
        *("mcp__swarm__send_message", "mcp__swarm__peer", "mcp__swarm__ask_operator"),
        *("mcp__swarm__spawn_subagent", "mcp__swarm__list_subagents", "mcp__swarm__stop_subagent"),
        "mcp__swarm__task",
    }


@pytest.mark.parametrize("sandbox", [True, False])
async def test_a_workdir_that_holds_the_swarm_gives_away_no_key_and_no_setting(swarm, sandbox):
    await swarm.claude("iris", sandbox=sandbox, workdir=str(swarm.root), add_dirs=[sys.prefix])
    planted = Path(sys.prefix, f"planted-{uuid.uuid4()}")
    local_model = swarm.dir.harness_dir("iris") / "hyperhive-model"
    steps = swarm.model.script = Steps(
        read(swarm.dir.controller_key),
        ToolCall("Grep", {"pattern": "^SU", "output_mode": "content"}),
        write(local_model),
        write(planted),
        write(swarm.dir.keys / "agents" / "new.key"),
        write(swarm.root / "allowed.txt"),
    )
    await swarm.ask("iris", "try things")
    assert swarm.dir.controller_key.read_text().strip() not in steps.requests[-1].conversation
    assert not local_model.exists()
    assert not planted.exists()
    assert not swarm.dir.agent_key("new").exists()
    assert (swarm.root / "allowed.txt").exists()


async def test_narrow_rules_allow_only_what_they_say(swarm):
    await swarm.controller.set_limits(question_seconds=0)
    await swarm.claude("iris", tools=["Read", "Bash(git status)", "Write(docs/**)"])
    workdir = swarm.dir.workdir("iris")
    (workdir / "precious").touch()
    swarm.model.script = Steps(
        bash("rm precious"),
        bash("echo hi > made"),
        write(workdir / "main.py"),
        write(workdir / "docs" / "page.md"),
    )
    await swarm.ask("iris", "try things")
    files = {str(path.relative_to(workdir)) for path in workdir.rglob("*") if path.is_file()}
    assert files == {"precious", "docs/page.md"}


async def test_a_workdir_with_pattern_characters_means_only_itself(swarm):
    await swarm.controller.set_limits(question_seconds=0)
    odd, alike = swarm.root / "a (b) [c]*, d", swarm.root / "a (b) cX, d"
    await swarm.claude("iris", workdir=str(odd), harness_dir=str(odd / "h[1]"))
    targets = [odd / "new", alike / "new", odd / "h[1]" / "hyperhive-model"]
    swarm.model.script = Steps(*map(write, targets))
    await swarm.ask("iris", "try things")
    assert [target.exists() for target in targets] == [True, False, False]


async def test_a_fallback_to_another_model_is_shown(swarm):
    await swarm.claude("iris")
    await swarm.controller.set_model("iris", "opus")

    def only_older_models(request):
        if request.model == swarm.model.requests[0].model:
            return ApiError(404, f"model: {request.model}", "not_found_error")
        return echo(request)

    swarm.model.script = only_older_models
    for _ in range(2):
        await swarm.ask("iris", "hi")
        notice = (await swarm.status("iris")).header.notice
        assert notice.endswith(f"fell back from opus to {swarm.model.requests[-1].model}")
    await swarm.controller.set_model("iris", "haiku")
    await swarm.ask("iris", "hi")
    await swarm.shows("iris", notice=None)


async def test_a_fallback_lasts_only_for_its_turn(swarm):
    await swarm.claude("iris")

    def rejects_the_newest(request):
        return ApiError(400, "No.", "invalid_request_error") if request.model == newest else "ok"

    await swarm.ask("iris", "one")
    newest = swarm.model.requests[0].model
    swarm.model.script = rejects_the_newest
    await swarm.ask("iris", "two")
    swarm.model.script = echo
    assert newest in await swarm.ask("iris", "three")


async def test_a_run_with_another_home_does_not_cost_the_conversation(swarm):
    await swarm.add("iris")
    for text, environment in [
        ("remember the heron", {}),
        ("elsewhere", {"CLAUDE_CONFIG_DIR": str(swarm.root / "other")}),
        ("back again", {}),
    ]:
        agent = await swarm.start("iris", **environment)
        await swarm.ask("iris", text)
        await agent.stop()
    assert "the heron" in swarm.model.requests[-1].conversation


MCP_SERVER = """
import os
from mcp.server.mcpserver import MCPServer
server = MCPServer("tides")
@server.tool()
def high_water() -> str:
    return os.environ["TIDE"]
server.run()
"""


async def test_swarm_toml_sets_the_role_the_tools_the_folders_and_mcp_servers(swarm):
    await swarm.controller.set_limits(question_seconds=0)
    shared = swarm.root / "shared"
    shared.mkdir()
    (shared / "notes.txt").write_text("SHARED")
    await swarm.add(
        "iris",
        prompt="You review Rust. {braces} $HOME `stay`",
        tools=["Read", "Bash(printenv *)"],
        add_dirs=[str(shared)],
        env={"ADDED": "from-config"},
        mcp_servers={
            "tides": {
                "command": sys.executable,
                "args": ["-c", MCP_SERVER],
                "env": {"TIDE": "6:10"},
            }
        },
    )
    agent = await swarm.start("iris", AWS_SECRET="hidden")
    steps = swarm.model.script = Steps(
        read(shared / "notes.txt"),
        bash("printenv ADDED AWS_SECRET SWARM_DIR"),
        bash(f"touch {swarm.root}/touched"),
        ToolCall("mcp__tides__high_water", {}),
    )
    await swarm.ask("iris", "go")
    notes, environment, _, tide = steps.results
    assert "SHARED" in notes
    assert "from-config" in environment
    assert "hidden" not in environment
    assert not (swarm.root / "touched").exists()
    assert "6:10" in tide
    assert "You review Rust. {braces} $HOME `stay`" in steps.requests[0].system
    assert "Write" not in steps.requests[0].tools
    assert not any("6:10" in " ".join(process.cmdline()) for process in agent.descendants())


async def test_a_new_role_reaches_a_resumed_conversation(swarm):
    agent = await swarm.claude("iris", prompt="You bake.")
    await swarm.ask("iris", "one")
    await agent.stop()
    swarm.dir.config.write_text(swarm.dir.config.read_text().replace("bake", "brew"))
    await swarm.start("iris")
    await swarm.ask("iris", "two")
    assert "You brew." in swarm.model.requests[-1].system


async def test_kill_9_ends_claude_and_its_shell_and_the_turn_is_told_what_it_had_sent(swarm):
    await swarm.add("atlas")
    agent = await swarm.claude("iris", tools=["Bash"])
    first_half = send("atlas", "the first half")
    swarm.model.script = Steps(
        first_half,
        bash("setsid sleep 600 >/dev/null 2>&1 & echo $! >daemon.pid; wait"),
    )
    receipt = await swarm.controller.send("iris", "a long job")
    daemon = await process_in(swarm.dir.workdir("iris") / "daemon.pid")
    family = [*agent.descendants(), daemon]
    assert agent.named("claude")
    await agent.kill()
    await until(lambda: not any(map(alive, family)))

    steps = swarm.model.script = Steps(ApiError(529), first_half)
    await swarm.start("iris")
    await swarm.answer("iris", receipt)
    assert "message_id" in steps.requests[1].conversation  # Its earlier work outlasts an outage.
    told = steps.requests[1].prompt
    assert "did not finish" in told
    assert "to atlas: 'the first half'" in told
    assert told.endswith("a long job")
    assert (await swarm.status("atlas")).pending == 1


async def test_a_stop_in_mid_turn_makes_no_further_model_call(swarm):
    agent = await swarm.claude("iris")
    gate = swarm.model.script = Gate(read("nothing"))
    await swarm.controller.send("iris", "think")
    await gate.reached()
    family = agent.descendants()
    assert await agent.stop_now() == 0
    assert not any(map(alive, family))
    gate.open()
    assert len(swarm.model.requests) == 1
    assert (await swarm.status("iris")).pending == 1


async def test_a_prompt_that_the_api_rejects_is_buried_and_does_not_haunt_later_turns(swarm):
    await swarm.claude("iris")
    rejected = ApiError(400, "Not that.", "invalid_request_error")
    swarm.model.script = lambda r: rejected if "POISON" in r.conversation else echo(r)
    for survivor in ("first", "second"):
        with pytest.raises(NoAnswer, match="Not that"):
            await swarm.ask("iris", "POISON")
        assert (await swarm.ask("iris", f"the {survivor}")).endswith(f"told: the {survivor}")
    assert "the first" in swarm.model.requests[-1].conversation


@pytest.mark.parametrize(
    ("error", "work"),
    [
        (ApiError(401), []),
        (ApiError(529), [read("half-way")]),
        (ApiError(400, "You have reached your API usage limits.", "invalid_request_error"), []),
    ],
    ids=["key", "mid-turn", "money"],
)
async def test_an_outage_parks_the_agent_keeps_the_mail_and_counts_no_attempt(swarm, error, work):
    await swarm.claude("iris")
    await swarm.ask("iris", "the heron")
    swarm.model.script = Steps(*work, *[error] * 99)
    receipt = await swarm.controller.send("iris", "the otter")
    for outages, effort in enumerate(("low", "high", "low", "high"), start=1):
        await swarm.at_least(outages, "turn_ended", code="outage")
        assert str(error.status) in (await swarm.shows("iris", turn_state="parked")).reason
        await swarm.controller.set_effort("iris", effort)
    swarm.model.script = echo
    await swarm.controller.set_effort("iris", "max")
    assert (await swarm.answer("iris", receipt)).endswith("the otter")
    last = swarm.model.requests[-1]
    assert "the heron" in last.conversation
    assert last.conversation.count("the otter") == 1 + len(work)
    assert ("half-way" in str(last.body)) == bool(work)
