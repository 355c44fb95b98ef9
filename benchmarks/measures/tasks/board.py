"""What ten times as many tasks add to listing them, in a process that has read none of the log."""

import json
import secrets
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial

import httpx2
from msgspec.structs import replace

from benchmarks.figures import Figure, interleaved
from benchmarks.measures.tasks.projects import WORKER, make_repository
from benchmarks.stage import Plan, Stage, staged, stop
from swarm_controller.store.access import Access
from swarm_wire import task_log
from swarm_wire.client.fan_out import fan_out
from swarm_wire.client.streams import store
from swarm_wire.codec import encode
from swarm_wire.errors import SwarmError
from swarm_wire.names import OPERATOR
from swarm_wire.task_log import Entry, Work

_PROJECT, _WORKER, _REVIEWER = "shop", "iris", "rev"
_TEXT = "All is as it should be. " * 20
_PATIENCE_SECONDS = 300


@dataclass
class _Board:
    stage: Stage
    size: int

    async def list_by_command(self) -> float:
        started = time.perf_counter()
        printed = await self.stage.output("task", "list", "--json")
        return self._took(started, printed)

    async def list_by_http(self) -> float:
        started = time.perf_counter()
        login = await self.stage.serve()
        async with httpx2.AsyncClient(trust_env=False, verify=False, follow_redirects=True) as page:
            root = (await page.get(login, timeout=_PATIENCE_SECONDS)).url
            reply = await page.get(root.join("/api/tasks"), timeout=_PATIENCE_SECONDS)
        took = self._took(started, reply.raise_for_status().content)
        await stop(self.stage.server)
        return took

    def _took(self, started: float, listing: bytes) -> float:
        took = time.perf_counter() - started
        landed = sum(task["state"] == "landed" for task in json.loads(listing))
        if landed != self.size:
            raise SwarmError(f"{landed} of {self.size} tasks are listed as landed")
        return took


async def measure(plan: Plan) -> list[Figure]:
    many = plan.size(10_000, quick=200)
    async with _of(plan, many) as large, _of(plan, many // 10) as small:
        figures = []
        for name, call in {
            "task list --json": _Board.list_by_command,
            "starting serve, and GET /api/tasks": _Board.list_by_http,
        }.items():
            sides = {"large": partial(call, large), "small": partial(call, small)}
            found = await interleaved(plan.size(3, quick=1), sides, warm_up=False)
            what, against = f"{many:,} tasks: {name}", f"{many // 10:,} tasks"
            figures.append(Figure(what, "s", found["large"], against, found["small"], at_most=12))
        return figures


@asynccontextmanager
async def _of(plan: Plan, size: int) -> AsyncIterator[_Board]:
    async with staged(plan, {_WORKER: WORKER, _REVIEWER: WORKER}, fsync=False) as stage:
        repository = make_repository(stage.root / _PROJECT, 10)
        await stage.add_project(_PROJECT, repository, reviewers=[_REVIEWER])
        async with Access.local(stage.swarm).connect() as link:

            async def write(number: int) -> None:
                for author, entry in _history(number):
                    subject = task_log.subject(author, f"{_PROJECT}-{number}")
                    await store(
                        link, subject, encode(replace(entry, nonce=secrets.token_hex(8))), {}
                    )

            await fan_out(write, range(1, size + 1))
        yield _Board(stage, size)


def _history(number: int) -> Iterator[tuple[str, Entry]]:
    """Each is reviewed and lands, and one in five has first failed its check."""
    yield OPERATOR, task_log.Added(_PROJECT, f"Mend what was reported as {number}", _TEXT)
    ends: list[Entry] = [task_log.Returned("the check failed", _TEXT), task_log.Passed(_TEXT)]
    for end in ends if number % 5 == 0 else ends[1:]:
        work = Work(_commit(), _commit(), _WORKER, secrets.token_hex(8), 1)
        yield from _claimed(_WORKER, task_log.Saved(work), task_log.Committed(work, _TEXT), end)
    yield from _claimed(_REVIEWER, task_log.Approved(_TEXT))
    yield OPERATOR, task_log.Pushing(commit := _commit())
    yield OPERATOR, task_log.Landed(commit, _TEXT)


def _claimed(agent: str, *entries: Entry) -> Iterator[tuple[str, Entry]]:
    token = secrets.token_hex(8)
    for step, entry in enumerate((task_log.Claimed(), *entries)):
        yield agent, replace(entry, claim=token, usd=step / 10)


def _commit() -> str:
    return secrets.token_hex(20)
