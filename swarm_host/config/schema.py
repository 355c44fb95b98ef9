"""What `swarm.toml` may say. Each key's docstring is its entry in the manual."""

from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, Literal

import msgspec
from msgspec import Meta

from swarm_host.config.harness_kind import HarnessKind
from swarm_host.config.harnesses import DEFAULT, HARNESSES, SELECTABLE
from swarm_host.config.projects import MAX_PROJECTS, ProjectConfig
from swarm_host.config.receivers import MAX_RECEIVERS, ReceiverConfig
from swarm_host.config.run_keys import RunKeys
from swarm_host.config.servers import BrokerConfig, DashboardConfig
from swarm_host.config.table import Table, word
from swarm_wire.keys import check_public_key
from swarm_wire.names import check_name, parse_name
from swarm_wire.swarm_directory import Directory, Member
from swarm_wire.task_log import Project

VERSION = 1

PublicKey = Annotated[str, check_public_key]
Tag = Annotated[str, partial(parse_name, what="tag")]
ProjectName = Annotated[str, partial(check_name, what="project")]
ReceiverName = Annotated[str, partial(check_name, what="receiver")]

_NOT_FOR_EVERY_HARNESS = {key for kind in HARNESSES.values() for key in kind.keys}

if TYPE_CHECKING:
    _WithHarnesses = RunKeys
else:
    _WithHarnesses = msgspec.defstruct(
        "_WithHarnesses",
        [
            ("harness", Annotated[Literal[SELECTABLE], word] | None, None),
            *((name, kind.table, kind.table()) for name, kind in HARNESSES.items() if kind.table),
        ],
        bases=(RunKeys,),
        frozen=True,
    )


class RunConfig(_WithHarnesses, frozen=True):
    """How an agent runs. Under `up`, a change to any of this restarts it."""

    @property
    def kind(self) -> HarnessKind:
        if self.harness:
            return HARNESSES[self.harness]
        return next((kind for kind in HARNESSES.values() if kind.is_implied_by(self)), DEFAULT)

    def given(self) -> dict[str, Any]:
        given = super().given()
        if self.silence_seconds == self.kind.default_silence_seconds:
            del given["silence_seconds"]
        return given

    def ignored_keys(self, kind: HarnessKind | None = None) -> list[str]:
        """Those that it was given, and that mean nothing to a harness: by default, its own."""
        kind = kind or self.kind
        of_others = _NOT_FOR_EVERY_HARNESS - set(kind.keys)
        return [key for key in self.given() if key in of_others] + kind.unused_keys(self)

    def __post_init__(self) -> None:
        kind = self.kind
        if not self.silence_seconds:
            msgspec.structs.force_setattr(self, "silence_seconds", kind.default_silence_seconds)
        kind.check(self)
        foreign = self.given().keys() - kind.keys
        for other in HARNESSES.values():
            if other is not kind and foreign.intersection(other.exclusive_keys):
                raise ValueError(other.if_misplaced)


class AgentConfig(RunConfig, frozen=True):
    description: Annotated[str, Meta(max_length=200)] | None = None
    """What its peers are told of it."""
    tags: Annotated[list[Tag], Meta(max_length=32)] = []
    """Lets `@tag` name it."""
    peers: list[Annotated[str, parse_name]] | None = None
    """Whom it talks to; by default, everyone. A link needs the consent of both ends."""
    external: bool = False
    """If true, `up` does not run it."""
    public_key: PublicKey | None = None
    """A NATS user key whose secret half is elsewhere. It implies `external`."""

    def run_keys(self) -> dict[str, Any]:
        """What it was given of `RunConfig`."""
        return {key: one for key, one in self.given().items() if key in RunConfig.__struct_fields__}

    @property
    def local(self) -> bool:
        """Whether `up` runs it. It cannot run one whose secret key is elsewhere."""
        return not self.external and self.public_key is None

    def __post_init__(self) -> None:
        super().__post_init__()
        if "all" in self.tags:
            raise ValueError("the tag 'all' is reserved, since @all means every agent")


class ObserverConfig(Table, frozen=True):
    public_key: PublicKey | None = None
    """A NATS user key whose secret half is elsewhere. Without it, a key is made here."""


class ControllerConfig(Table, frozen=True):
    public_key: PublicKey | None = None
    """The public half of the controller's key."""
    system_public_key: PublicKey | None = None
    """The public half of the key with which it has the broker reload its config."""


class SwarmConfig(Table, frozen=True):
    version: Literal[1] = 1
    broker: BrokerConfig = BrokerConfig()
    controller: ControllerConfig = ControllerConfig()
    dashboard: DashboardConfig = DashboardConfig()
    agents: dict[Annotated[str, check_name], AgentConfig] = {}
    observers: dict[Annotated[str, partial(check_name, what="observer")], ObserverConfig] = {}
    projects: Annotated[dict[ProjectName, ProjectConfig], Meta(max_length=MAX_PROJECTS)] = {}
    notify: Annotated[dict[ReceiverName, ReceiverConfig], Meta(max_length=MAX_RECEIVERS)] = {}

    def projects_for_members(self) -> dict[str, Project]:
        tags = {name: agent.tags for name, agent in self.agents.items()}
        return {name: project.for_members(tags) for name, project in self.projects.items()}

    def directory(self) -> Directory:
        projects = self.projects_for_members()
        return Directory(
            {
                name: Member(
                    agent.description,
                    tuple(agent.tags),
                    None if agent.peers is None else tuple(agent.peers),
                    tuple(one for one, project in projects.items() if project.has(name)),
                )
                for name, agent in sorted(self.agents.items())
            },
            relaxed_sync=self.broker.sync_interval != "always",
        )
