"""Adds and removes schedules. The agents fire them."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import TypeAlias
from zoneinfo import ZoneInfo, available_timezones

import msgspec

from swarm_controller.store import buckets, progress
from swarm_controller.store.counting import for_each
from swarm_controller.views.schedules import (
    ScheduleEntry,
    find_schedules,
    named_among,
    read_schedules,
)
from swarm_wire import agent_schedules, limits
from swarm_wire.agent_control import AgentControl
from swarm_wire.agent_schedules import BUCKET, MAX_EVERY_SECONDS, MAX_SCHEDULES, Schedule, Schedules
from swarm_wire.client.fan_out import fan_out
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
        zone, seconds = _parse_zone(self.tz.strip()), None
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

    async def add_to(agent: str) -> ScheduleEntry:
        def edit(table: _Table) -> _Table:
            check(agent, set(table))
            return table | {name: msgspec.Raw(encode(schedule))}

        await _rewrite(link, agent, edit)
        return ScheduleEntry(agent, name, schedule, None, schedule.next_after(now))

    # All are checked first, so that a mistake changes nothing.
    for agent, own in zip(
        agents, await fan_out(lambda a: read_schedules(link, a), agents), strict=True
    ):
        check(agent, set(own))
    return await for_each("writing", add_to, agents)


async def remove(link: Link, agents: list[str], name: str) -> list[ScheduleEntry]:
    async def remove_one(entry: ScheduleEntry) -> ScheduleEntry:
        await _rewrite(link, entry.agent, lambda t: {k: t[k] for k in t if k != entry.name})
        return entry

    return await for_each(
        "writing", remove_one, named_among(await find_schedules(link, agents), name)
    )


def _parse_zone(name: str) -> ZoneInfo:
    # `localtime` is another zone on each hive.
    known = {zone.lower(): zone for zone in available_timezones() - {"localtime"}}
    if name.lower() not in known:
        raise InvalidInput(f"{name[:80]!r} is no time zone", "give one like Europe/Berlin")
    return ZoneInfo(known[name.lower()])


async def _rewrite(link: Link, agent: str, edit: Callable[[_Table], _Table]) -> None:
    def edit_bytes(old: bytes) -> bytes:
        table = edit(decode(old, _RawSchedules).schedules)
        return buckets.merge(old, Schedules, {"schedules": table or None})

    _, revision = await buckets.rewrite(link, BUCKET, agent, edit_bytes)
    await buckets.signal(link, BUCKET, agent, revision)
