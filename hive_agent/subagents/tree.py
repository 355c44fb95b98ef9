"""Who is in the tree, and the mail between them. Both are in the journal, and outlive a crash."""

import asyncio
import secrets
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from functools import partial

from msgspec.structs import replace

from hive_agent.core.journal import Journal
from hive_agent.mail import batching
from hive_agent.mail.inbox import Inbox, Letter
from hive_agent.state.settings import LiveSettings
from swarm_wire import agent_subagents
from swarm_wire.agent_events import EventType
from swarm_wire.agent_mail import Mail, Mode, Origin
from swarm_wire.client.event_log import EventLog
from swarm_wire.client.link import Link
from swarm_wire.codec import Payload, encode
from swarm_wire.errors import SwarmError

MAX_SUBAGENTS_KEPT = 200

_COUNT = "subagents-ever"
_MEMBERS = "subagent:"
_MAIL = "tree-mail:"
_TASK_CHARS = 200


def journal_prefix(handle: str) -> str:
    """Where its harness keeps its conversation."""
    return f"of-subagent:{handle}:"


class End(StrEnum):
    FINISHED = "finished"
    FAILED = "failed"
    STOPPED = "stopped"


class Subagent(Payload, frozen=True):
    number: int
    handle: str
    parent: str
    """A handle, or the agent's name."""
    depth: int
    model: str
    origin: Origin
    task: str
    """How it begins."""
    task_id: str
    end: End | None = None
    """How its last spell of work ended."""


class _Kept(Payload, frozen=True):
    to: str
    sender: str
    mail: Mail
    at: datetime
    notice: str | None = None
    rounds: int = 0


@dataclass
class Tree:
    root: str
    """The agent's name."""
    link: Link
    journal: Journal
    events: EventLog
    settings: LiveSettings
    root_inbox: Inbox

    def __post_init__(self) -> None:
        self.subagents: dict[str, Subagent] = {}
        self.inboxes = {self.root: self.root_inbox}
        self.give_up: Callable[[str, Letter, str], None] = lambda *_: None
        """As for an `Inbox`, but it is first told whose inbox it is."""
        self._changed = asyncio.Event()
        self.link.on_connect(self._changed.set)

    def load(self) -> None:
        for subagent in sorted(self.journal.load_all(_MEMBERS, Subagent), key=lambda s: s.number):
            self._register(subagent)
        for kept in self.journal.load_all(_MAIL, _Kept):
            self._deliver(kept)

    async def publish_forever(self) -> None:
        """On connecting too, since it may have moved away from another tree."""
        while True:
            await self._changed.wait()
            self._changed.clear()
            shown = [
                agent_subagents.Subagent(one.handle, one.parent, one.model, one.task, one.end)
                for one in self.subagents.values()
            ]
            with suppress(SwarmError):
                payload = encode(agent_subagents.Tree(shown))
                await self.link.publish(agent_subagents.subject(self.root), payload)

    @property
    def last_number(self) -> int:
        return self.journal.load(_COUNT, int) or 0

    def parent_of(self, member: str) -> str | None:
        return None if member == self.root else self.subagents[member].parent

    def depth_below(self, member: str) -> int:
        return 1 if member == self.root else self.subagents[member].depth + 1

    def below(self, member: str) -> Iterator[Subagent]:
        """Each before its own children."""
        for subagent in list(self.subagents.values()):
            if subagent.parent == member:
                yield subagent
                yield from self.below(subagent.handle)

    def has_work(self, handle: str) -> bool:
        max_pending = self.settings.control.max_pending
        return bool(batching.next_turn(self.inboxes[handle].letters, max_pending))

    def add(self, parent: str, model: str, task: Mail) -> Subagent:
        number = self.last_number + 1
        self.journal.save(_COUNT, number)
        depth = self.depth_below(parent)
        # No agent's name has a slash.
        handle, excerpt = f"{self.root}/{number}", task.body[:_TASK_CHARS]
        subagent = Subagent(number, handle, parent, depth, model, task.origin, excerpt, task.id)
        self.journal.save(_MEMBERS + handle, subagent)
        self._register(subagent)
        return subagent

    def make_room(self, busy: Callable[[str], bool]) -> bool:
        """Forgets the oldest subagent that nothing depends on, if the tree is full."""
        if len(self.subagents) < MAX_SUBAGENTS_KEPT:
            return True
        needed = {subagent.parent for subagent in self.subagents.values()}
        needed |= {letter.sender for inbox in self.inboxes.values() for letter in inbox.letters}
        spare = (h for h in self.subagents if not (h in needed or busy(h) or self.has_work(h)))
        if (handle := next(spare, None)) is None:
            return False
        with self.journal.transaction():
            self.drop_mail(handle, "subagent_forgotten")
            self.journal.save(_MEMBERS + handle, None)
            self.journal.delete_all(journal_prefix(handle))
        del self.subagents[handle], self.inboxes[handle]
        return True

    def end(self, handle: str, how: End, text: str | None = None) -> None:
        self.subagents[handle] = replace(self.subagents[handle], end=how)
        self.journal.save(_MEMBERS + handle, self.subagents[handle])
        self._changed.set()
        self.events.add(EventType.SUBAGENT_ENDED, subagent=handle, code=how, text=text)

    def post(
        self, to: str, sender: str, mail: Mail, rounds: int, notice: str | None = None
    ) -> None:
        kept = _Kept(to, sender, mail, self.link.now(), notice, rounds)
        self.journal.save(_MAIL + mail.id, kept)
        self._deliver(kept)

    def tell(self, to: str, notice: str, origin: Origin = Origin.OWNER) -> None:
        """A word from the runtime, which starts no turn."""
        self.post(to, self.root, Mail(secrets.token_hex(12), "", Mode.NOTE, 0, origin), 0, notice)

    def wake_root(self, notice: str, origin: Origin) -> None:
        """A word from the runtime that joins the agent's turn, or starts one."""
        mail = Mail(secrets.token_hex(12), "", Mode.STEER, 0, origin)
        self.post(self.root, self.root, mail, 0, notice)

    def drop_mail(self, handle: str, why: str) -> None:
        inbox = self.inboxes[handle]
        for letter in inbox.letters:
            self.events.add_mail(EventType.DROPPED, letter.sender, handle, letter.mail, code=why)
        inbox.mark_done(inbox.letters)

    def _register(self, subagent: Subagent) -> None:
        self.subagents[subagent.handle] = subagent
        self._changed.set()
        self.inboxes[subagent.handle] = self.root_inbox.for_a_subagent(
            partial(self.give_up, subagent.handle)
        )

    def _deliver(self, kept: _Kept) -> None:
        forget = partial(self.journal.save, _MAIL + kept.mail.id, None)
        letter = Letter(kept.sender, kept.mail, kept.at, None, forget, kept.notice, kept.rounds)
        # The agent may have been given this harness dir under another name.
        self.inboxes.get(kept.to, self.inboxes[self.root]).put([letter])
