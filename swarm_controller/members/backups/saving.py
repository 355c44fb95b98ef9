"""`backup`."""

from collections import Counter
from collections.abc import AsyncIterator
from contextlib import aclosing
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from swarm_controller.broker.keyring import key_files
from swarm_controller.members import applying
from swarm_controller.members.backups.archive import (
    VERSION,
    File,
    Message,
    Start,
    records,
    writing,
)
from swarm_controller.store import audit_outbox, buckets, counting, jetstream, mailboxes
from swarm_controller.store.access import Access
from swarm_host.config.loading import config_text, parse_config
from swarm_host.config.schema import SwarmConfig
from swarm_host.layout import SwarmDir
from swarm_wire import agent_control, agent_mail
from swarm_wire.agent_mail import Kind
from swarm_wire.client.key_file import read_seed
from swarm_wire.client.link import Link
from swarm_wire.client.streams import Stored
from swarm_wire.errors import SwarmError
from swarm_wire.stores import CONTROL, MAIL, MEMORY, SAVED


@dataclass(frozen=True)
class Backup:
    file: Path
    created: datetime
    keys: bool
    """Whether it holds secret keys."""
    agents: list[str]
    messages: dict[str, int]
    """How many of each part. Of a restore, those that the broker did not have."""
    warnings: list[str]


async def back_up(access: Access, path: Path, *, keys: bool) -> Backup:
    swarm, counts = access.swarm, Counter[str](dict.fromkeys(SAVED, 0))
    _check_target(path)
    async with access.connect() as link:
        async with applying.membership_lock(access):
            if not (text := config_text(swarm.config)):
                raise SwarmError(
                    f"there is no {swarm.config}", "run this where it is, or give --dir"
                )
            config = parse_config(text, swarm.config)
            files, warnings = _secrets(swarm, config) if keys else ([], [])
        await audit_outbox.send(swarm, link)
        owners = sorted(filter(None, map(mailboxes.owner, await jetstream.all_streams(link))))
        await jetstream.sync_clock(link)
        start = Start(VERSION, link.now(), bool(files))
        with writing(path, start) as write:
            for file in (File(swarm.config.name, text), *files):
                write(file)
            for part in SAVED:
                with counting.count(f"saving {part}", len(owners), counted=False):
                    async for message in _messages(link, part, owners):
                        write(message)
                        counts[part] += 1
    return Backup(path, start.created, start.keys, list(config.agents), dict(counts), warnings)


def _check_target(path: Path) -> None:
    if not path.parent.is_dir():
        raise SwarmError(f"there is no folder {path.parent}")
    if path.exists() and not path.is_file():
        raise SwarmError(f"{path} is not a file", "name one")
    if path.exists() and path.stat().st_size:
        try:
            next(records(path))
        except SwarmError:
            raise SwarmError(f"{path} is there, and is no backup", "give another name") from None


def _secrets(swarm: SwarmDir, config: SwarmConfig) -> tuple[list[File], list[str]]:
    """With any warnings."""
    readable, warnings = [], []
    for path in filter(Path.exists, key_files(swarm, config)):
        try:
            read_seed(path)
            readable.append(path)
        except SwarmError as error:
            warnings.append(f"a key is not in the backup: {error}")
    readable += filter(Path.exists, (swarm.ca_key, swarm.ca_certificate))
    if not readable:
        warnings.append(f"there are no keys in {swarm.keys}")
    return [_file(swarm, path) for path in readable], warnings


def _file(swarm: SwarmDir, path: Path) -> File:
    return File(str(path.relative_to(swarm.root)), path.read_text())


async def _messages(link: Link, part: str, owners: list[str]) -> AsyncIterator[Message]:
    store, saved = SAVED[part]
    names, ends = owners if saved.by_agent else ["*"], dict[str, int]()
    for name in [agent_control.TEMPLATE_KEY, *names] if store is CONTROL else names:
        stream, subject = store.name(name), store.subject(name)
        if stream not in ends:
            info = await jetstream.stream_info(link, stream)
            ends[stream] = info.state.last_seq if info and info.state.messages else 0
        # A memory is whole only as it stands, so that is read until the reading has caught up.
        end = 2**63 if store is MEMORY and ends[stream] else ends[stream]
        async for stored in _up_to(end, link, stream, subject):
            if not store.has_many_subjects:
                agent = stored.subject.rpartition(".")[2]
                yield Message(part, agent, stored.when, buckets.value_of(stored))
            elif not (store is MAIL and _is_an_ask(stored)):
                _, agent, rest = stored.subject.split(".", 2)
                yield Message(part, agent, stored.when, stored.data, rest)


def _is_an_ask(mail: Stored) -> bool:
    """Or the answer to one. Either is long past its deadline by the time of a restore."""
    return agent_mail.sender_and_kind(mail.subject)[1] in (Kind.ASK, Kind.ANSWER)


async def _up_to(end: int, link: Link, stream: str, subject: str) -> AsyncIterator[Stored]:
    """A busy swarm could keep ahead of us for ever. The last one may be past `end`, since it may
    have replaced the value that was there."""
    if end:
        async with aclosing(jetstream.walk(link, stream, subject)) as messages:
            async for stored in messages:
                yield stored
                if stored.seq >= end:
                    return
