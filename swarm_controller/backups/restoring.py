"""`restore`: first the swarm's files, then the broker's accounts and streams, then the messages."""

import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

from swarm_controller import applying, mailboxes
from swarm_controller.address import Address
from swarm_controller.backups import replaying
from swarm_controller.backups.archive import File, Message, Start, records
from swarm_controller.backups.saving import Backup
from swarm_controller.broker import files
from swarm_controller.broker.binary import find_nats_server
from swarm_controller.broker.nodes import nodes_of
from swarm_controller.broker.process import greets, running_server
from swarm_controller.broker.system import ConfigDiffers
from swarm_controller.config_edit import save, with_tables_of
from swarm_controller.connection import Access
from swarm_controller.keyring import key_files, public_keys
from swarm_host.config import config_text, parse_config
from swarm_host.config_schema import SwarmConfig
from swarm_host.files import write_text
from swarm_host.layout import SwarmDir
from swarm_host.locks import locked
from swarm_wire.client.fan_out import fan_out
from swarm_wire.errors import BrokerAway, SwarmError
from swarm_wire.names import listed

_OF_THIS_DEPLOYMENT = ("broker", "controller", "dashboard")


class SwarmInUse(SwarmError):
    def __init__(self, agents: int) -> None:
        super().__init__(
            f"this swarm has {agents} agent(s); add --yes to put the backup's members and "
            "settings in their place"
        )


async def restore(
    access: Access, path: Path, *, overwrite: bool, keep_members: bool, nats_server: str | None
) -> Backup:
    start, saved = _read_through(path)
    backed_up = parse_config(saved["swarm.toml"], Path(path, "swarm.toml"))
    swarm = access.swarm
    async with applying.turn(access):
        text = config_text(swarm.config)
        if (present := parse_config(text, swarm.config).agents) and not overwrite:
            raise SwarmInUse(len(present))
        if keep_members and not text:
            raise SwarmError(f"there is no {swarm.config} to keep; leave --keep-members out")
        is_running = await _is_running(access)
        if is_running:
            async with access.connect():
                pass  # A broker that will not have us must be found out before anything is changed.
        warnings = [] if keep_members else _put_files_back(swarm, text, saved)
        config = parse_config(text := config_text(swarm.config), swarm.config)
        try:
            async with _broker(access, config, is_running, nats_server) as broker:
                warnings += (await applying.apply(broker, text, config)).warnings
                async with broker.connect() as link:
                    messages = (one for one in records(path) if isinstance(one, Message))
                    written = await replaying.replay(link, messages, list(backed_up.agents))
                    await fan_out(lambda agent: mailboxes.shape(link, agent), config.agents, 8)
        except (BrokerAway, ConfigDiffers) as error:
            raise SwarmError(
                f"the restore is not finished: {str(error).partition('; ')[0]}; start the broker "
                "on the output of `broker-config`, and run this again with --yes"
            ) from None
    return Backup(path, start.created, start.keys, list(backed_up.agents), written, warnings)


def _read_through(path: Path) -> tuple[Start, dict[str, str]]:
    start, *saved = (one for one in records(path) if isinstance(one, Start | File))
    assert isinstance(start, Start)
    texts = {file.path: file.text for file in saved if isinstance(file, File)}
    if "swarm.toml" not in texts:
        raise SwarmError(f"{path} holds no swarm.toml; give a file that `backup` wrote")
    return start, texts


def _put_files_back(swarm: SwarmDir, present: str, saved: dict[str, str]) -> list[str]:
    """No key is replaced: it may have been rotated because the backup's had leaked."""
    text, warnings = saved["swarm.toml"], []
    if present:
        text = with_tables_of(present, text, _OF_THIS_DEPLOYMENT)
    config = parse_config(text, swarm.config)
    if present and present != text and parse_config(present, swarm.config).agents:
        write_text(swarm.config_before_restore, present)
        warnings.append(f"the swarm.toml that was here is now {swarm.config_before_restore}")
    if present != text:
        save(swarm.config, text)
    kept = []
    for name, secret in saved.items():
        if name.startswith("keys/") and not (swarm.root / name).exists():
            write_text(swarm.root / name, secret)
        elif name.startswith("keys/") and (swarm.root / name).read_text() != secret:
            kept.append(name)
    if kept:
        warnings.append(
            f"these differ from the backup's, and were left as they are: {listed(kept)}"
        )
    if new := [str(p.relative_to(swarm.root)) for p in key_files(swarm, config) if not p.exists()]:
        warnings.append(f"these keys are new; replace any copy that is elsewhere: {listed(new)}")
    if (config.broker.tls or config.broker.nodes) and not swarm.ca_certificate.exists():
        warnings.append("the CA will be a new one, so each hive needs its new certificate")
    public_keys(swarm, config)
    return warnings


async def _is_running(access: Access) -> bool:
    if access.given_url:
        return True
    with suppress(BrokerAway):
        urls = map(urlsplit, access.url().split(","))
        return any([await greets(Address(url.hostname or "", url.port or 0)) for url in urls])
    return False


@asynccontextmanager
async def _broker(
    access: Access, config: SwarmConfig, is_running: bool, nats_server: str | None
) -> AsyncIterator[Access]:
    """With none running, one of its own on a port that no agent knows. So no agent can start
    before its budget and its pause are back."""
    if is_running:
        yield access
        return
    if config.broker.replicas > 1:
        raise BrokerAway("the cluster is not running")
    swarm, binary = access.swarm, await find_nats_server(nats_server)
    private = config.broker.model_copy(update={"host": "127.0.0.1", "port": 0, "tls": False})
    (node,) = nodes_of(swarm, private)
    with (
        locked(swarm.up_lock, "a broker is just starting; try again"),
        tempfile.TemporaryDirectory() as folder,
    ):
        written = files.write(
            swarm, config.model_copy(update={"broker": private}), replace(node, folder=Path(folder))
        )
        async with running_server(binary, written, node.listen):
            yield replace(access, given_url=node.listen.url("nats"), ca=None)
