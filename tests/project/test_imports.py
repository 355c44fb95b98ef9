"""What is not imported keeps an agent small and a command quick."""

import re
import sys

HEAVY = {"acp", "anthropic", "claude_agent_sdk", "fastapi", "mcp", "pydantic", "tomlkit"}


async def test_neither_an_idle_agent_nor_set_model_loads_a_heavy_library(swarm):
    def imported(program):
        return set(re.findall(r"\| +(\w+)", program.err))

    python = (sys.executable, "-X", "importtime", "-m")
    await swarm.add("iris")
    await swarm.add("rev", harness="codex")
    agent = swarm.spawn(*python, "hive_agent", "run", "iris", "rev")
    command = swarm.spawn(*python, "swarm_controller", "set-model", "iris", "opus", "--wait")
    assert await command.ended() == 0
    for program in (agent, command):
        assert imported(program) & (HEAVY | {"nats"}) == {"nats"}
        swarm.forget(program)
    await agent.stop()
