"""What runs a turn. The runtime knows a harness only through these protocols."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Any, Protocol

from hive_agent.tools import Definition, ToolResult
from swarm_wire.agent_inference import Effective


@dataclass(frozen=True)
class Role:
    """Whose conversation a harness holds: the agent's own, or a subagent's."""

    name: str
    system_prompt: str
    tools: Sequence[Definition]
    journal_prefix: str = ""
    is_subagent: bool = False


class Ending(StrEnum):
    ANSWERED = "answered"
    TURN_LIMIT = "turn_limit"
    """It was stopped, and the text is what it had said by then."""
    INTERRUPTED = "interrupted"
    HALTED = "halted"
    """By a pause or the budget."""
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
    resets_at: datetime | None = None
    """When an outage ends, if the provider has said."""
    no_such_model: bool = False
    forgot_conversation: bool = False

    def __post_init__(self) -> None:
        self.text = self.text.encode(errors="replace").decode()  # JSON can carry half a character.

    @property
    def handled(self) -> bool:
        """Whether the turn's mail is done with."""
        return self.ending in (Ending.ANSWERED, Ending.TURN_LIMIT, Ending.INTERRUPTED)


class Metered(Protocol):
    """How a harness keeps to the budget."""

    @property
    def has_budget(self) -> bool: ...

    @property
    def must_halt(self) -> bool:
        """Look before each model call."""

    def charge(self, model: str, usd: float) -> None:
        """Call it after each model call."""

    def doubt(self, why: str | None) -> None:
        """Tells the operator why a budget would not hold as promised."""


class Turn(Protocol):
    """What a harness is given."""

    prompt: str

    @property
    def meter(self) -> Metered: ...

    def steer(self) -> str | None:
        """Call it at a tool boundary. The turn has then taken that mail, and must show it."""

    async def call_tool(self, name: str, arguments: Mapping[str, Any], call_id: str) -> ToolResult:
        """Runs one of the swarm's own tools."""

    async def refuses(self, tool: str, arguments: Mapping[str, Any]) -> str | None:
        """Asks a person to allow a call. Unless they do, it returns what to tell the model."""

    def saw_tool_call(self, name: str, arguments: Mapping[str, Any]) -> None:
        """Logs a call of any tool."""

    def set_compacting(self, compacting: bool) -> None: ...


class Harness(Protocol):
    """Whatever goes wrong is an `Outcome`. Cancelling a call ends the work that it started."""

    has_tools: bool

    async def run_turn(self, turn: Turn, on: Effective) -> Outcome: ...

    async def answer(self, prompt: str, on: Effective, meter: Metered) -> Outcome:
        """A side conversation, which may run beside a turn and cannot reach other agents."""

    async def close(self) -> None:
        """Ends its processes. A later turn starts them again."""
