"""A throwaway swarm with an agent for each node."""

import asyncio
import sys
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from string import Template
from typing import Any

import tomlkit

from examples.routing.network import Network
from examples.routing.topology import Topology
from swarm_controller import AgentStatus, Controller, Membership
from swarm_wire import SwarmError
from swarm_wire.agent_state import Header

_PROMPT = Template(Path(__file__).with_name("prompt.md").read_text())
_POLL_SECONDS = 0.2
_LONG_IDLE = timedelta(seconds=5)


@dataclass(frozen=True)
class Brain:
    """What the agents think with."""

    environment: Mapping[str, str]
    model: str
    api: dict[str, Any]
    """Keys for each agent's `api` table."""
    budget: float | None = None


@dataclass
class Routers:
    controller: Controller
    directory: Path

    async def tell(self, nodes: list[str], text: str) -> dict[str, str]:
        """Returns their answers."""

        async def tell_one(node: str) -> str:
            receipt = await self.controller.send(node, text, mode="queue")
            return (await self.controller.wait_for_answer(node, receipt)).text

        return dict(zip(nodes, await asyncio.gather(*map(tell_one, nodes)), strict=True))

    async def come_to_rest(self) -> None:
        """Until two looks in a row find all at rest, since one look is not one moment."""
        before = None
        while True:
            statuses = await self.controller.status()
            now = [one.header.since for one in statuses] if all(map(_rests, statuses)) else None
            if now and now == before:
                return
            before = now
            await asyncio.sleep(_POLL_SECONDS)

    async def parked(self) -> AsyncIterator[Header]:
        """Each agent that parks, once for each reason."""
        seen = set()
        while True:
            for header in (one.header for one in await self.controller.status()):
                if header.turn_state == "parked" and (header.agent, header.reason) not in seen:
                    seen.add((header.agent, header.reason))
                    yield header
            await asyncio.sleep(1)

    async def follow_links(self, topology: Topology) -> None:
        """Mail takes only the links that packets can take."""
        path = self.directory / "swarm.toml"
        config: Any = tomlkit.parse(path.read_text())
        for node in topology.nodes:
            config["agents"][node]["peers"] = [end.neighbour for end in topology.ends(node)]
        path.write_text(tomlkit.dumps(config))
        await Membership(self.directory).apply()


@asynccontextmanager
async def running(
    topology: Topology, network: Network, brain: Brain, directory: Path
) -> AsyncIterator[Routers]:
    agents = {node: _agent(node, topology, network, brain) for node in topology.nodes}
    (directory / "swarm.toml").write_text(tomlkit.dumps({"version": 1, "agents": agents}))
    with (directory / "up.log").open("w") as log:
        up = await asyncio.create_subprocess_exec(
            *("setpriv", "--pdeathsig=TERM"),  # So that no agent spends on, should we be killed.
            *(sys.executable, "-m", "swarm_controller", "up", "--port=0", f"--dir={directory}"),
            env=brain.environment,
            stdout=asyncio.subprocess.PIPE,
            stderr=log,
        )
    try:
        assert up.stdout is not None
        if not await up.stdout.readline():
            last_words = (directory / "up.log").read_text().splitlines()[-1:]
            raise SwarmError(f"the swarm did not start: {' '.join(last_words)}")
        async with Controller.connect(directory) as controller:
            # News crosses the network a hop at a time, and bad news may circle before it dies.
            hops = 32 + 16 * len(topology.nodes)
            await controller.set_limits(max_hops=hops, max_inflight_per_pair=32, question_seconds=0)
            await controller.set_max_subagents("@all", 0)
            await controller.set_budget("@all", brain.budget)
            yield Routers(controller, directory)
    finally:
        with suppress(ProcessLookupError):
            up.terminate()
        await up.wait()


def _rests(status: AgentStatus) -> bool:
    state, since = status.header.turn_state, status.header.since
    long_idle = state == "idle" and since is not None and datetime.now(UTC) - since > _LONG_IDLE
    return (state == "done" or long_idle) and not status.pending


def _agent(node: str, topology: Topology, network: Network, brain: Brain) -> dict[str, Any]:
    ends = topology.ends(node)
    links = "\n".join(
        f"- {end.interface}: you are {end.address}, and {end.neighbour} is {end.neighbours_address}"
        for end in ends
    )
    return {
        "harness": "api",
        "model": brain.model,
        "peers": [end.neighbour for end in ends],
        "prompt": _PROMPT.substitute(name=node, loopback=topology.loopback(node), links=links),
        "grace_seconds": 0,
        "sandbox": False,  # Its commands run in its node's network namespace instead.
        "api": {
            "exec": True,
            "exec_prefix": network.exec_prefix(node),
            "exec_seconds": 20,
            "observe": "ip -brief link; ip route",
            "max_iterations": 100,
            **brain.api,
        },
    }
