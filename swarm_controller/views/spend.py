"""What agents have spent."""

from dataclasses import dataclass
from datetime import date

from swarm_controller.store.progress import now, read
from swarm_wire.agent_progress import KEPT_DAYS, day_of
from swarm_wire.client.fan_out import fan_out
from swarm_wire.client.link import Link
from swarm_wire.errors import InvalidInput


@dataclass(frozen=True)
class Spend:
    agent: str
    day: date
    model: str
    usd: float


async def read_spend(link: Link, agents: list[str], days: int) -> list[Spend]:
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
