"""Who is in the swarm: `swarm.toml`, the keys, and making the broker match them."""

import os
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from swarm_controller import jetstream, mailboxes, provisioning, selection
from swarm_controller.broker import config as broker_config
from swarm_controller.broker.system import ConfigDiffers, reload_accounts
from swarm_controller.config_edit import NEW_FILE, save, with_member, without_member
from swarm_controller.connection import Access
from swarm_controller.keyring import PublicKeys, public_keys
from swarm_controller.provisioning import Applied
from swarm_host.config import config_text, parse_config, validate
from swarm_host.config_schema import AgentConfig, ObserverConfig, SwarmConfig
from swarm_host.files import write_text
from swarm_host.locks import Locked, locked, locked_within
from swarm_wire import agent_mail
from swarm_wire.errors import BrokerAway, InvalidInput, SwarmError
from swarm_wire.names import typed_name

_LOCK_SECONDS = 120


@dataclass(frozen=True)
class Enrolment:
    name: str
    key_file: Path | None
    """None if it was enrolled by its public key."""
    applied: Applied | None
    not_applied: str | None
    """Why the broker does not know of it yet. The next `up` or `apply` tells it."""


class UnreadMail(SwarmError):
    def __init__(self, agent: str, count: int) -> None:
        super().__init__(f"{agent} has {count} unread message(s); add --yes to drop them")
        self.count = count


