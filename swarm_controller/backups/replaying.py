"""Writes a backup's messages to a broker that may be in use, and may have some of them already.

Nothing is deleted, and doing it twice is the same as doing it once. A restored setting is a new
write, since an agent never goes back to a value that is older than one that it has seen.
"""

import hashlib
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from itertools import groupby

from swarm_controller import buckets, jetstream, mailboxes
from swarm_controller.backups.archive import Message, Part
from swarm_controller.roster import Roster
from swarm_wire import agent_control, agent_inference, agent_progress, agent_signal
from swarm_wire.agent_progress import Progress
from swarm_wire.agent_signal import Signal
from swarm_wire.client.link import Link
from swarm_wire.client.streams import JetStreamError, if_last_is, store
from swarm_wire.codec import decode, encode
from swarm_wire.errors import Undecodable
from swarm_wire.jetstream import FIRST_STORED, SUPERSEDED

_SETTINGS = (Part.CONTROL, Part.INFERENCE, Part.SCHEDULES)
_MAX_TRIES = 20


async def replay(link: Link, messages: Iterable[Message], agents: list[str]) -> dict[str, int]:
    """Returns how many it wrote of each part. `agents` are the backup's members."""
    written = Counter[str](dict.fromkeys(Part, 0))
    members = (await Roster(link).directory()).agents
    unset = {(part, agent) for part in _SETTINGS for agent in agents if agent in members}
    unset.add((Part.CONTROL, agent_control.TEMPLATE_KEY))
    await buckets.make_if_missing(link, agent_inference.BUCKET)
    for (part, agent), group in groupby(messages, _group):
        unset.discard((part, agent))
        if part in _SETTINGS:
            written[part] += await _settings(link, part, agent, list(group))
        elif part is Part.PROGRESS:
            written[part] += await _progress(link, agent, list(group)[-1])
        elif part is Part.MAIL:
            written[part] += await _mail(link, agent, group)
            if agent not in members:
                await mailboxes.close(link, agent)
        elif agent in members or not part.by_agent:
            written[part] += await _add_missing(link, part, agent, group)
        if part in _SETTINGS or part is Part.PROGRESS:
            await _tell(link, agent)
    for part, agent in unset:
        written[part] += await _settings(link, part, agent, [])
        await _tell(link, agent)
    return dict(written)


def _group(message: Message) -> tuple[Part, str]:
    return message.part, message.agent if message.part.by_agent else "*"


async def _tell(link: Link, agent: str) -> None:
    await link.publish(agent_signal.subject(agent), encode(Signal(agent_signal.RESTORED)))


async def _settings(link: Link, part: Part, agent: str, revisions: list[Message]) -> int:
    stream, subject = part.place(agent)
    kept = [stored async for stored in jetstream.walk(link, stream, subject)]
    there = {(stored.when, buckets.value_of(stored)) for stored in kept}
    missing = [one for one in revisions if (one.at, one.data) not in there]
    final = revisions[-1].data if revisions else b"{}"
    # No key is not enough: an agent keeps what it has seen elsewhere until it is told otherwise.
    holds = bool(kept) and not kept[-1].superseded
    # Where the bucket has forgotten a revision, it would only forget another to make room for it.
    if len(kept) >= (1 if part is Part.SCHEDULES else buckets.HISTORY):
        missing = []
    if holds and not missing and buckets.value_of(kept[-1]) == final:
        return 0
    last = missing.pop() if missing and missing[-1] is revisions[-1] else None
    for one in missing:
        await store(link, subject, one.data, _dated(one.at) | {SUPERSEDED: "1"})
    await store(link, subject, final, _dated(last.at) if last else {})
    return len(missing) + 1


async def _progress(link: Link, agent: str, backed_up: Message) -> int:
    """What was spent since the backup stays spent."""
    stream, subject = Part.PROGRESS.place(agent)
    for tries_left in reversed(range(_MAX_TRIES)):
        stored = await jetstream.get(link, stream, last_by_subj=subject)
        now = _as_progress(buckets.value_of(stored))
        if (merged := agent_progress.merge(now, _as_progress(backed_up.data))) == now:
            break
        try:
            await store(link, subject, encode(merged), if_last_is(stored.seq if stored else 0))
            return 1
        except JetStreamError as error:
            if not (error.lost_the_race and tries_left):
                raise
    return 0


def _as_progress(data: bytes) -> Progress:
    with suppress(Undecodable):
        return decode(data, Progress)
    return Progress()


async def _mail(link: Link, agent: str, mail: Iterable[Message]) -> int:
    """It was accepted once, so no cap may refuse it now."""
    await mailboxes.shape(link, agent)
    there, count = await _digests(link, *Part.MAIL.place(agent)), 0
    for one in (one for one in mail if _digest(one.subject, one.data) not in there):
        for tries_left in reversed(range(_MAX_TRIES)):
            try:
                await store(link, one.subject, one.data, _dated(one.at))
                break
            except JetStreamError as error:
                if not (error.cap_met and tries_left):
                    raise
                await mailboxes.uncap(link, agent)
        count += 1
    await mailboxes.shape(link, agent)
    return count


async def _add_missing(link: Link, part: Part, agent: str, messages: Iterable[Message]) -> int:
    there, count = await _digests(link, *part.place(agent)), 0
    if there and part is Part.ANSWERS:
        return 0  # An old answer must not pass for the latest.
    for one in (one for one in messages if _digest(one.subject, one.data) not in there):
        await store(link, one.subject, one.data, _dated(one.at))
        count += 1
    return count


async def _digests(link: Link, stream: str, subject: str) -> set[bytes]:
    return {_digest(one.subject, one.data) async for one in jetstream.walk(link, stream, subject)}


def _digest(subject: str, data: bytes) -> bytes:
    return hashlib.blake2b(b"%s %s" % (subject.encode(), data), digest_size=16).digest()


def _dated(at: datetime) -> dict[str, str]:
    return {FIRST_STORED: at.isoformat()}
