"""Reads what agents keep in `agent-progress`."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime

from swarm_controller import jetstream
from swarm_wire import agent_progress
from swarm_wire.agent_progress import KEPT_DAYS, Progress, day_of
from swarm_wire.client.fan_out import fan_out
from swarm_wire.client.link import Link
from swarm_wire.codec import decode
from swarm_wire.errors import InvalidInput, SwarmError, Undecodable


@dataclass(frozen=True)
class Spend:
    agent: str
    day: date
    model: str
    usd: float


async def now(link: Link) -> datetime:
    """By the broker's clock, which is the one that agents keep."""
    if await jetstream.stream_info(link, agent_progress.STREAM) is None:
        raise SwarmError("the broker was set up by an older release; run `swarm-controller apply`")
    return link.now()


async def read(link: Link, agent: str) -> Progress:
    subject = agent_progress.subject(agent)
    if stored := await jetstream.last(link, agent_progress.STREAM, subject):
        with suppress(Undecodable):  # One agent's nonsense must not hide the others.
            return decode(stored.data, Progress)
    return Progress()


async def spend(link: Link, agents: list[str], days: int) -> list[Spend]:
    if not 1 <= days <= KEPT_DAYS:
        raise InvalidInput(f"days must be from 1 to {KEPT_DAYS}, which is all that is kept")
    today = day_of(await now(link))
    progress = await fan_out(lambda agent: read(link, agent), agents)
    return [
        Spend(agent, day, model, usd)
        for agent, one in zip(agents, progress, strict=True)
        for day, models in sorted(one.spend.items())
        if (today - day).days < days
        for model, usd in sorted(models.items())
    ]
