"""The live view, as server-sent events.

Nothing is queued for a client. Each time that it has read what it was sent, it is sent whatever
has changed since, so a slow one gets fewer and larger steps and costs the others nothing.
"""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Annotated, Any

import anyio
from fastapi import APIRouter, Depends, HTTPException, Request
from fastapi.responses import StreamingResponse

from swarm_controller.dashboard import without_texts
from swarm_controller.dashboard.callers import Caller
from swarm_controller.dashboard.task_news import TaskNews
from swarm_controller.dashboard.wiring import Who
from swarm_controller.views.activity import KEPT
from swarm_controller.views.fleet import Fleet, Row
from swarm_host.lifetime import task_group
from swarm_wire.client.link import Link
from swarm_wire.codec import encode

MAX_STREAMS = 64
"""For each token, so that wall displays cannot keep the operator out."""

_PULSE_SECONDS = 2.0
_STEP_SECONDS = 0.1
_BUSY_SUMMARY_SECONDS = 2.0
_QUIET_SUMMARY_SECONDS = 60.0
"""Between two summaries of the activity. Even with no new event, the hour moves on."""
_LINGER_SECONDS = 30

router = APIRouter(prefix="/api")


class LiveViewers:
    """Follows the swarm only while somebody is watching."""

    def __init__(self, link: Link) -> None:
        self.link = link
        self.task_news = TaskNews(link)
        self._fleet = Fleet(link)
        self._streams = Counter[str]()
        self._arrived = asyncio.Event()

    @contextmanager
    def watching(self, token: str) -> Iterator[Fleet]:
        if self._streams[token] >= MAX_STREAMS:
            raise HTTPException(503, f"this token has {MAX_STREAMS} streams open; close one")
        self._streams[token] += 1
        self._arrived.set()
        try:
            yield self._fleet
        finally:
            self._streams[token] -= 1

    async def run(self) -> None:
        while True:
            await self._arrived.wait()
            async with task_group() as tasks:
                tasks.start_soon(self._fleet.follow)
                tasks.start_soon(self.task_news.follow)
                while self._arrived.is_set() or self._streams.total():
                    self._arrived.clear()
                    await anyio.sleep(_LINGER_SECONDS)
                self._fleet = Fleet(self.link)


class _EventStream(StreamingResponse):
    """FastAPI's own would read ahead of its client."""

    media_type = "text/event-stream"


async def _fleet(request: Request) -> AsyncIterator[Fleet]:
    with request.app.state.viewers.watching(request.state.caller.token.name) as fleet:
        yield fleet


@router.get("/stream", response_class=_EventStream)
async def stream(
    request: Request, who: Who, fleet: Annotated[Fleet, Depends(_fleet)]
) -> _EventStream:
    """The events `pulse`, `agents` and `activity`. The first `agents` holds them all."""
    steps = _steps(fleet, request.app.state.viewers, who)
    return _EventStream(steps, headers={"X-Accel-Buffering": "no"})


async def _steps(fleet: Fleet, viewers: LiveViewers, who: Caller) -> AsyncIterator[bytes]:
    link, task_news = viewers.link, viewers.task_news
    version, names = 0, None
    summed, summed_at = None, 0.0
    while who.is_still_valid():
        problem = fleet.problem or (None if fleet.loaded else "the swarm is still being read")
        tasks = task_news.version
        step = _event("pulse", {"now": link.now(), "problem": problem, "tasks": tasks})
        if fleet.loaded:
            its = {name for name, row in fleet.rows.items() if who.may_reach(name, row.member)}
            changed = fleet.newer_than(0 if names is None else version)
            rows = [_as_json(row, who) for row in changed if row.status.header.agent in its]
            removed = sorted((names or set[str]()) - its)
            if rows or removed or names is None:
                changes = {"whole": names is None, "agents": rows}
                step += _event("agents", changes | {"removed": removed})
            names = its
        changed_to, now = (fleet.activity.additions, fleet.spend.changes), time.monotonic()
        pause = _QUIET_SUMMARY_SECONDS if changed_to == summed else _BUSY_SUMMARY_SECONDS
        is_due = summed is None or now - summed_at >= pause
        if is_due and fleet.loaded and who.token.agents is None:
            step += _event("activity", _activity(fleet, link))
            summed, summed_at = changed_to, now
        version = fleet.version
        yield step
        await anyio.sleep(_STEP_SECONDS)
        await _change_after(fleet, version, task_news, tasks)


async def _change_after(fleet: Fleet, version: int, task_news: TaskNews, tasks: int) -> None:
    async def end_on_news(scope: anyio.CancelScope) -> None:
        await task_news.change_after(tasks)
        scope.cancel()

    async with task_group() as waits:
        waits.start_soon(end_on_news, waits.cancel_scope)
        await fleet.change_after(version, _PULSE_SECONDS)


def _event(name: str, value: object) -> bytes:
    return b"event: %s\ndata: %s\n\n" % (name.encode(), encode(value))


def _as_json(row: Row, who: Caller) -> dict[str, Any]:
    whole = row.status.to_json() | {
        "description": row.member.description,
        "tags": row.member.tags,
        "open_questions": [question.to_json() for question in row.questions],
        "not_in_effect": row.status.not_in_effect,
        "logged": row.logged,
    }
    return whole if who.sees_texts else without_texts.status(whole)


def _activity(fleet: Fleet, link: Link) -> dict[str, Any]:
    activity, now = fleet.activity, link.now()
    by_hour, by_day = fleet.spend.sums(now)
    return {
        "mail_last_hour": activity.traffic(now, timedelta(hours=1)),
        "mail_last_day": activity.traffic(now, KEPT),
        "spend": by_hour,
        "spend_by_day": by_day,
        "today": fleet.spend.today(now),
        "timezone": fleet.spend.timezone,
    }
