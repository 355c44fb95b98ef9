"""The keys of an agent's table that say how it runs. Each docstring is its entry in the manual."""

import re
from typing import Annotated, Literal

from msgspec import Meta

from swarm_host.config.table import PathText, Table, Text, matching, no_nul, word
from swarm_wire.agent_inference import Effort, parse_effort, parse_model
from swarm_wire.hosts import parse_rule

FILE_TOOLS = ["Read", "Edit", "Write", "Glob", "Grep"]
OWN_MCP_SERVER = "swarm"
LONGEST_SILENCE_SECONDS = 24 * 3600

_OWN_SWARM_TOOLS = re.compile(
    "Agent|Task|Workflow|SendMessage|ListAgents|Monitor|ScheduleWakeup|Cron.*", re.IGNORECASE
)


def _tool(entry: str) -> str:
    name = entry.partition("(")[0]
    if _OWN_SWARM_TOOLS.fullmatch(name) or name == "default":
        raise ValueError(f"{name} would go around the swarm's limits; take it out")
    return entry


def _mcp_name(name: str) -> str:
    if name == OWN_MCP_SERVER:
        raise ValueError(f"the name {name!r} is taken by the swarm's own tools")
    return name


Model = Annotated[str, parse_model]
Variable = Annotated[str, matching(r"[A-Za-z_][A-Za-z0-9_]*", "a variable's name")]
# A pattern that began with `*` would pass on secrets that nobody had thought of.
Variables = Annotated[
    str, matching(r"[A-Za-z_][A-Za-z0-9_*]*", "a variable's name, or a pattern like AWS_*")
]
_rule = matching(r"[A-Za-z][\w-]*(\(.+\))?", "a tool, like Bash, or a rule, like Bash(git *)")
Rule = Annotated[
    str, _rule, matching(r"([A-Z]|mcp__).*", "spelt as Claude Code's tools are, like Bash")
]
Tool = Annotated[str, _rule, _tool]
McpName = Annotated[str, matching(r"[\w-]{1,64}", "a server's name"), _mcp_name]


Dollars = Annotated[float, Meta(ge=0, le=10**6)]


class Price(Table, frozen=True):
    input: Dollars
    """US dollars for a million tokens, as are the others."""
    output: Dollars
    """Thinking counts as output."""
    cache_read: Dollars | None = None
    """By default a tenth of `input`."""
    cache_write: Dollars | None = None
    """By default 1.25 times `input`."""


class McpServer(Table, frozen=True):
    command: Text | None = None
    """The program that serves on its standard input and output."""
    args: list[Text] = []
    """Its arguments."""
    env: dict[Variable, Text] = {}
    """Variables to set for it."""
    url: Text | None = None
    """In place of `command`, where it serves HTTP."""
    headers: dict[str, Text] = {}
    """Sent with each request to `url`."""

    def __post_init__(self) -> None:
        if bool(self.command) == bool(self.url):
            raise ValueError("give either command or url")


class RunKeys(Table, frozen=True):
    """A harness's declaration says which of them it uses."""

    harness: Annotated[str, word] | None = None
    """Which harness runs it: by default `command` if there is a `command`, else `claude`."""
    command: list[Text] = []
    """A list of the program and its arguments. A relative path starts from the workdir. For
    `codex`, `gemini` and `opencode`, it takes the place of the usual one."""
    reply: bool = False
    """Whether to mail the command's answer to each agent whose mail the turn took."""
    model: Model | None = None
    """Its model, unless `set-model` has set one."""
    effort: Annotated[Effort, parse_effort] | None = None
    """Its effort, unless `set-effort` has set one."""
    subagent_models: Annotated[list[Model], Meta(max_length=64)] | None = None
    """What subagents may run on, unless `set-subagent-models` has set a list. By default, any."""
    grace_seconds: Annotated[float, Meta(ge=0, le=3600)] = 15
    """How long a turn may go on after SIGTERM."""
    silence_seconds: Annotated[float, Meta(ge=1, le=LONGEST_SILENCE_SECONDS)] = 0
    """How long the model or the command may say nothing before its turn is tried again, and how
    long an MCP call may take. By default 300, and for a command a day."""
    keep_warm_seconds: Annotated[float, Meta(ge=0, le=366 * 24 * 3600)] = 600
    """How long Claude Code or an ACP agent stays running after a turn."""
    workdir: PathText | None = None
    """Where it works; by default `work/NAME`. It is made at the first start. If one that you named
    vanishes later, the agent parks until it is back."""
    harness_dir: PathText | None = None
    """Holds its journal and its local setting files; by default `harness/NAME`."""
    prompt: Annotated[str, Meta(max_length=30_000), no_nul] = ""
    """Its role, added to the system prompt."""
    tools: list[Tool] | None = None
    """Tools by Claude Code's names, or rules such as `Bash(git *)`. By default `Read`, `Edit`,
    `Write`, `Glob` and `Grep`, and in a sandbox `Bash` too."""
    deny: list[Rule] = []
    """Permission rules that beat `tools` and any grant, such as `Bash(git push *)`."""
    ask_permission: bool = True
    """Whether a call that `tools` does not approve is put to you. If not, it is denied."""
    sandbox: bool = True
    """If false, its programs run as the user, with the user's files and network."""
    add_dirs: list[PathText] = []
    """More folders to read and write."""
    read_dirs: list[PathText] = []
    """More folders to read."""
    allow_hosts: Annotated[list[Annotated[str, parse_rule]], Meta(max_length=1000)] = []
    """What it may reach from its sandbox, such as `pypi.org`, `*.example.org` or `localhost:5432`.
    Another host is a question for you."""
    max_memory_mb: Annotated[int, Meta(ge=64, le=2**30)] | None = None
    """For all the processes of one sandbox; by default, half of the hive's memory."""
    max_processes: Annotated[int, Meta(ge=64, le=2**22)] = 2048
    """In one sandbox."""
    prices: dict[str, Price] = {}
    """What a model costs, by its id, in place of its list price."""
    mcp_servers: dict[McpName, McpServer] = {}
    """MCP servers whose tools it gets, by name."""
    setting_sources: list[Literal["user", "project", "local"]] = []
    """Which of Claude Code's `user`, `project` and `local` settings to trust."""
    claude_path: PathText | None = None
    """Another Claude Code than the SDK's own. It must be 2.1.358 or newer."""
    env: dict[Variable, Text] = {}
    """Variables to set for the harness."""
    pass_env: list[Variables] = []
    """Variables to pass on from the agent's environment, by name or by a pattern like `AWS_*`."""

    @property
    def mcp_programs(self) -> dict[str, str]:
        """By the key that names each."""
        servers = self.mcp_servers.items()
        return {f"mcp_servers.{name}.command": one.command for name, one in servers if one.command}
