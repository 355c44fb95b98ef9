"""What a harness must do, what it is given, and what it gives back."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import Enum, StrEnum, auto
from pathlib import Path
from typing import Any, ClassVar, Protocol, runtime_checkable

from hive_agent.core.journal import Journal
from hive_agent.core.memory import Memory
from hive_agent.core.metered import Metered
from hive_agent.core.spec import Spec
from hive_agent.core.task_at_hand import TaskAtHand
from hive_agent.core.toolbox import Definition, Tool, ToolResult
from hive_agent.core.wakeup import Wakeup
from hive_agent.sandbox.sandbox import Sandbox
from swarm_host.config.harness_kind import HarnessKind
from swarm_wire.agent_events import EventType
from swarm_wire.agent_inference import Effective
from swarm_wire.alerts import Alert, AlertCode
from swarm_wire.client.mailbox import MailKey
from swarm_wire.client.sender import Chain
from swarm_wire.codec import encodable


@dataclass(frozen=True)
class Persona:
    """Whose conversation a harness holds: the agent's own, or a subagent's."""

    name: str
    system_prompt: str
    tools: Sequence[Definition]
    journal_prefix: str = ""
    is_subagent: bool = False


class Wants(Enum):
    """What may start a harness's next turn."""

    NOTHING = auto()
    MAIL = auto()
    NOTES_TOO = auto()


class Ending(StrEnum):
    ANSWERED = "answered"
    TURN_LIMIT = "turn_limit"
    """It was stopped, and the text is what it had said by then."""
    UNKNOWN_STOP = "unknown_stop"
    """The model stopped for a reason that this release does not know."""
    INTERRUPTED = "interrupted"
    HALTED = "halted"
    """By a pause or the budget."""
    STOPPED = "stopped"
    """With the agent, or with the subagent. No harness returns this: it is cancelled."""
    OVERFLOW = "overflow"
    """The conversation no longer fitted the model. A fresh one may."""
    FAILED = "failed"
    """The mail may be to blame."""
    OUTAGE = "outage"
    """The mail is not to blame: the provider, the key, the model or the program is."""


@dataclass
class Outcome:
    ending: Ending
    text: str = ""
    """The answer, or what went wrong."""
    fell_back_to: str | None = None
    """The model that the turn ran on, if it was not the one asked for."""
    resets: datetime | timedelta | None = None
    """When an outage ends, or after how long, if the provider has said."""
    alert_code: AlertCode = AlertCode.MODEL_FAILING
    """What kind of outage it is."""
    mend: str = "mend that cause if it lasts, then run `resume`"
    """What the operator can do about an outage."""
    no_such_model: bool = False
    about_the_mail: bool = False
    """Whether a failure names the mail's own words or size as its cause."""
    forgot_conversation: bool = False
    success: bool | None = None
    """If the turn ended in a report, what it says of the work."""

    def __post_init__(self) -> None:
        self.text = encodable(self.text)

    @property
    def verdict(self) -> str | None:
        return None if self.success is None else "success" if self.success else "failure"


class Turn(Protocol):
    """What a harness is given."""

    prompt: str
    chain: Chain

    @property
    def meter(self) -> Metered: ...

    @property
    def task(self) -> TaskAtHand | None: ...

    @property
    def mail(self) -> set[MailKey]:
        """What it has taken so far."""

    def steer(self) -> str | None:
        """Call it at a tool boundary. The turn has then taken that mail, and must show it."""

    async def remember(self) -> None:
        """Call it at a tool boundary. It waits a moment for the broker to have the `memory`."""

    async def call_tool(self, name: str, arguments: Mapping[str, Any], call_id: str) -> ToolResult:
        """Runs one of the swarm's own tools."""

    @property
    def granted_rules(self) -> Sequence[str]:
        """The permission rules that the operator has allowed for good."""

    async def refuses(
        self, tool: str, arguments: Mapping[str, Any], rules: Sequence[str]
    ) -> str | None:
        """Asks a person to allow a call. Unless they do, it returns what to tell the model.

        They may also grant `rules`, which would allow such calls from now on.
        """

    def runs_on(self, model: str, effort: str) -> None:
        """What its program has made of those that it was given, for the header."""

    def saw_text(self, text: str) -> None:
        """Logs what the model says beside its calls."""

    def saw_tool_call(
        self, name: str, arguments: Mapping[str, Any], call_id: str, reason: str | None = None
    ) -> None:
        """Logs a call of any tool."""

    def saw_tool_result(self, call_id: str, result: ToolResult) -> None: ...

    def warn(self, code: str, text: str) -> None:
        """Logs something that did not go as the model meant it to."""

    def alert(self, topic: str, *alerts: Alert | None) -> None:
        """Shows these in the header, in place of the topic's earlier ones."""

    def set_compacting(self, compacting: bool) -> None: ...


class Harness(ABC):
    """Holds one conversation. Whatever goes wrong is an `Outcome`, and not an exception.

    Cancelling a call ends the work that it started.
    """

    kind: ClassVar[HarnessKind]

    def __init__(self, spec: Spec, journal: Journal, sandbox: Sandbox, persona: Persona) -> None:
        self._sandbox = sandbox
        self._spec = spec
        self._journal = journal
        self._persona = persona
        self.wants_changed = Wakeup()

    @staticmethod
    def tools_for(spec: Spec, sandbox: Sandbox) -> list[Tool]:
        """Those that it adds to the swarm's."""
        return []

    @property
    def wants(self) -> Wants:
        return Wants.MAIL

    @property
    def memory(self) -> Memory | None:
        """What lets its conversation go on elsewhere, if it keeps one."""
        return None

    @property
    def reads_files(self) -> bool:
        """Whether its model can read a file in the workdir."""
        return False

    @abstractmethod
    async def run_turn(self, turn: Turn, on: Effective) -> Outcome: ...

    @abstractmethod
    async def run_aside(self, prompt: str, on: Effective, meter: Metered) -> Outcome:
        """A side conversation, which may run beside a turn and cannot reach other agents."""

    @abstractmethod
    async def close(self) -> None:
        """Ends its processes. A later turn starts them again."""


@runtime_checkable
class StartsAfresh(Protocol):
    async def start_afresh(self) -> None:
        """Forgets the conversation, between turns. The next turn tells the model so."""


class Person(Protocol):
    """Somebody at a terminal, who has a conversation in the agent's place."""

    @property
    def meter(self) -> Metered: ...

    @property
    def granted_rules(self) -> Sequence[str]: ...

    @property
    def term(self) -> str: ...

    async def use(self, command: Sequence[str], variables: Mapping[str, str], cwd: Path) -> int:
        """Runs a program at that terminal, and returns its exit code. Raises `SwarmError`."""

    def log(self, event: EventType, **fields: Any) -> None: ...


@runtime_checkable
class Attachable(Protocol):
    async def run_attached(self, person: Person, on: Effective) -> Outcome:
        """Between turns. Afterwards its conversation has all that was done."""
