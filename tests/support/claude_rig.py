"""For tests of what Claude Code makes of a workdir and of MCP servers."""

import json
import sys
from pathlib import Path

from swarm_offline import ToolCall
from tests.support.programs import until

TICKETS = {
    "command": sys.executable,
    "args": ["-I", "-S", str(Path(__file__).with_name("tickets_server.py"))],
}


def ticket(name):
    return ToolCall(f"mcp__tickets__{name}", {})


def put(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))


def hook(event, command, **more):
    return {event: [{"hooks": [{"type": "command", "command": command, **more}]}]}


async def alerts(swarm, code, name="iris"):
    return [one.text for one in (await swarm.status(name)).header.alerts if one.code == code]


async def alerted(swarm, code, words=""):
    async def found():
        return [text for text in await alerts(swarm, code) if words in text]

    return await until(found)


async def parks_until_mended(swarm, code, words, mend):
    """Mail waits, with no call of the model, and is answered once `mend` has run."""
    calls = len(swarm.model.requests)
    receipt = await swarm.controller.send("iris", "kept")
    await alerted(swarm, code, words)
    assert (len(swarm.model.requests), (await swarm.status("iris")).pending) == (calls, 1)
    mend()
    assert (await swarm.answer("iris", receipt)).startswith("[scripted]")
    assert not await alerts(swarm, code)


async def in_its_inbox(swarm, name):
    """Waits until the agent holds all of its mail, so that a tool boundary finds it."""
    consumers = (await swarm.raw_controller()).jetstream()

    async def all_pulled():
        return (await consumers.consumer_info(f"MAIL_{name}", "inbox")).num_pending == 0

    await until(all_pulled)
