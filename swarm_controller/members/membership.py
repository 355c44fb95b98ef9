"""Who is in the swarm: `swarm.toml`, the keys, and making the broker match them."""

import os
from collections.abc import AsyncIterator, Iterable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from swarm_controller.broker import files
from swarm_controller.broker.keyring import make_key, public_keys
from swarm_controller.broker.nodes import Node, local_url, named, settled_nodes
from swarm_controller.broker.system import ConfigDiffers
from swarm_controller.members import applying, auditing, projects, rotation, tokens
from swarm_controller.members.backups import restoring, saving
from swarm_controller.members.backups.saving import Backup
from swarm_controller.members.config_edit import (
    NEW_FILE,
    save,
    with_member,
    with_public_key,
    without_member,
)
from swarm_controller.members.projects import NewProject
from swarm_controller.members.tokens import Token
from swarm_controller.store import audit_outbox, jetstream, mailboxes, provisioning, selection
from swarm_controller.store.access import Access
from swarm_controller.store.provisioning import Applied
from swarm_host.config.layers import over
from swarm_host.config.loading import Written, config_text, parse_with_tables
from swarm_host.config.projects import ProjectConfig, is_url
from swarm_host.config.schema import AgentConfig, ObserverConfig, SwarmConfig
from swarm_host.config.table import validate
from swarm_host.files import write_text
from swarm_host.layout import expand_home
from swarm_host.locks import Locked, locked
from swarm_wire import agent_mail
from swarm_wire.client.dialer import Authority
from swarm_wire.errors import BrokerAway, InvalidInput, SwarmError
from swarm_wire.keys import check_public_key
from swarm_wire.names import parse_name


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
        super().__init__(f"{agent} has {count} unread message(s)", "add --yes to drop them")
        self.count = count


