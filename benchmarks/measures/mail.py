"""1 KiB from one process to another: how many a second, and how soon. The receiver counts."""

import asyncio
from dataclasses import dataclass, field
from functools import partial

from benchmarks.figures import Figure, interleaved
from benchmarks.stage import Plan, Stage, staged
from benchmarks.worker import Worker
from swarm_controller.broker.address import Address
from swarm_wire.agent_events import EventType
from swarm_wire.errors import SwarmError

_OURS, _FLOOR = "Hive Swarm", "bare nats-py"
_AGENTS = ("sender", "keyed", "tool", "receiver")
_TO_PEERS = {"Synadia": 1.25, "AutoGen": 2.5}
_LATENCY_TARGETS = {_FLOOR: 1.3}
_IN_FLIGHT = (1, 8, 64)
_ROUND_SECONDS = 0.5
_PACED_A_ROUND = 40
_PACE_SECONDS = 0.002
_WINDOW = 1_000_000
"""Both caps are on, and too wide to refuse anything."""


@dataclass
class _Pair:
    receiver: Worker
    sender: Worker
    _last_rates: dict[int, float] = field(default_factory=dict)

    async def rate(self, in_flight: int) -> float:
        """Rounds are equally long, and so of different sizes."""
        count = int(self._last_rates.get(in_flight, 1000) * _ROUND_SECONDS) + in_flight
        seconds, _ = await self._carry(count, in_flight, pause=0)
        self._last_rates[in_flight] = count / seconds
        return count / seconds

    async def latency_ms(self) -> float:
        _, delay = await self._carry(_PACED_A_ROUND, 1, _PACE_SECONDS)
        return delay * 1000

    async def _carry(self, count: int, in_flight: int, pause: float) -> tuple[float, float]:
        await asyncio.sleep(0.1)  # The last round's acks and history are not this one's work.
        first = await self.receiver.call("expect", count=count, paced=pause > 0)
        how = {"in_flight": in_flight, "pause": pause, "first": first}
        began = await self.sender.call("send", count=count, **how)
        ended, delay = await self.receiver.call("outcome")
        return ended - began, delay


async def measure(plan: Plan) -> list[Figure]:
    return await _measure(plan, fsync=False) + await _measure(plan, fsync=True)


async def _measure(plan: Plan, *, fsync: bool) -> list[Figure]:
    rounds, how = plan.size(21, quick=3), "fsync" if fsync else "no fsync"
    figures = []
    agents: dict[str, dict[str, object]] = {name: {} for name in _AGENTS}
    async with staged(plan, agents, fsync=fsync) as stage:
        await stage.controller.set_limits(max_pending=_WINDOW, max_inflight_per_pair=_WINDOW)
        pairs = await _pairs(stage, with_peers=not fsync)
        for in_flight in _IN_FLIGHT:
            rates = {name: partial(pair.rate, in_flight) for name, pair in pairs.items()}
            found, name = await interleaved(rounds, rates), f"mail, {in_flight} in flight, {how}"
            ours = found.pop(_OURS)
            figures += [
                Figure(name, "per s", ours, other, theirs, _target(other, in_flight, fsync=fsync))
                for other, theirs in found.items()
            ]
        delays = {name: pair.latency_ms for name, pair in pairs.items()}
        found, name = await interleaved(2 * rounds, delays), f"send to receive, p50, {how}"
        ours = found.pop(_OURS)
        figures += [
            Figure(name, "ms", ours, other, theirs, at_most=_LATENCY_TARGETS.get(other))
            for other, theirs in found.items()
        ]
        if fsync:
            figures += await _as_agents_send(stage, pairs, rounds)
        await _check_history(stage)
    return figures


def _target(against: str, in_flight: int, *, fsync: bool) -> float:
    if against != _FLOOR:
        return _TO_PEERS[against]
    if fsync:
        return 1.5 if in_flight == max(_IN_FLIGHT) else 0.8
    return 0.9


async def _as_agents_send(stage: Stage, pairs: dict[str, _Pair], rounds: int) -> list[Figure]:
    keyed = {"url": stage.swarm.url(), "key_file": stage.swarm.agent_key("keyed")}
    senders = {
        "with a key": (await stage.worker("hive_swarm.keyed_sender", **keyed), _IN_FLIGHT),
        "by `send_message`": (await stage.worker("hive_swarm.tool_sender"), (1,)),
    }
    figures = []
    for how, (sender, lanes) in senders.items():
        both = {_OURS: _Pair(pairs[_OURS].receiver, sender), _FLOOR: pairs[_FLOOR]}
        for in_flight in lanes:
            rates = {name: partial(pair.rate, in_flight) for name, pair in both.items()}
            found, name = await interleaved(rounds, rates), f"mail {how}, {in_flight} in flight"
            figures.append(Figure(name, "per s", found[_OURS], _FLOOR, found[_FLOOR]))
    return figures


async def _check_history(stage: Stage) -> None:
    """A client that fell behind would drop events, and be the faster for it."""
    async for entry in stage.controller.logs():
        if entry.event.event == EventType.EVENTS_LOST:
            raise SwarmError(f"{entry.agent}: {entry.event.text}")


async def _pairs(stage: Stage, *, with_peers: bool) -> dict[str, _Pair]:
    """The peers store nothing, so fsync makes no difference to them."""

    async def pair(contender: str, **arguments: object) -> _Pair:
        receiver = await stage.worker(f"{contender}.receiver", **arguments)
        return _Pair(receiver, await stage.worker(f"{contender}.sender", **arguments))

    url, key = stage.swarm.url(), stage.swarm.agent_key
    ours = [
        await stage.worker(f"hive_swarm.{end}", url=url, key_file=key(end))
        for end in ("receiver", "sender")
    ]
    pairs = {_OURS: _Pair(ours[0], ours[1]), _FLOOR: await pair("floor", **stage.as_controller())}
    if with_peers:
        pairs["Synadia"] = await pair("synadia", **stage.as_controller())
        address = Address("127.0.0.1", 0).free("")
        await stage.worker("autogen.host", address=address)
        pairs["AutoGen"] = await pair("autogen", address=address)
    return pairs
