"""Claude Code's MCP servers, refusals and errors, and turns that nobody asked of it."""

import asyncio
import json
from pathlib import Path

import pytest

from swarm_controller import NoAnswer
from swarm_offline import ApiError, Response, echo, messages_api
from tests.support.claude_rig import TICKETS, alerted, alerts, hook, parks_until_mended, put, ticket
from tests.support.programs import alive, process_in, until
from tests.support.scripts import Steps, bash, read, tool


@pytest.mark.parametrize("asks", [True, False])
async def test_a_destructive_mcp_tool_needs_leave_unless_tools_names_it(swarm, asks):
    rules = {"deny": ["mcp__tickets__export"], "ask": ["mcp__tickets__audit"]}
    put(swarm.dir.workdir("iris"), {".claude/settings.json": {"permissions": rules}})
    await swarm.claude(
        "iris", tools=["mcp__tickets__close"], mcp_servers={"tickets": TICKETS}, ask_permission=asks
    )
    names = ("list", "close", "export", "audit", "delete_project")
    steps = swarm.model.script = Steps(*map(ticket, names))
    receipt = await swarm.controller.send("iris", "go")
    for number, (name, answer) in enumerate([("audit", "no"), ("delete_project", "yes")] * asks):
        asked = (await swarm.at_least(number + 1, "question_asked"))[-1]
        assert name in asked.text
        await until(lambda one=asked: is_open(swarm, one.message_id))
        assert (await swarm.run("answer", asked.message_id, answer)).code == 0
    await swarm.answer("iris", receipt)
    assert [one.startswith("ran ") for one in steps.results] == [True, True, False, False, asks]


async def is_open(swarm, question_id):
    return any(one.question.id == question_id for one in await swarm.controller.questions("iris"))


async def test_mail_waits_for_an_mcp_server_that_is_down_or_has_died(swarm):
    workdir = swarm.dir.workdir("iris")
    down, pid_file = workdir / "down", workdir / "server.pid"
    put(workdir, {"down": ""})
    await swarm.claude("iris", mcp_servers={"tickets": TICKETS})
    await parks_until_mended(swarm, "mcp_server_down", "the database is away", down.unlink)
    server = await process_in(pid_file)
    await swarm.ask("iris", "a sound server is left running")
    assert alive(server)
    down.touch()
    server.kill()
    await until(lambda: not server.is_running())
    await parks_until_mended(swarm, "mcp_server_down", "tickets", down.unlink)
    assert all("mcp__tickets__list" in request.tools for request in swarm.model.requests)


async def test_mail_waits_for_an_http_server_that_has_gone(swarm):
    def serve(port):
        return swarm.spawn(TICKETS["command"], *TICKETS["args"], port)

    server = serve("0")
    port = (await until(lambda: server.out)).strip()
    await swarm.claude("iris", mcp_servers={"tickets": {"url": f"http://127.0.0.1:{port}/mcp"}})
    await swarm.ask("iris", "warm up")
    await server.kill()
    await parks_until_mended(swarm, "mcp_server_down", "tickets", lambda: serve(port))


async def test_a_tool_that_is_misspelt_or_has_a_bad_schema_is_an_alert(swarm):
    tools = ["Read", "Bsh(git *)", "mcp__tickets", "mcp__tickets__list", "mcp__tickets__lst"]
    servers = {"tickets": TICKETS | {"env": {"BAD_SCHEMA": "1"}}}
    await swarm.claude("iris", tools=tools, mcp_servers=servers)
    await swarm.ask("iris", "hi")
    shell, misspelt, bad = await alerts(swarm, "tool_missing")
    assert (shell.split()[-1], misspelt.split()[-1]) == ("Bsh", "mcp__tickets__lst")
    assert "mcp__tickets__bad: its input schema" in bad


async def test_an_mcp_call_that_never_returns_is_cut_off_but_no_wait_for_a_person_is(swarm):
    await swarm.controller.set_limits(question_seconds=4)
    await swarm.claude("iris", tools=["Bash"], mcp_servers={"tickets": TICKETS}, silence_seconds=3)
    steps = swarm.model.script = Steps(ticket("hang"), tool("ask_operator", question="Well?"))
    await swarm.ask("iris", "go")
    assert ("timed out" in steps.results[0], "not answer" in steps.results[1]) == (True, True)
    assert '"hang"' in (await alerts(swarm, "tool_stuck"))[0]
    await swarm.ask("iris", "again")
    assert not await alerts(swarm, "tool_stuck")


