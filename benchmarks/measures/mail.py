"""1 KiB from one process to another: how many a second, and how soon. The receiver counts."""

import asyncio
from dataclasses import dataclass
from functools import partial

from benchmarks.figures import Figure, interleaved
from benchmarks.stage import Plan, Stage, staged
from benchmarks.worker import Worker
from swarm_controller.address import Address

_OURS, _FLOOR = "Hive Swarm", "bare nats-py"
_RATE_TARGETS = {_FLOOR: 0.8, "Synadia": 1.25, "AutoGen": 2.5}
_LATENCY_TARGETS = {_FLOOR: 1.3}
_IN_FLIGHT = 32
_PACE_SECONDS = 0.002
_WINDOW = 1_000_000
"""Both caps are on, and too wide to refuse anything."""


@dataclass(frozen=True)
class _Pair:
    receiver: Worker
    sender: Worker

    async def rate(self, count: int, in_flight: int) -> float:
        seconds, _ = await self._carry(count, in_flight, pause=0)
        return count / seconds

    async def latency_ms(self, count: int) -> float:
        _, delay = await self._carry(count, 1, _PACE_SECONDS)
        return delay * 1000

    async def _carry(self, count: int, in_flight: int, pause: float) -> tuple[float, float]:
        await asyncio.sleep(0.25)  # The last round's acks and history are not this one's work.
        await self.receiver.call("expect", count=count, paced=pause > 0)
        began = await self.sender.call("send", count=count, in_flight=in_flight, pause=pause)
        ended, delay = await self.receiver.call("outcome")
        return ended - began, delay


async def measure(plan: Plan) -> list[Figure]:
    return await _measure(plan, fsync=False) + await _measure(plan, fsync=True)


async def _measure(plan: Plan, *, fsync: bool) -> list[Figure]:
    rounds, how = plan.size(15, quick=3), "fsync" if fsync else "no fsync"
    count = plan.size(6000, quick=3000) // (3 if fsync else 1)
    figures = []
    async with staged(plan, {"sender": {}, "receiver": {}}, fsync=fsync) as stage:
        await stage.controller.set_limits(max_pending=_WINDOW, max_inflight_per_pair=_WINDOW)
        pairs = await _pairs(stage, with_peers=not fsync)
        for in_flight, share in ((_IN_FLIGHT, 1), (1, 3)):
            rates = {n: partial(pair.rate, count // share, in_flight) for n, pair in pairs.items()}
            found, name = await interleaved(rounds, rates), f"mail, {in_flight} in flight, {how}"
            ours = found.pop(_OURS)
            figures += [
                Figure(name, "per s", ours, other, theirs, at_least=_RATE_TARGETS[other])
                for other, theirs in found.items()
            ]
        paced = plan.size(200, quick=100)
        delays = {name: partial(pair.latency_ms, paced) for name, pair in pairs.items()}
        found, name = await interleaved(rounds, delays), f"send to receive, p50, {how}"
        ours = found.pop(_OURS)
        return figures + [
            Figure(name, "ms", ours, other, theirs, at_most=_LATENCY_TARGETS.get(other))
            for other, theirs in found.items()
        ]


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
    pairs = {_OURS: _Pair(*ours), _FLOOR: await pair("floor", **stage.as_controller())}
    if with_peers:
        pairs["Synadia"] = await pair("synadia", **stage.as_controller())
        address = Address("127.0.0.1", 0).free("")
        await stage.worker("autogen.host", address=address)
        pairs["AutoGen"] = await pair("autogen", address=address)
    return pairs
