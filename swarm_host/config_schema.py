"""What `swarm.toml` may say. docs/configuration.md describes each key."""

import re
import shlex
from functools import partial
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    model_validator,
)

from swarm_host.listener_schema import BrokerConfig, DashboardConfig
from swarm_host.schema_parts import PathText, Table, matching, word
from swarm_wire.agent_inference import Effort, typed_effort, typed_model
from swarm_wire.keys import check_public_key
from swarm_wire.names import check_name, typed_name
from swarm_wire.swarm_directory import Directory, Member

VERSION = 1
DEFAULT_TOOLS = ["Read", "Edit", "Write", "Glob", "Grep"]
OWN_MCP_SERVER = "swarm"

_OWN_SWARM_TOOLS = re.compile(
    "Agent|Task|Workflow|SendMessage|ListAgents|Monitor|ScheduleWakeup|Cron.*", re.IGNORECASE
)


def _no_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("a NUL character cannot be passed to a program")
    return text


def _tool(entry: str) -> str:
    name = entry.partition("(")[0]
    if _OWN_SWARM_TOOLS.fullmatch(name) or name == "default":
        raise ValueError(f"{name} would go around the swarm's guards; take it out")
    return entry


def _mcp_name(name: str) -> str:
    if name == OWN_MCP_SERVER:
        raise ValueError(f"the name {name!r} is taken by the swarm's own tools")
    return name


def _words(value: Any) -> Any:
    return shlex.split(value) if isinstance(value, str) else value


Text = Annotated[str, AfterValidator(_no_nul)]
Model = Annotated[str, AfterValidator(typed_model)]
Dollars = Annotated[float, Field(ge=0, le=1e6)]
PublicKey = Annotated[str, AfterValidator(check_public_key)]
Variable = Annotated[str, matching(r"[A-Za-z_][A-Za-z0-9_]*", "a variable's name")]
Tool = Annotated[
    str,
    matching(r"[A-Za-z][\w-]*(\(.+\))?", "a tool, like Bash, or a rule, like Bash(git *)"),
    AfterValidator(_tool),
]
McpName = Annotated[str, matching(r"[\w-]{1,64}", "a server's name"), AfterValidator(_mcp_name)]


class McpServer(Table):
    command: Text | None = None
    args: list[Text] = []
    env: dict[Variable, Text] = {}
    url: Text | None = None
    headers: dict[str, Text] = {}

    @model_validator(mode="after")
    def _one_transport(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("give either command or url")
        return self


class Price(Table):
    """US dollars for a million tokens."""

    input: Dollars
    output: Dollars
    cache_read: Dollars | None = None
    cache_write: Dollars | None = None


class ApiConfig(Table):
    models: dict[Model, Annotated[str, matching(r"[^\x00-\x1f]{1,256}", "a model's id")]] = {}
    prices: dict[str, Price] = {}
    max_tokens: Annotated[int, Field(ge=1, le=1_000_000)] = 16_000
    max_iterations: Annotated[int, Field(ge=1, le=10_000)] = 50
    history_bytes: Annotated[int, Field(ge=1000, le=16 * 2**20)] = 400_000
    idle_seconds: Annotated[float, Field(ge=0.1, le=366 * 24 * 3600)] | None = None
    observe: Annotated[str, Field(max_length=30_000), AfterValidator(_no_nul)] = ""
    exec: bool = False
    exec_prefix: Annotated[list[Text], BeforeValidator(_words)] = []
    exec_seconds: Annotated[float, Field(gt=0, le=24 * 3600)] = 60
    exec_output_bytes: Annotated[int, Field(ge=100, le=2**20)] = 16_384


class RunConfig(Table):
    """How an agent runs. Under `up`, a change to any of this restarts it."""

    harness: Annotated[Literal["claude", "command", "api"] | None, BeforeValidator(word)] = None
    command: list[Text] = []
    reply: bool = False
    model: Model | None = None
    effort: Annotated[Effort, BeforeValidator(lambda value: typed_effort(str(value)))] | None = None
    subagent_models: Annotated[list[Model], Field(max_length=64)] | None = None
    grace_seconds: Annotated[float, Field(ge=0, le=3600)] = 15
    silence_seconds: Annotated[float, Field(ge=1, le=24 * 3600)] = 300
    workdir: PathText | None = None
    harness_dir: PathText | None = None
    prompt: Annotated[str, Field(max_length=30_000), AfterValidator(_no_nul)] = ""
    tools: list[Tool] = DEFAULT_TOOLS
    ask_permission: bool = True
    add_dirs: list[PathText] = []
    mcp_servers: dict[McpName, McpServer] = {}
    setting_sources: list[Literal["user", "project", "local"]] = []
    claude_path: PathText | None = None
    env: dict[Variable, Text] = {}
    pass_env: list[Variable] = []
    api: ApiConfig = ApiConfig()

    @property
    def chosen_harness(self) -> str:
        return self.harness or ("command" if self.command else "claude")

    @model_validator(mode="after")
    def _fits_its_harness(self) -> Self:
        if self.chosen_harness == "command" and not (self.command and self.command[0].strip()):
            raise ValueError("the command harness needs a command")
        if self.chosen_harness != "command" and (self.command or self.reply):
            raise ValueError("command and reply belong to the command harness")
        if self.chosen_harness != "api" and self.api != ApiConfig():
            raise ValueError('the table api belongs to the api harness; add harness = "api"')
        return self


class AgentConfig(RunConfig):
    description: Annotated[str, Field(max_length=200)] | None = None
    tags: Annotated[
        list[Annotated[str, AfterValidator(partial(typed_name, what="tag"))]], Field(max_length=32)
    ] = []
    peers: list[Annotated[str, AfterValidator(typed_name)]] | None = None
    external: bool = False
    public_key: PublicKey | None = None

    @property
    def local(self) -> bool:
        """Whether `up` runs it. It cannot run one whose secret key is elsewhere."""
        return not self.external and self.public_key is None

    @model_validator(mode="after")
    def _no_tag_all(self) -> Self:
        if "all" in self.tags:
            raise ValueError("the tag 'all' is reserved, since @all means every agent")
        return self


class ObserverConfig(Table):
    public_key: PublicKey | None = None


class ControllerConfig(Table):
    public_key: PublicKey | None = None
    system_public_key: PublicKey | None = None


class SwarmConfig(Table):
    version: Literal[1] = 1
    broker: BrokerConfig = BrokerConfig()
    controller: ControllerConfig = ControllerConfig()
    dashboard: DashboardConfig = DashboardConfig()
    agents: dict[Annotated[str, AfterValidator(check_name)], AgentConfig] = {}
    observers: dict[
        Annotated[str, AfterValidator(partial(check_name, what="observer"))], ObserverConfig
    ] = {}

    def directory(self) -> Directory:
        return Directory(
            {
                name: Member(
                    agent.description,
                    tuple(agent.tags),
                    None if agent.peers is None else tuple(agent.peers),
                )
                for name, agent in sorted(self.agents.items())
            }
        )
