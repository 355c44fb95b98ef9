"""The agents' schedules, and when each fires next."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

import msgspec

from swarm_controller.store import buckets, progress
from swarm_wire.agent_schedules import BUCKET, Schedule, Schedules
from swarm_wire.client.fan_out import fan_out
from swarm_wire.client.link import Link
from swarm_wire.codec import decode
from swarm_wire.errors import InvalidInput, SwarmError, Undecodable
from swarm_wire.names import suggest


@dataclass(frozen=True)
class ScheduleEntry:
    agent: str
    name: str
    schedule: Schedule
    last_fired: datetime | None
    next: datetime | None
    """In the past if it is due and not yet handled. None if it is over."""

    def to_json(self) -> dict[str, Any]:
        flat: dict[str, Any] = msgspec.to_builtins(self)
        schedule = flat.pop("schedule") | {"tz": self.schedule.tz}
        return {"agent": self.agent, "name": self.name, **schedule, **flat}


async def find_schedules(link: Link, agents: list[str]) -> list[ScheduleEntry]:
    async def of(agent: str) -> list[ScheduleEntry]:
        own = await read_schedules(link, agent)
        marks = (await progress.read(link, agent)).marks if own else {}
        return [_entry(agent, name, schedule, marks.get(name)) for name, schedule in own.items()]

    return [entry for entries in await fan_out(of, agents) for entry in entries]


def named_among(entries: list[ScheduleEntry], name: str) -> list[ScheduleEntry]:
    name = name.strip().lower()
    if found := [entry for entry in entries if entry.name == name]:
        return found
    hint = suggest(name, {entry.name for entry in entries})
    raise SwarmError(f"no schedule there is named {name[:80]!r}", hint)


def _entry(agent: str, name: str, schedule: Schedule, mark: datetime | None) -> ScheduleEntry:
    # An older mark is that of a removed schedule of the same name.
    last = mark if mark and mark > schedule.created else None
    try:
        return ScheduleEntry(
            agent, name, schedule, last, schedule.next_after(last or schedule.created)
        )
    except InvalidInput:  # It can still be listed and removed.
        return ScheduleEntry(agent, name, schedule, last, None)


async def read_schedules(link: Link, agent: str) -> dict[str, Schedule]:
    try:
        return decode(
            buckets.value_of(await buckets.read(link, BUCKET, agent)), Schedules
        ).schedules
    except Undecodable as error:
        raise Undecodable(f"the schedules of {agent} do not decode ({error})") from None
