"""Keeps a hive's harness processes within its memory. Those that do not fit wait, in order.

Each has a ticket, which is an empty file in a folder that the hive's processes share. A ticket's
turn has come once it fits beside all earlier ones, so no process decides for another. A process
holds a lock while it has tickets, and those of one that has died are thrown away.
"""

import asyncio
import logging
import os
import secrets
import time
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple, Self

from hive_agent.core.wakeup import Wakeup
from swarm_host.locks import is_locked, locked
from swarm_host.memory import memory_mb
from swarm_wire.errors import InvalidInput

_log = logging.getLogger(__name__)

_LIMIT = "SWARM_HARNESS_MB"
_WAITERS_LOOK_SECONDS = 0.1
_HOLDERS_LOOK_SECONDS = 1


def limit_mb() -> int:
    """Half of the memory, unless the operator has said."""
    typed = os.environ.get(_LIMIT, "").strip()
    if typed and not (typed.isdecimal() and len(typed) < 10):
        raise InvalidInput(f"{_LIMIT} is {typed[:80]!r}", "give a number of MiB, such as 8000")
    return int(typed) if typed else memory_mb() // 2


class Ticket(NamedTuple):
    drawn_at: int
    mb: int
    skips: bool
    """It does not wait, so it counts against all others."""
    owner: str

    @classmethod
    def parse(cls, name: str) -> Self:
        drawn_at, mb, skips, owner = name.split("-")
        return cls(int(drawn_at), int(mb), skips == "1", owner)

    def __str__(self) -> str:
        return f"{self.drawn_at}-{self.mb}-{self.skips:d}-{self.owner}"


def who_waits(tickets: set[Ticket], limit: int) -> set[Ticket]:
    """Never one that would run alone, however large it is."""
    used = sum(one.mb for one in tickets if one.skips)
    in_line = sorted(one for one in tickets if not one.skips)
    for number, ticket in enumerate(in_line):
        if used and used + ticket.mb > limit:
            return set(in_line[number:])
        used += ticket.mb
    return set()


class Slot:
    """For the process of one conversation. A harness with no process has `mb` 0."""

    def __init__(self, folder: Path, mb: int) -> None:
        self._folder, self._mb, self._limit = folder, mb, limit_mb()
        self._ticket: tuple[_Queue, Ticket] | None = None
        self.changed = Wakeup()
        self.is_held = False
        self.is_wanted = False
        """Whether it is held while another waits."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.leave()

    def take(self, *, at_once: bool = False) -> bool:
        """Joins the queue, unless it is in it. Returns whether its process may run."""
        if at_once and not self.is_held:
            self.leave()
        if self._mb and not self._ticket:
            queue = _queue_of(asyncio.get_running_loop(), self._folder, self._limit)
            self._ticket = queue, queue.join(self, self._mb, skips=at_once)
        self.is_held |= at_once or not self._mb
        return self.is_held

    def leave(self) -> None:
        if self._ticket:
            queue, ticket = self._ticket
            queue.leave(ticket)
        self._ticket, self.is_held, self.is_wanted = None, False, False

    def learn(self, *, fits: bool, any_waits: bool) -> None:
        before = self.is_held, self.is_wanted
        self.is_held |= fits
        self.is_wanted = self.is_held and any_waits
        if before != (self.is_held, self.is_wanted):
            self.changed.notify()


class _Queue:
    """This process's part. If the folder cannot be used, it still bounds its own."""

    def __init__(self, loop: asyncio.AbstractEventLoop, folder: Path, limit: int) -> None:
        self._loop, self._folder, self._limit = loop, folder, limit
        self._owner = ""
        self._alive = ExitStack()
        self._slots: dict[Ticket, Slot] = {}
        self._any_waits = False
        self._next_look: asyncio.TimerHandle | None = None

    def join(self, slot: Slot, mb: int, *, skips: bool) -> Ticket:
        if is_the_first := not self._slots:
            self._owner, self._any_waits = secrets.token_hex(8), False
        self._slots[ticket := Ticket(time.monotonic_ns(), mb, skips, self._owner)] = slot
        try:
            if is_the_first and self._folder.parents[1].is_dir():
                self._alive.enter_context(locked(self._folder / self._owner, "it is in use"))
            (self._folder / str(ticket)).touch()
        except OSError as error:
            _log.debug("other processes will not count this one's harnesses: %s", error)
        if not self._any_waits:
            self._look()
        return ticket

    def leave(self, ticket: Ticket) -> None:
        del self._slots[ticket]
        self._remove(str(ticket))
        if not self._slots:
            self._remove(self._owner)
            self._alive.close()

    def _look(self) -> None:
        if self._next_look:
            self._next_look.cancel()
        if not self._slots:
            return
        began, tickets = time.process_time(), self._tickets()
        if waiting := who_waits(tickets, self._limit):
            waiting = who_waits(self._of_the_living(tickets), self._limit)
        self._any_waits = bool(waiting)
        for ticket, slot in self._slots.items():
            slot.learn(fits=ticket not in waiting, any_waits=self._any_waits)
        # However long the queue, looking takes a hundredth of the time at most.
        pause = min(max(_WAITERS_LOOK_SECONDS, 100 * (time.process_time() - began)), 5)
        self._next_look = self._loop.call_later(
            pause if waiting else _HOLDERS_LOOK_SECONDS, self._look
        )

    def _tickets(self) -> set[Ticket]:
        tickets = set(self._slots)
        with suppress(OSError):
            for name in os.listdir(self._folder):  # noqa: PTH208 - A Path for each is slow.
                with suppress(ValueError):
                    tickets.add(Ticket.parse(name))
        return tickets

    def _of_the_living(self, tickets: set[Ticket]) -> set[Ticket]:
        dead = set[str]()
        for owner in {one.owner for one in tickets} - {self._owner}:
            with suppress(OSError):
                if not is_locked(self._folder / owner):
                    dead.add(owner)
        gone = {one for one in tickets if one.owner in dead}
        for name in (*map(str, gone), *dead):
            self._remove(name)
        return tickets - gone

    def _remove(self, name: str) -> None:
        with suppress(OSError):
            (self._folder / name).unlink()


_queue_of = cache(_Queue)
