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

from swarm_controller.members.backups import recording, renaming
from swarm_controller.members.backups.archive import Message
from swarm_controller.store import buckets, jetstream, mailboxes
from swarm_controller.store.directory import DirectoryReader
from swarm_wire import agent_control, agent_memory, agent_progress, agent_signal
from swarm_wire.agent_progress import Progress
from swarm_wire.agent_signal import Signal
from swarm_wire.client.link import Link
from swarm_wire.client.live_board import LiveBoard
from swarm_wire.client.streams import JetStreamError, if_last_is, store
from swarm_wire.codec import decode, encode
from swarm_wire.errors import Undecodable
from swarm_wire.jetstream import FIRST_STORED, SUPERSEDED
from swarm_wire.names import OPERATOR
from swarm_wire.stores import CONTROL, SAVED, Restore, Store

_MAX_TRIES = 20


async def replay(link: Link, messages: Iterable[Message], agents: list[str]) -> dict[str, int]:
    """Returns how many it wrote of each part. `agents` are the backup's members."""
    written = Counter[str](dict.fromkeys(SAVED, 0))
    members = (await DirectoryReader(link).directory()).agents
    buckets_of = {
        part: one for part, (one, saved) in SAVED.items() if saved.restore is Restore.AS_REVISIONS
    }
    unset = {(part, agent) for part in buckets_of for agent in agents if agent in members}
    unset |= {
        (part, agent_control.TEMPLATE_KEY) for part in buckets_of if buckets_of[part] is CONTROL
    }
    for one, _ in SAVED.values():
        if one.on_demand:
            await jetstream.create_if_missing(link, one.config())
    for (part, agent), group in groupby(messages, _group):
        unset.discard((part, agent))
        written[part] += await _restore(link, part, agent, group, is_member=agent in members)
    for part, agent in unset:
        written[part] += await _restore(link, part, agent, [], is_member=True)
    return dict(written)


def _group(message: Message) -> tuple[str, str]:
    return message.part, message.agent if SAVED[message.part][1].by_agent else "*"


async def _restore(
    link: Link, part: str, agent: str, messages: Iterable[Message], *, is_member: bool
) -> int:
    (into, saved), count = SAVED[part], 0
    match saved.restore:
        case Restore.AS_REVISIONS:
            count = await _settings(link, into, agent, list(messages))
            await _tell(link, agent)
        case Restore.MERGE_PROGRESS:
            count = await _progress(link, into, agent, list(messages)[-1])
            await _tell(link, agent)
        case Restore.AS_MEMORY if is_member:
            count = await _memory(link, into, agent, messages)
            await _tell(link, agent)
        case Restore.AS_MAIL:
            count = await _mail(link, into, agent, messages)
            if not is_member:
                await mailboxes.close(link, agent)
        case Restore.AS_TASKS:
            count = await _tasks(link, into, messages)
        case Restore.ADD_MISSING if is_member or not saved.by_agent:
            count = await _add_missing(link, await _digests(link, into, agent), messages)
        case Restore.IF_THERE_ARE_NONE if is_member or not saved.by_agent:
            count = await _on_unused_subjects(link, into, agent, messages)
    return count


async def _tell(link: Link, agent: str) -> None:
    await link.publish(agent_signal.subject(agent), encode(Signal(agent_signal.RESTORED)))


async def _settings(link: Link, into: Store, agent: str, revisions: list[Message]) -> int:
    stream, subject = into.name(agent), into.subject(agent)
    kept = [stored async for stored in jetstream.walk(link, stream, subject)]
    there = {(stored.when, buckets.value_of(stored)) for stored in kept}
    missing = [one for one in revisions if (one.at, one.data) not in there]
    final = revisions[-1].data if revisions else b"{}"
    # No key is not enough: an agent keeps what it has seen elsewhere until it is told otherwise.
    holds = bool(kept) and not kept[-1].superseded
    # Where the bucket has forgotten a revision, it would only forget another to make room for it.
    if len(kept) >= into.settings["max_msgs_per_subject"]:
        missing = []
    if holds and not missing and buckets.value_of(kept[-1]) == final:
        return 0
    await recording.record(link, into, agent, buckets.value_of(kept[-1] if holds else None), final)
    last = missing.pop() if missing and missing[-1] is revisions[-1] else None
    for one in missing:
        await store(link, subject, one.data, _dated(one.at) | {SUPERSEDED: "1"})
    await store(link, subject, final, _dated(last.at) if last else {})
    return len(missing) + 1


async def _progress(link: Link, into: Store, agent: str, backed_up: Message) -> int:
    """What was spent since the backup stays spent."""
    stream, subject = into.name(agent), into.subject(agent)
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


async def _memory(link: Link, into: Store, agent: str, messages: Iterable[Message]) -> int:
    """The chunks first and then the head, for each harness whose memory is newer in the backup."""
    latest, count = {one.subject: one for one in messages}, 0
    for head in [one for one in latest.values() if one.subject.endswith(f".{agent_memory.HEAD}")]:
        there = await jetstream.get(link, into.name(agent), last_by_subj=head.subject)
        if there and _version(there.data) >= _version(head.data):
            continue
        stem = head.subject.removesuffix(agent_memory.HEAD)
        chunks = [one for one in latest.values() if one.subject.startswith(stem) and one != head]
        for one in (*chunks, head):
            await store(link, one.subject, one.data, {})
        count += len(chunks) + 1
    return count


def _version(head: bytes) -> int:
    with suppress(Undecodable):
        return decode(head, agent_memory.Head).version
    return 0


async def _mail(link: Link, into: Store, agent: str, mail: Iterable[Message]) -> int:
    """It was accepted once, so no cap may refuse it now."""
    await mailboxes.shape(link, agent)
    there, count = await _digests(link, into, agent), 0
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


async def _tasks(link: Link, into: Store, entries: Iterable[Message]) -> int:
    there, board = await _digests(link, into, "*"), await LiveBoard(link, OPERATOR).catch_up()
    apart = renaming.apart_from(
        board.tasks, entries, lambda one: _digest(one.subject, one.data) in there
    )
    return await _add_missing(link, there, apart)


async def _on_unused_subjects(
    link: Link, into: Store, agent: str, messages: Iterable[Message]
) -> int:
    stream, subject = into.name(agent), into.subject(agent)
    used = {one.subject async for one in jetstream.walk(link, stream, subject)}
    missing = [one for one in messages if one.subject not in used]
    for one in missing:
        await recording.record(link, into, agent, b"{}", one.data)
        await store(link, one.subject, one.data, _dated(one.at))
    return len(missing)


async def _add_missing(link: Link, there: set[bytes], messages: Iterable[Message]) -> int:
    count = 0
    for one in (one for one in messages if _digest(one.subject, one.data) not in there):
        await store(link, one.subject, one.data, _dated(one.at))
        count += 1
    return count


async def _digests(link: Link, of: Store, agent: str) -> set[bytes]:
    stream, subject = of.name(agent), of.subject(agent)
    return {_digest(one.subject, one.data) async for one in jetstream.walk(link, stream, subject)}


def _digest(subject: str, data: bytes) -> bytes:
    return hashlib.blake2b(b"%s %s" % (subject.encode(), data), digest_size=16).digest()


def _dated(at: datetime) -> dict[str, str]:
    return {FIRST_STORED: at.isoformat()}
