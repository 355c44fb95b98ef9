"""Which mail a turn takes. Mail is given, and returned, in the order in which it was stored."""

from collections.abc import Collection, Sequence
from typing import Protocol, TypeVar

from swarm_wire.agent_mail import MAX_UNACKED, Mail, Mode, Origin

MAX_BATCH_CHARS = 131_072


class Waiting(Protocol):
    @property
    def sender(self) -> str: ...
    @property
    def mail(self) -> Mail: ...
    @property
    def attempts(self) -> int: ...


W = TypeVar("W", bound=Waiting)


def next_turn(waiting: Sequence[W], max_pending: int, *, notes_too: bool = False) -> list[W]:
    """Empty if nothing there starts a turn."""
    for letter in waiting:
        if on_trial(letter):
            return [letter]
    starter = next((letter for letter in waiting if letter.mail.mode is not Mode.NOTE), None)
    crowded = 2 * len(waiting) >= inbox_size(max_pending)  # Or notes could lock the inbox.
    if starter is None and waiting and (crowded or notes_too):
        starter = waiting[0]
    if starter is None:
        return []
    modes = (Mode.NOTE,) if starter.mail.alone else tuple(Mode)
    return _gather(waiting, starter.mail.origin, modes, starter)


def inbox_size(max_pending: int) -> int:
    return min(max_pending or MAX_UNACKED, MAX_UNACKED)


def on_trial(letter: Waiting) -> bool:
    """Mail from a failed turn goes alone, so that it takes no other down with it.

    A note first gets one more ride: a single crash should not buy each note a turn.
    """
    return letter.attempts > (1 if letter.mail.mode is Mode.NOTE else 0)


def causes(taken: Sequence[W]) -> Sequence[W]:
    """What a turn is for. That is its notes only if it took nothing else."""
    return [letter for letter in taken if letter.mail.mode is not Mode.NOTE] or taken


def steering(waiting: Sequence[W], origin: Origin) -> list[W]:
    """What joins a running turn at a tool boundary."""
    return _gather(waiting, origin, (Mode.STEER,), None)


def hop(taken: Sequence[Waiting]) -> int:
    return max(letter.mail.hop for letter in causes(taken))


def _gather(
    waiting: Sequence[W], origin: Origin, modes: Collection[Mode], starter: W | None
) -> list[W]:
    taken: list[W] = []
    room = MAX_BATCH_CHARS - (_size(starter.mail) if starter else 0)
    blocked: set[tuple[str, Mode]] = set()
    for letter in waiting:
        mail, lane = letter.mail, (letter.sender, letter.mail.mode)
        if letter is starter:
            taken.append(letter)
        elif mail.mode not in modes or lane in blocked:
            continue
        elif mail.origin is not origin and mail.mode is Mode.NOTE:
            continue  # Its turn may never come, so it must not hold up the notes behind it.
        elif mail.origin is not origin or mail.alone or _size(mail) > room:
            blocked.add(lane)
        else:
            taken.append(letter)
            room -= _size(mail)
    return taken


def _size(mail: Mail) -> int:
    """A prompt mostly has only the ends of a file, and a turn takes two at most."""
    return min(len(mail.body), MAX_BATCH_CHARS // 2) if mail.as_file else len(mail.body)