class Membership:
    """Arguments default as the command's flags do. Each change takes a lock, so none is lost."""

    def __init__(
        self,
        swarm_dir: str | os.PathLike[str] | None = None,
        *,
        url: str | None = None,
        key_file: str | os.PathLike[str] | None = None,
        ca: Authority | None = None,
    ) -> None:
        self._access = Access.find(swarm_dir, url, key_file, ca)
        self._swarm = self._access.swarm
        self._parsed = "", SwarmConfig(), Written({}, {})

    async def apply(self) -> Applied:
        """Makes the broker match `swarm.toml`. It drops no mail and no setting."""
        if not self._swarm.config.exists():
            raise SwarmError(f"there is no {self._swarm.config}", "run `up` or `add-agent` first")
        async with self._lock():
            return await self._apply(self._text(), "apply")

    async def broker_config(self, *, port: int | None = None, node: str | None = None) -> str:
        """A whole config for a nats-server that you run yourself. It holds no secret."""
        async with self._planning(port) as (config, nodes):
            return files.whole(self._swarm, config, named(nodes, node))

    async def write_broker_config(self, *, port: int | None = None) -> list[Path]:
        """Writes a folder of files for each server, and returns the config in each."""
        async with self._planning(port) as (config, nodes):
            return [files.write(self._swarm, config, node) for node in nodes]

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
        name = parse_name(name)
        given = settings | {
            "external": external or public_key is not None,
            "peers": None if peers is None else list(peers),
            "tags": list(tags),
            "public_key": public_key,
        }
        given = {key: one for key, one in given.items() if one is not None}
        self._parse(self._text())
        defaults = self._parsed[2].defaults
        agent = validate(AgentConfig, over(defaults, given))
        if agent.local and agent.workdir and self._swarm.resolve(agent.workdir).is_file():
            raise InvalidInput(f"workdir: {agent.workdir} is a file", "give a folder")
        fields = {key: one for key, one in agent.given().items() if key not in defaults}
        # Even a key's plain default is a choice, if `[defaults]` has another.
        fields |= {
            key: given[key] for key in defaults if key in given and (given[key] or key in settings)
        }
        return await self._add("agents", name, fields, self._swarm.agent_key(name))

    async def add_observer(self, name: str, *, public_key: str | None = None) -> Enrolment:
        name = parse_name(name, "observer")
        fields = validate(ObserverConfig, {"public_key": public_key}).given()
        return await self._add("observers", name, fields, self._swarm.observer_key(name))

    async def remove_agent(self, name: str, *, drop_mail: bool = False) -> Applied:
        """Revokes its key, and drops its settings and its mailbox. Its own files stay.

        With unread mail and no `drop_mail`, it raises `UnreadMail` and changes nothing.
        """
        name = parse_name(name)
        async with self._lock(), self._access.connect() as link:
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
                    return await self._apply(self._text(), "remove-agent")
            return applied

    async def remove_observer(self, name: str) -> Applied:
        name = parse_name(name, "observer")
        async with self._lock(), self._access.connect():
            text = self._text()
            selection.known(name, self._parse(text).observers, "observer")
            return await self._remove(text, "observers", name, self._swarm.observer_key(name))

    async def add_project(
        self, name: str, repo: str | os.PathLike[str], **settings: Any
    ) -> NewProject:
        """`settings` are any other keys of its table. A relative path starts from here."""
        name, repo = parse_name(name, "project"), os.fspath(repo).strip()
        given = {key: one for key, one in settings.items() if one is not None}
        for key in given.keys() & {"workers", "reviewers", "leads"}:
            given[key] = selection.parse(given[key]) if given[key] else []
        where = repo if is_url(repo) or not repo else str(expand_home(repo).resolve())
        project = validate(ProjectConfig, {"repo": where, **given})
        async with self._lock():
            if name in (config := self._parse(text := self._text())).projects:
                raise SwarmError(f"{name} is already in {self._swarm.config}", "edit it there")
            if terms := [term for term in project.members if term != selection.EVERYONE]:
                selection.select(terms, config.directory())
            base = await projects.first_look(self._swarm, name, project)
            text = with_member(text, "projects", name, project.given() | {"base": base})
            self._save(text, "add-project")
            config, applied, not_applied = self._parse(text), None, None
            try:
                applied = await self._apply(text, "add-project")
                await projects.publish_history(self._access, name, config.projects[name])
            except (BrokerAway, ConfigDiffers) as error:
                not_applied = str(error)
        members = config.projects_for_members()[name]
        workers, reviewers = sorted(members.workers), sorted(members.reviewers)
        return NewProject(
            name, where, base, project.branch, workers, reviewers, applied, not_applied
        )

    async def remove_project(self, name: str) -> Applied:
        """Its tasks must have landed or been cancelled. Its repository stays as it is."""
        name = parse_name(name, "project")
        async with self._lock(), self._access.connect() as link:
            selection.known(name, self._parse(text := self._text()).projects, "project")
            await projects.check_nothing_is_open(link, name)
            self._save(text := without_member(text, "projects", name), "remove-project")
            applied = await self._apply(text, "remove-project")
            await projects.erase(link, self._swarm, name)
            return applied

    async def rotate_key(
        self, name: str, *, observer: bool = False, public_key: str | None = None
    ) -> Enrolment:
        """Revokes a member's key and gives it another. All else of it stays."""
        what, group = ("observer", "observers") if observer else ("agent", "agents")
        name, public_key = parse_name(name, what), public_key and check_public_key(public_key)
        key = self._swarm.observer_key(name) if observer else self._swarm.agent_key(name)
        async with self._lock(), self._access.connect():
            text = self._text()
            members = getattr(self._parse(text), group)
            member = members[selection.known(name, members, what)]
            if public_key:
                if public_key == getattr(public_keys(self._swarm, self._parse(text)), group)[name]:
                    raise SwarmError(
                        f"{name} has that key already", "`keygen --rotate` makes another"
                    )
                if getattr(member, "local", False):
                    raise SwarmError(f"`up` runs {name}, and so needs its secret", "give no key")
                self._save(text := with_public_key(text, group, name, public_key), "rotate-key")
                key.unlink(missing_ok=True)
            elif member.public_key:
                raise SwarmError(
                    f"the secret key of {name} is elsewhere",
                    f"run `hive-agent keygen {name} --rotate` there, and give "
                    "its result with --public-key",
                )
            else:
                make_key(key)
            old_key = f"{name} has a new key, but the old one"
            applied = await self._revoke(text, "rotate-key", old_key, "apply")
            return Enrolment(name, None if public_key else key, applied, None)

    async def add_token(self, name: str, scope: str, agents: selection.Agents | None = None) -> str:
        """For HTTP, with the scope `view`, `read`, `send` or `tasks`. Returns its secret."""
        terms = None if agents is None else selection.parse(agents)
        token = Token(parse_name(name, "token"), tokens.parse_scope(scope), terms)
        async with self._lock_and_report():
            if terms:
                selection.select(terms, self._parse(self._text()).directory())
            return tokens.add(self._swarm, token)

    async def remove_token(self, name: str) -> None:
        """It is refused from the next request on, and its streams end."""
        async with self._lock_and_report():
            tokens.remove(self._swarm, parse_name(name, "token"))

    async def tokens(self) -> list[Token]:
        return list(tokens.load(self._swarm).values())

    async def rotate_controller_keys(self) -> list[str]:
        """Its own key and the system key. Returns any warnings."""
        async with self._lock_and_report(), self._access.connect():
            return await rotation.rotate_controller(self._access, self._parse(self._text()))

    async def rotate_certificates(self) -> list[str]:
        """Gives each server a new TLS key and certificate. Returns any warnings."""
        async with self._lock_and_report():
            return await rotation.rotate_certificates(self._access, self._parse(self._text()))

    async def backup(self, file: str | os.PathLike[str], *, keys: bool = False) -> Backup:
        """Everything but the headers, the journals and, unless asked, the secret keys."""
        return await saving.back_up(self._access, expand_home(file).absolute(), keys=keys)

    async def restore(
        self,
        file: str | os.PathLike[str],
        *,
        overwrite: bool = False,
        keep_members: bool = False,
        nats_server: str | None = None,
    ) -> Backup:
        """If the swarm has agents and there is no `overwrite`, it raises `SwarmInUse`. If no
        broker is running, it runs one for as long as it takes."""
        how = {"overwrite": overwrite, "keep_members": keep_members}
        path = expand_home(file).absolute()
        return await restoring.restore(self._access, path, **how, nats_server=nats_server)

    async def _add(self, group: str, name: str, fields: dict[str, Any], key: Path) -> Enrolment:
        async with self._lock():
            text = self._text()
            if name in getattr(self._parse(text), group):
                raise SwarmError(f"{name} is already in {self._swarm.config}", "edit it there")
            is_all_that_is_new = group == "agents" and text == config_text(
                self._swarm.applied_config
            )
            text = with_member(text, group, name, fields)
            self._parse(text)
            if self._access.given_url:
                async with self._access.connect():
                    pass  # A broker that was named must be there before anything is saved.
            key_file = None if "public_key" in fields else key
            if key_file:
                key_file.unlink(missing_ok=True)  # A namesake's revoked key must stay revoked.
            self._save(text, action := f"add-{group.removesuffix('s')}")
            try:
                applied = await self._apply(text, action, name if is_all_that_is_new else None)
                return Enrolment(name, key_file, applied, None)
            except (BrokerAway, ConfigDiffers) as error:
                return Enrolment(name, key_file, None, str(error))

    async def _remove(self, text: str, group: str, name: str, key: Path) -> Applied:
        action = f"remove-{group.removesuffix('s')}"
        if name in getattr(self._parse(text), group):
            self._save(text := without_member(text, group, name), action)
        key.unlink(missing_ok=True)
        again = f"remove-agent {name}" if group == "agents" else "apply"
        return await self._revoke(text, action, f"{name} is out of swarm.toml, but its key", again)

    async def _revoke(self, text: str, action: str, whose_key: str, again: str) -> Applied:
        try:
            return await self._apply(text, action)
        except ConfigDiffers:
            raise ConfigDiffers(
                f"{whose_key} still works",
                f"install the output of `swarm-controller broker-config`, then run `{again}`",
            ) from None

    async def _apply(self, text: str, action: str, newcomer: str | None = None) -> Applied:
        return await applying.apply(self._access, text, self._parse(text), action, newcomer)

    def _save(self, text: str, action: str) -> None:
        keys = public_keys(self._swarm, config := self._parse(text))  # Or it refuses.
        auditing.record_changes(self._swarm, config, keys, action)
        save(self._swarm.config, text)

    @asynccontextmanager
    async def _lock_and_report(self) -> AsyncIterator[None]:
        """For a change with no `apply`. If the broker is away, its record waits for the next."""
        async with self._lock():
            yield
        with suppress(SwarmError):
            async with self._access.connect() as link:
                await audit_outbox.send(self._swarm, link)

    def _text(self) -> str:
        return config_text(self._swarm.config)

    def _parse(self, text: str) -> SwarmConfig:
        if text != self._parsed[0]:
            self._parsed = text, *parse_with_tables(text, self._swarm.config)
        return self._parsed[1]

    def _lock(self) -> AbstractAsyncContextManager[None]:
        return applying.membership_lock(self._access)

    @asynccontextmanager
    async def _planning(self, port: int | None) -> AsyncIterator[tuple[SwarmConfig, list[Node]]]:
        """Records the broker's address for the other commands."""
        async with self._lock():
            config = self._parse(text := self._text())
            nodes = settled_nodes(self._swarm, config.broker, port)
            yield config, nodes
            if not text:
                save(self._swarm.config, NEW_FILE)
            with suppress(Locked), locked(self._swarm.up_lock, "`up` has a broker of its own"):
                write_text(self._swarm.url_file, local_url(nodes, config.broker))
