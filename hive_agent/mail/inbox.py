"""The mail that waits for one conversation: from the broker, a schedule, or the subagent tree."""

import heapq
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime

from hive_agent.core.journal import Journal
from hive_agent.core.wakeup import Wakeup
from swarm_wire.agent_mail import Mail
from swarm_wire.client.mailbox import Delivery, Mailbox, MailKey

MAX_ATTEMPTS = 3


@dataclass(eq=False)
class Letter:
    """Mail that is waiting for a turn, or is in one."""

    sender: str
    mail: Mail
    at: datetime
    delivery: Delivery | None = None
    """None if it never was in the broker. Then it has `forget`."""
    forget: Callable[[], None] = lambda: None
    """Tells its source that it is done with, in the same transaction that tells the journal."""
    notice: str | None = None
    """What the runtime says before it. Only with one can the body be blank."""
    rounds: int = 0
    """How many subagents in a row have led to it."""
    observation: str | None = None
    """What a program or another model has said, shown after it as data."""
    attempts: int = 0
    earlier_turns: tuple[str, ...] = ()
    taken: bool = False

    @property
    def key(self) -> MailKey:
        return self.sender, self.mail.id


class Inbox:
    def __init__(
        self,
        journal: Journal,
        mailbox: Mailbox,
        give_up: Callable[[Letter, str], None],
        changed: Wakeup | None = None,
    ) -> None:
        """`give_up` gets each letter that has had its last attempt, and why."""
        self._journal = journal
        self._mailbox = mailbox
        self.changed = changed or Wakeup()
        self._give_up = give_up
        self._letters: dict[MailKey, Letter] = {}
        self.on_gone: Callable[[Letter], None] = lambda _: None
        """Gets each letter that has left the mailbox by somebody else's doing."""

    def for_a_subagent(self, give_up: Callable[[Letter, str], None]) -> "Inbox":
        """They share `changed`, since each must hear of it when the broker comes back."""
        return Inbox(self._journal, self._mailbox, give_up, self.changed)

    @property
    def letters(self) -> list[Letter]:
        """With those that a turn has taken."""
        return list(self._letters.values())

    def waiting(self) -> list[Letter]:
        """Nothing while the broker is away: by then the mail may be another hive's to handle."""
        if not self._mailbox.settled:
            return []
        for letter in self.letters:
            if letter.delivery and not (letter.taken or self._mailbox.claim(letter.delivery)):
                self.remove(letter)
                self.on_gone(letter)
        untaken = [letter for letter in self.letters if not letter.taken]
        stored = [(letter.delivery.position, letter) for letter in untaken if letter.delivery]
        local = [letter for letter in untaken if not letter.delivery]
        in_order = [letter for _, letter in sorted(stored, key=lambda pair: pair[0])]
        return list(heapq.merge(in_order, local, key=lambda letter: letter.at))

    def put(self, letters: Iterable[Letter]) -> None:
        """For mail that is new, or whose turn did not handle it."""
        for letter in letters:
            past = self._journal.past(letter.key)
            letter.attempts, letter.earlier_turns, letter.taken = past.attempts, past.turns, False
            self._letters[letter.key] = letter
            if past.attempts >= MAX_ATTEMPTS:
                why = past.failure or "the agent died in mid-turn"
                self.give_up(letter, f"{past.attempts} turns failed; last: {why}")
        self.changed.notify()

    def give_up(self, letter: Letter, why: str) -> None:
        self.remove(letter)
        letter.taken = True
        self._give_up(letter, why)

    def remove(self, letter: Letter) -> None:
        self._letters.pop(letter.key, None)
        self.changed.notify()

    def mark_done(self, letters: Iterable[Letter]) -> None:
        """Mail from the broker has yet to be acked."""
        with self._journal.transaction():
            for letter in letters:
                self._journal.mark_done(letter.key)
                letter.forget()
                self.remove(letter)