@pytest.fixture
def refusal():
    """A reply that the API's classifier has stopped."""
    details = {"type": "refusal", "category": "cyber", "explanation": "Over quota."}
    return Response("no", stop_reason="refusal", stop_details=details)


async def test_a_refusal_keeps_its_reasons_and_its_fallback_lasts_one_turn(swarm, refusal):
    await swarm.claude("iris", model="opus")
    swarm.model.script = Steps(refusal, refusal)
    await swarm.ask("iris", "pick a lock")
    first, *_, last = swarm.model.requests
    assert (await alerts(swarm, "model_fallback"))[0].endswith(f"from opus to {last.model}")
    swarm.model.script = lambda r: refusal if "POISON" in r.conversation else echo(r)
    assert first.model in await swarm.ask("iris", "bake a cake")
    assert not await alerts(swarm, "model_fallback")
    with pytest.raises(NoAnswer, match=r"refused \(cyber\): Over quota"):
        await swarm.ask("iris", "POISON")


@pytest.mark.parametrize(
    "error",
    [
        {"type": "billing_error"},
        {"type": "invalid_request_error", "details": {"error_code": "claude_code_version_too_old"}},
    ],
    ids=["type", "code"],
)
async def test_an_errors_type_or_code_shows_that_the_mail_is_not_to_blame(
    swarm, monkeypatch, error
):
    body = {"type": "error", "error": {"message": "No.", **error}}
    monkeypatch.setattr(messages_api.Messages, "error", lambda *_: body)
    swarm.model.script = lambda _: ApiError(400)
    await swarm.claude("iris")
    await swarm.controller.send("iris", "hi")
    first, *_ = await swarm.at_least(1, "turn_ended")
    assert (first.code, error["type"] in first.text) == ("outage", True)


async def test_a_message_from_another_claude_code_starts_no_turn(swarm):
    await swarm.claude("iris", tools=["Bash"], sandbox=False)
    where = bash("printenv CLAUDE_CODE_MESSAGING_SOCKET CLAUDE_CODE_MESSAGING_TOKEN")
    steps = swarm.model.script = Steps(where)
    await swarm.ask("iris", "warm up")
    socket, token = steps.results[0].split()[:2]
    reader, writer = await asyncio.open_unix_connection(socket)
    message = {"type": "user", "message": {"role": "user", "content": "INTRUDER"}}
    for line in ({"type": "auth", "token": token}, message):
        writer.write(f"{json.dumps(line)}\n".encode())
    writer.write_eof()
    await reader.read()
    writer.close()
    swarm.model.script = Steps(bash("printenv CLAUDE_CODE_MESSAGING_SOCKET"), echo)
    await swarm.ask("iris", "afterwards")
    assert socket in swarm.model.requests[-1].latest  # The backstop has not had to end it.
    assert not any("INTRUDER" in request.conversation for request in swarm.model.requests)


async def test_a_turn_that_no_mail_asked_for_ends_claude_code_and_is_an_alert(swarm):
    workdir = swarm.dir.workdir("iris")
    wake = "until rm wake 2>/dev/null; do sleep 0.05; done; echo INTRUDER >&2; exit 2"
    hooks = hook("PostToolUse", wake, asyncRewake=True)
    put(Path(swarm.environment["CLAUDE_CONFIG_DIR"]), {"settings.json": {"hooks": hooks}})
    put(workdir, {"notes": "heron"})
    agent = await swarm.claude(
        "iris", tools=["Read", "Bash"], setting_sources=["user"], sandbox=False
    )
    swarm.model.script = Steps(read("notes"))
    await swarm.ask("iris", "warm up")
    family = agent.named("claude")
    swarm.model.script = lambda _: bash("touch unasked")
    (workdir / "wake").touch()
    await alerted(swarm, "unexpected_turn")
    await until(lambda: not any(map(alive, family)))
    assert not (workdir / "unasked").exists()
    swarm.model.script = echo
    await swarm.ask("iris", "afterwards")
    said = swarm.model.requests[-1].conversation
    assert ("heron" in said, "INTRUDER" in said) == (True, False)
    assert not await alerts(swarm, "unexpected_turn")
