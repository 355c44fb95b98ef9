"""Adds and removes schedules. The agents fire them."""

import secrets
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import TypeAlias
from zoneinfo import ZoneInfo

import msgspec

from swarm_controller.actions.control import parse_zone
from swarm_controller.store import buckets, progress
from swarm_controller.store.audited_keys import AuditedChange
from swarm_controller.store.secrets_in_text import HIDDEN
from swarm_controller.views.schedules import (
    ScheduleEntry,
    find_schedules,
    named_among,
)
from swarm_wire import agent_schedules, limits
from swarm_wire.agent_control import AgentControl
from swarm_wire.agent_schedules import BUCKET, MAX_EVERY_SECONDS, MAX_SCHEDULES, Schedule, Schedules
from swarm_wire.client.link import Link
from swarm_wire.codec import Payload, decode, encode
from swarm_wire.errors import InvalidInput, MailRefused, SwarmError
from swarm_wire.names import parse_name

_Table: TypeAlias = dict[str, msgspec.Raw]
_FURTHEST = timedelta(days=100 * 365)


class _RawSchedules(Payload, frozen=True):
    """Keeps the fields that this release does not know."""

    schedules: _Table = msgspec.field(default_factory=dict)


@dataclass(frozen=True)
class Timing:
    at: datetime | timedelta | None
    every: timedelta | None
    cron: str | None
    tz: str

    def schedule(self, text: str, now: datetime) -> Schedule:
        if [self.at, self.every, self.cron].count(None) != 2:
            raise InvalidInput("say when, with exactly one of --at, --every and --cron")
        zone, seconds = ZoneInfo(parse_zone(self.tz)), None
        if self.every is not None:
            seconds = self.every.total_seconds()
            if not (seconds.is_integer() and 1 <= seconds <= MAX_EVERY_SECONDS):
                raise InvalidInput("an interval is a whole number of seconds, from 1s to 366d")
        try:
            at = now + self.at if isinstance(self.at, timedelta) else self.at
            at = at and at.replace(tzinfo=at.tzinfo or zone).astimezone(UTC)
            if at and at - now > _FURTHEST:
                raise OverflowError
        except OverflowError:
            raise InvalidInput("that time is out of range", "give a nearer one") from None
        cron = self.cron and " ".join(self.cron.split())
        schedule = Schedule(text, now, at, int(seconds) if seconds else None, cron, zone.key)
        if schedule.next_after(now) is None:
            raise InvalidInput("that would never fire", "give a time that is still to come")
        return schedule


async def add(
    link: Link, agents: list[str], name: str | None, text: str, timing: Timing
) -> list[ScheduleEntry]:
    name = secrets.token_hex(3) if name is None else parse_name(name, "schedule")
    try:
        limits.check_body(text, AgentControl(max_body_bytes=0))
    except MailRefused:
        raise InvalidInput(
            "the text is blank or is not UTF-8", "say what the agent is to do"
        ) from None
    if len(text.encode()) > agent_schedules.MAX_TEXT_BYTES:
        raise InvalidInput("a schedule's text has 8 KiB at most", "put the rest in a file")
    now = await progress.now(link)
    schedule = timing.schedule(text, now)

    def check(agent: str, names: set[str]) -> None:
        if name in names:
            raise SwarmError(
                f"{agent} has a schedule {name} already", "remove it, or use another name"
            )
        if len(names) >= MAX_SCHEDULES:
            raise SwarmError(f"{agent} has {MAX_SCHEDULES} schedules", "remove one first")

    def edit(agent: str, table: _Table) -> _Table:
        check(agent, set(table))
        return table | {name: msgspec.Raw(encode(schedule))}

    await _rewrite(link, "schedule add", agents, edit)
    return [ScheduleEntry(one, name, schedule, None, schedule.next_after(now)) for one in agents]


async def remove(link: Link, agents: list[str], name: str) -> list[ScheduleEntry]:
    found = named_among(await find_schedules(link, agents), name)

    def edit(_: str, table: _Table) -> _Table:
        return {key: one for key, one in table.items() if key != found[0].name}

    await _rewrite(link, "schedule remove", [one.agent for one in found], edit)
    return found


async def _rewrite(
    link: Link, action: str, agents: list[str], edit: Callable[[str, _Table], _Table]
) -> None:
    """A mistake for one agent changes nothing for any."""

    def edit_bytes(agent: str, old: bytes) -> bytes:
        table = edit(agent, decode(old, _RawSchedules).schedules)
        return buckets.merge(old, Schedules, {"schedules": table or None})

    edits = {agent: partial(edit_bytes, agent) for agent in agents}
    await AuditedChange(link, action, BUCKET, audited).make(edits)


def audited(value: bytes) -> Mapping[str, object]:
    """What the audit log may see of an agent's schedules. Like any prompt, a text is hidden."""
    table = decode(value, _RawSchedules).schedules
    found = {name: decode(bytes(one), object) for name, one in table.items()}
    return {
        name: one | {"text": HIDDEN} if isinstance(one, dict) else HIDDEN
        for name, one in found.items()
    }
