"""`restore`: first the swarm's files, then the broker's accounts and streams, then the messages."""

import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

from msgspec import structs

from swarm_controller.actions import projects
from swarm_controller.broker import files
from swarm_controller.broker.address import Address
from swarm_controller.broker.nodes import nodes_of
from swarm_controller.broker.process import greets, running_server
from swarm_controller.install.nats_server import find_nats_server
from swarm_controller.members import applying
from swarm_controller.members.backups import members, replaying
from swarm_controller.members.backups.archive import File, Message, Start, records
from swarm_controller.members.backups.saving import Backup
from swarm_controller.pools import settling
from swarm_controller.rollouts import writing
from swarm_controller.store import audit_outbox, counting, mailboxes
from swarm_controller.store.access import Access
from swarm_controller.store.audit import new_record
from swarm_controller.store.rollouts import ById
from swarm_host.config.loading import config_text, load_config, parse_config
from swarm_host.config.schema import SwarmConfig
from swarm_host.layout import SwarmDir
from swarm_host.locks import locked
from swarm_wire import swarm_rollouts
from swarm_wire.client.fan_out import fan_out
from swarm_wire.codec import decode
from swarm_wire.errors import BrokerAway, SwarmError
from swarm_wire.jetstream import key_subject

_WHY_ABORTED = "a backup was restored"


class SwarmInUse(SwarmError):
    def __init__(self, why: str) -> None:
        super().__init__(why, "add --yes to put the backup's members and settings in its place")


async def restore(
    access: Access, path: Path, *, overwrite: bool, keep_members: bool, nats_server: str | None
) -> Backup:
    start, saved = _read_through(path)
    agents = list(parse_config(saved["swarm.toml"], path / "swarm.toml").agents)
    swarm, warnings = access.swarm, []
    async with applying.membership_lock(access):
        _check_present(swarm, overwrite=overwrite, keep_members=keep_members)
        # What may yet refuse comes before the members are touched.
        binary = None if await _is_running(access) else await find_nats_server(nats_server)
        backup = {"file": str(path), "created": start.created, "keep_members": keep_members}
        audit_outbox.add(swarm, [new_record("restore", agents, after=backup)])
        if not keep_members:
            warnings += members.own_keys_back(swarm, saved)
        if binary is None:
            async with access.connect():
                pass  # A running broker must take our key.
        if not keep_members:
            warnings += members.members_back(swarm, saved)
        config = parse_config(text := config_text(swarm.config), swarm.config)
        try:
            async with _broker(access, config, binary) as broker:
                warnings += (await applying.apply(broker, text, config, "restore")).warnings
                async with broker.connect() as link:
                    await writing.abort_all(link, _WHY_ABORTED, {})
                    messages = (one for one in records(path) if isinstance(one, Message))
                    with counting.count("restoring", len(agents), counted=False):
                        written = await replaying.replay(link, messages, agents)
                    await writing.abort_all(link, _WHY_ABORTED, _rollouts_open_in(path))
                    # The backup has brought back the projects as they were then.
                    await projects.announce(
                        link, config.projects_for_members(), list(config.agents)
                    )
                    await settling.settle_all(link)
                    await settling.drop_strays(link, "restore", list(config.agents))
                    await fan_out(
                        lambda agent: mailboxes.shape(link, agent), config.agents, at_once=8
                    )
        except SwarmError as error:
            # The next run finds the files in place, and would have nothing to warn of.
            also = "".join(f" (also: {warning})" for warning in warnings)
            raise SwarmError(
                f"the restore is not finished: {error}. Then restore again, with --yes{also}"
            ) from None
    return Backup(path, start.created, start.keys, agents, written, warnings)


def _check_present(swarm: SwarmDir, *, overwrite: bool, keep_members: bool) -> None:
    if keep_members and not swarm.config.exists():
        raise SwarmError(f"there is no {swarm.config} to keep", "leave --keep-members out")
    try:
        count = len(load_config(swarm.config).agents)
        why = f"this swarm has {count} agent(s)" if count else None
    except SwarmError as error:
        if keep_members:
            raise
        why = str(error)
    if why and not overwrite:
        raise SwarmInUse(why)


def _read_through(path: Path) -> tuple[Start, dict[str, str]]:
    start, *saved = (one for one in records(path) if isinstance(one, Start | File))
    assert isinstance(start, Start)
    texts = {file.path: file.text for file in saved if isinstance(file, File)}
    if "swarm.toml" not in texts:
        raise SwarmError(f"{path} holds no swarm.toml", "give a file that `backup` wrote")
    return start, texts


def _rollouts_open_in(path: Path) -> ById:
    """Their canaries' keys in the backup have the settings that were only being tried."""
    subject, found = key_subject(swarm_rollouts.BUCKET, swarm_rollouts.OPEN), ById()
    for one in records(path):
        if isinstance(one, Message) and one.subject == subject:
            found = decode(one.data, swarm_rollouts.OpenRollouts).rollouts
    return found


async def _is_running(access: Access) -> bool:
    if access.given_url:
        return True
    with suppress(BrokerAway):
        urls = map(urlsplit, access.url().split(","))
        return any([await greets(Address(url.hostname or "", url.port or 0)) for url in urls])
    return False


@asynccontextmanager
async def _broker(
    access: Access, config: SwarmConfig, binary: Path | None
) -> AsyncIterator[Access]:
    """Given a `binary`, one of its own on a port that no agent knows. So no agent can start before
    its budget and its pause are back."""
    if binary is None:
        yield access
        return
    if config.broker.replicas > 1:
        raise BrokerAway("the cluster is not running", "start it on the output of `broker-config`")
    swarm = access.swarm
    private = structs.replace(config.broker, host="127.0.0.1", port=0, tls=False)
    (node,) = nodes_of(swarm, private)
    with (
        locked(swarm.up_lock, "a broker is just starting", "try again"),
        tempfile.TemporaryDirectory() as folder,
    ):
        written = files.write(
            swarm, structs.replace(config, broker=private), replace(node, folder=Path(folder))
        )
        async with running_server(binary, written, node.listen, len(config.agents)):
            yield replace(access, given_url=node.listen.url("nats"), ca=None)
