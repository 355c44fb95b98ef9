"""An ACP agent that breaks the protocol. tests/apart/members has the real ones."""

import json
import sys
from pathlib import Path

import pytest

from hive_agent.core import prompts
from tests.support.claude_rig import alerted, put

AGENT = [sys.executable, "-I", "-S", str(Path(__file__).parents[2] / "support" / "acp_agent.py")]


async def start(swarm, **settings):
    await swarm.add("iris", harness="acp", command=AGENT, **settings)
    return await swarm.start("iris")


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("junk", r"wrote what is not ACP: 'Welcome to \x1b[1mmy agent'"),
        ("start:list", "did not start, but wrote what is not ACP: '[1, 2]'"),
        ("start:huge", "wrote a line of more than 32 MiB"),
        ("talkative", "said more than 33,554,432 characters"),
        ("pestering", "has more than 256 requests open"),
        ("busy", "has more than 1000 calls open"),
        ("dying", "exited with 3: out of luck"),
        ("silent", "said nothing for 2 s"),
        ("start:silent", "did not start within 2 s"),
    ],
)
async def test_one_that_misbehaves_parks_with_the_cause_and_keeps_its_mail(swarm, fault, words):
    put(workdir := swarm.dir.workdir("iris"), {"fault": fault})
    await start(swarm, **({"silence_seconds": 2} if "silent" in fault else {}))
    receipt = await swarm.controller.send("iris", "kept")
    await swarm.shows("iris", turn_state="parked")
    assert words in (await swarm.at_least(1, "turn_ended"))[0].text
    (workdir / "fault").unlink()
    await swarm.controller.resume("iris")
    assert (await swarm.answer("iris", receipt)).endswith("kept")
    assert await swarm.controller.dead_letters() == []


async def test_a_tool_that_never_ends_is_an_alert_and_then_is_ended(swarm):
    put(swarm.dir.workdir("iris"), {"fault": "tool"})
    await start(swarm, silence_seconds=2)
    await swarm.controller.send("iris", "kept")
    await alerted(swarm, "tool_stuck", "will be ended at 24 s")
    assert "silent for 24 s, and was ended" in (await swarm.at_least(1, "turn_ended"))[0].text
    assert await swarm.controller.dead_letters() == []


async def test_it_is_refused_every_file_and_terminal_of_the_runtimes(swarm):
    await start(swarm)
    key = swarm.dir.agent_key("iris")
    before = key.read_text()
    assert json.loads(await swarm.ask("iris", f"read {key}")) == [-32601] * 3 + [-32602]
    assert key.read_text() == before
    refused = await swarm.at_least(3, "warning", code="method_refused")
    assert "called fs/read_text_file, which it was not offered" in refused[0].text


async def test_it_is_never_allowed_anything_for_good(swarm):
    await start(swarm)
    answer = json.loads(await swarm.ask("iris", "permission"))
    assert answer["result"] == {"outcome": {"outcome": "cancelled"}}


async def test_with_no_sandbox_no_rule_lets_it_read_its_key(swarm):
    await start(swarm, sandbox=False, tools=["Read(//**)"])
    assert await swarm.ask("iris", f"read:{swarm.root}/notes") == "allow_once"
    assert await swarm.ask("iris", f"read:{swarm.dir.agent_key('iris')}") == "reject_once"


async def test_a_denied_tool_of_the_swarms_is_refused_though_it_does_not_ask(swarm):
    await start(swarm, deny=["mcp__swarm__stop_subagent"])
    assert "subagents" in await swarm.ask("iris", "call:list_subagents")
    assert await swarm.ask("iris", "call:stop_subagent") == prompts.DENIED


async def test_it_is_told_its_role_once_in_each_session_and_a_lost_one_is_logged(swarm):
    agent = await start(swarm, prompt="You are a baker.")
    first, second = await swarm.ask("iris", "one"), await swarm.ask("iris", "two")
    assert ("You are a baker." in first, second) == (True, "two")
    await swarm.shows("iris", model="default", effort="none")
    await alerted(swarm, "tool_missing", "has not started the MCP server")
    await agent.kill()
    await swarm.start("iris")
    assert "You are a baker." in await swarm.ask("iris", "three")
    await swarm.at_least(1, "warning", code="conversation_lost")


async def test_a_model_that_it_cannot_be_given_parks_it(swarm):
    await start(swarm, model="other")
    await swarm.controller.send("iris", "kept")
    await alerted(swarm, "model_failing", "cannot run on other: no such method")


async def test_a_missing_program_or_key_is_told_with_its_mend_everywhere(swarm):
    bare = {"PATH": str(swarm.root), "OPENAI_API_KEY": "", "OPENAI_BASE_URL": ""}
    mends = "npm install --global @agentclientprotocol/codex-acp", "export OPENAI_API_KEY="
    added = await swarm.run("add-agent", "rev", "--harness", "codex", **bare)
    doctor = await swarm.run("doctor", **bare)
    await swarm.start("rev", **bare)
    await swarm.shows("rev", harness="codex", model="default")
    status = await swarm.run("status")
    for said in (added.err, doctor.out, status.out + status.err):
        assert [mend in " ".join(said.split()) for mend in mends] == [True, True], said
    assert "needs a command" in (await swarm.run("add-agent", "x", "--harness", "acp")).refusal(2)