class Membership:
    """Arguments default as the command's flags do. Processes take turns, so no change is lost."""

    def __init__(
        self,
        swarm_dir: str | os.PathLike[str] | None = None,
        *,
        url: str | None = None,
        key_file: str | os.PathLike[str] | None = None,
    ) -> None:
        self._access = Access.find(swarm_dir, url, key_file)
        self._swarm = self._access.swarm

    async def apply(self) -> Applied:
        """Makes the broker match `swarm.toml`. It drops no mail and no setting."""
        if not self._swarm.config.exists():
            raise SwarmError(f"there is no {self._swarm.config}; run `up` or `add-agent` first")
        async with self._turn():
            return await self._apply(self._text())

    async def broker_config(self, *, port: int | None = None) -> str:
        """A whole config for a nats-server that you run yourself. It holds no secret."""
        async with self._turn():
            text = self._text()
            config = self._parse(text)
            if (config.broker.port if port is None else port) == 0:
                with suppress(BrokerAway):  # Once chosen it stays, since a broker may be on it.
                    port = urlsplit(self._swarm.url()).port
            address = broker_config.choose_address(config.broker, port)
            accounts = broker_config.accounts(config.directory(), self._keys(config))
            if not text:
                save(self._swarm.config, NEW_FILE)
            with suppress(Locked), locked(self._swarm.up_lock, "`up` has a broker of its own"):
                write_text(self._swarm.url_file, address.url("nats"))
            return broker_config.server(self._swarm, config.broker, address) + accounts.text

    async def add_agent(
        self,
        name: str,
        *,
        external: bool = False,
        peers: Iterable[str] | None = None,
        tags: Iterable[str] = (),
        public_key: str | None = None,
        **settings: Any,
    ) -> Enrolment:
        """`settings` are any other keys of an agent's table in `swarm.toml`."""
        name = typed_name(name)
        given = settings | {
            "external": external or public_key is not None,
            "peers": None if peers is None else list(peers),
            "tags": list(tags),
            "public_key": public_key,
        }
        agent = validate(AgentConfig, given)
        if agent.local and agent.workdir and self._swarm.resolve(agent.workdir).is_file():
            raise InvalidInput(f"workdir: {agent.workdir} is a file; give a folder")
        fields = agent.model_dump(mode="json", exclude_defaults=True)
        return await self._add("agents", name, fields, self._swarm.agent_key(name))

    async def add_observer(self, name: str, *, public_key: str | None = None) -> Enrolment:
        name = typed_name(name, "observer")
        fields = validate(ObserverConfig, {"public_key": public_key}).model_dump(exclude_none=True)
        return await self._add("observers", name, fields, self._swarm.observer_key(name))

    async def remove_agent(self, name: str, *, drop_mail: bool = False) -> Applied:
        """Revokes its key, and drops its settings and its mailbox. Its own files stay.

        With unread mail and no `drop_mail`, it raises `UnreadMail` and changes nothing.
        """
        name = typed_name(name)
        async with self._turn(), self._access.connect() as link:
            text = self._text()
            agents = self._parse(text).agents
            if not await jetstream.stream_info(link, agent_mail.stream(name)):
                selection.known(name, agents)
            if not drop_mail and (unread := await mailboxes.pending(link, name)):
                raise UnreadMail(name, unread)
            applied = await self._remove(text, "agents", name, self._swarm.agent_key(name))
            # Mail that came in after the count is not ours to drop.
            if drop_mail or name not in applied.kept_mail:
                await provisioning.erase(link, name)
                if name in applied.kept_mail:
                    return await provisioning.provision(link, self._parse(self._text()).directory())
            return applied

    async def remove_observer(self, name: str) -> Applied:
        name = typed_name(name, "observer")
        async with self._turn(), self._access.connect():
            text = self._text()
            selection.known(name, self._parse(text).observers, "observer")
            return await self._remove(text, "observers", name, self._swarm.observer_key(name))

    async def _add(self, group: str, name: str, fields: dict[str, Any], key: Path) -> Enrolment:
        async with self._turn():
            text = self._text()
            if name in getattr(self._parse(text), group):
                raise SwarmError(f"{name} is already in {self._swarm.config}; edit it there")
            text = with_member(text, group, name, fields)
            config = self._parse(text)
            if self._access.given_url:
                async with self._access.connect():
                    pass  # A broker that was named must be there before anything is saved.
            key_file = None if "public_key" in fields else key
            if key_file:
                key_file.unlink(missing_ok=True)  # A namesake's revoked key must stay revoked.
            self._keys(config)
            save(self._swarm.config, text)
            try:
                return Enrolment(name, key_file, await self._apply(text), None)
            except (BrokerAway, ConfigDiffers) as error:
                return Enrolment(name, key_file, None, str(error))

    async def _remove(self, text: str, group: str, name: str, key: Path) -> Applied:
        if name in getattr(self._parse(text), group):
            text = without_member(text, group, name)
            self._keys(self._parse(text))
            save(self._swarm.config, text)
        key.unlink(missing_ok=True)
        try:
            return await self._apply(text)
        except ConfigDiffers:
            again = f"remove-agent {name}" if group == "agents" else "apply"
            raise ConfigDiffers(
                f"{name} is out of swarm.toml, but its key still works; install the output of "
                f"`swarm-controller broker-config`, then run `{again}`"
            ) from None

    async def _apply(self, text: str) -> Applied:
        config = self._parse(text)
        directory, earlier = config.directory(), config_text(self._swarm.applied_config)
        async with self._access.connect() as link:
            accounts = broker_config.accounts(directory, self._keys(config))
            write_text(self._swarm.broker_accounts, accounts.text)
            async with self._access.connect(self._swarm.system_key) as system:
                await reload_accounts(system, accounts.marker)
            applied = await provisioning.provision(link, directory)
        if earlier and self._parse(earlier).broker != config.broker:
            applied.warnings.append(
                "[broker] has changed, and takes effect when the broker restarts"
            )
        write_text(self._swarm.applied_config, text)
        return applied

    def _keys(self, config: SwarmConfig) -> PublicKeys:
        return public_keys(self._swarm, config)

    def _text(self) -> str:
        return config_text(self._swarm.config)

    def _parse(self, text: str) -> SwarmConfig:
        return parse_config(text, self._swarm.config)

    @asynccontextmanager
    async def _turn(self) -> AsyncIterator[None]:
        if self._access.key_file != self._swarm.controller_key and not self._swarm.keys.exists():
            raise SwarmError(
                f"members are changed where swarm.toml and the keys are, which is not "
                f"{self._swarm.root}; run this there, or give --dir"
            )
        complaint = "another command is still changing the membership; try again"
        async with locked_within(_LOCK_SECONDS, self._swarm.membership_lock, complaint):
            yield
