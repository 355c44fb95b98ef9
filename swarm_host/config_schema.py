"""What `swarm.toml` may say. docs/configuration.md describes each key."""

import re
import shlex
from functools import partial
from typing import Annotated, Any, Literal

import msgspec

from swarm_host.listener_schema import BrokerConfig, DashboardConfig
from swarm_host.tables import First, PathText, Table, at_most, between, matching, word
from swarm_wire.agent_inference import Effort, typed_effort, typed_model
from swarm_wire.keys import check_public_key
from swarm_wire.names import check_name, typed_name
from swarm_wire.swarm_directory import Directory, Member

VERSION = 1
DEFAULT_TOOLS = ["Read", "Edit", "Write", "Glob", "Grep"]
OWN_MCP_SERVER = "swarm"

_SILENCE_SECONDS = 300.0
_LONGEST_SILENCE_SECONDS = 24 * 3600.0
_ON_A_HIVE = ("claude", "api", "command")
_USED_ONLY_BY = {
    **dict.fromkeys(("tools", "ask_permission", "add_dirs", "mcp_servers"), ("claude",)),
    **dict.fromkeys(("setting_sources", "claude_path", "keep_warm_seconds"), ("claude",)),
    **dict.fromkeys(("model", "effort", "silence_seconds"), _ON_A_HIVE),
    **dict.fromkeys(("workdir", "env", "pass_env"), _ON_A_HIVE),
    "command": ("command",),
    "api": ("api",),
    "subagent_models": ("claude", "api"),
    "prompt": ("claude", "api", "mcp"),
}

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


Text = Annotated[str, _no_nul]
Model = Annotated[str, typed_model]
Dollars = Annotated[float, between(0, 10**6)]
PublicKey = Annotated[str, check_public_key]
Variable = Annotated[str, matching(r"[A-Za-z_][A-Za-z0-9_]*", "a variable's name")]
Variables = Annotated[
    str, matching(r"[A-Za-z_*][A-Za-z0-9_*]*", "a variable's name, or a pattern like AWS_*")
]
Tool = Annotated[
    str,
    matching(r"[A-Za-z][\w-]*(\(.+\))?", "a tool, like Bash, or a rule, like Bash(git *)"),
    _tool,
]
McpName = Annotated[str, matching(r"[\w-]{1,64}", "a server's name"), _mcp_name]


class McpServer(Table, frozen=True):
    command: Text | None = None
    args: list[Text] = []
    env: dict[Variable, Text] = {}
    url: Text | None = None
    headers: dict[str, Text] = {}

    def __post_init__(self) -> None:
        if bool(self.command) == bool(self.url):
            raise ValueError("give either command or url")


class Price(Table, frozen=True):
    """US dollars for a million tokens."""

    input: Dollars
    output: Dollars
    cache_read: Dollars | None = None
    cache_write: Dollars | None = None


class ApiConfig(Table, frozen=True):
    models: dict[Model, Annotated[str, matching(r"[^\x00-\x1f]{1,256}", "a model's id")]] = {}
    prices: dict[str, Price] = {}
    max_tokens: Annotated[int, between(1, 1_000_000)] = 32_000
    max_iterations: Annotated[int, between(1, 10_000)] = 50
    history_bytes: Annotated[int, between(1000, 16 * 2**20)] = 400_000
    idle_seconds: Annotated[float, between(0.1, 366 * 24 * 3600)] | None = None
    observe: Annotated[str, at_most(30_000), _no_nul] = ""
    exec: bool = False
    exec_prefix: Annotated[list[Text], First(_words)] = []
    exec_seconds: Annotated[float, between(0.001, 24 * 3600)] = 60
    exec_output_bytes: Annotated[int, between(100, 2**20)] = 16_384


class RunConfig(Table, frozen=True):
    """How an agent runs. Under `up`, a change to any of this restarts it."""

    harness: Annotated[Literal["claude", "command", "api"], First(word)] | None = None
    command: list[Text] = []
    reply: bool = False
    model: Model | None = None
    effort: Annotated[Effort, First(lambda value: typed_effort(str(value)))] | None = None
    subagent_models: Annotated[list[Model], at_most(64)] | None = None
    grace_seconds: Annotated[float, between(0, 3600)] = 15
    silence_seconds: Annotated[float, between(1, _LONGEST_SILENCE_SECONDS)] = 0
    """If it is not given, `__post_init__` puts in the default of the harness."""
    keep_warm_seconds: Annotated[float, between(0, 366 * 24 * 3600)] = 600
    workdir: PathText | None = None
    harness_dir: PathText | None = None
    prompt: Annotated[str, at_most(30_000), _no_nul] = ""
    tools: list[Tool] = msgspec.field(default_factory=DEFAULT_TOOLS.copy)
    ask_permission: bool = True
    add_dirs: list[PathText] = []
    mcp_servers: dict[McpName, McpServer] = {}
    setting_sources: list[Literal["user", "project", "local"]] = []
    claude_path: PathText | None = None
    env: dict[Variable, Text] = {}
    pass_env: list[Variables] = []
    api: ApiConfig = ApiConfig()

    @property
    def chosen_harness(self) -> str:
        return self.harness or ("command" if self.command else "claude")

    @property
    def _default_silence(self) -> float:
        """A model streams as it works, but many a program says nothing until it is done."""
        return _LONGEST_SILENCE_SECONDS if self.chosen_harness == "command" else _SILENCE_SECONDS

    def given(self) -> dict[str, Any]:
        given = super().given()
        if self.silence_seconds == self._default_silence:
            del given["silence_seconds"]
        return given

    def ignored_keys(self, harness: str | None = None) -> list[str]:
        """Those that it was given, and that mean nothing to `harness`: by default, its own."""
        harness, given = harness or self.chosen_harness, self.given()
        ignored = [key for key in given if harness not in _USED_ONLY_BY.get(key, (harness,))]
        if harness == "api" and not (self.api.exec or self.api.observe):
            ignored += [f"api.{key}" for key in self.api.given() if key.startswith("exec_")]
        return ignored

    def __post_init__(self) -> None:
        if not self.silence_seconds:
            msgspec.structs.force_setattr(self, "silence_seconds", self._default_silence)
        if self.chosen_harness == "command" and not (self.command and self.command[0].strip()):
            raise ValueError("the command harness needs a command")
        if self.chosen_harness != "command" and (self.command or self.reply):
            raise ValueError("command and reply belong to the command harness")
        if self.chosen_harness != "api" and self.api != ApiConfig():
            raise ValueError('the table api belongs to the api harness; add harness = "api"')


class AgentConfig(RunConfig, frozen=True):
    description: Annotated[str, at_most(200)] | None = None
    tags: Annotated[list[Annotated[str, partial(typed_name, what="tag")]], at_most(32)] = []
    peers: list[Annotated[str, typed_name]] | None = None
    external: bool = False
    public_key: PublicKey | None = None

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


class ControllerConfig(Table, frozen=True):
    public_key: PublicKey | None = None
    system_public_key: PublicKey | None = None


class SwarmConfig(Table, frozen=True):
    version: Literal[1] = 1
    broker: BrokerConfig = BrokerConfig()
    controller: ControllerConfig = ControllerConfig()
    dashboard: DashboardConfig = DashboardConfig()
    agents: dict[Annotated[str, check_name], AgentConfig] = {}
    observers: dict[Annotated[str, partial(check_name, what="observer")], ObserverConfig] = {}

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
