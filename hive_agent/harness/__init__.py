"""What runs a turn. The turn loop knows a harness only through these two protocols."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Protocol

from hive_agent.tools import ToolResult
from swarm_wire.agent_inference import Effective


class Ending(StrEnum):
    ANSWERED = "answered"
    TURN_LIMIT = "turn_limit"
    """It was stopped, and the text is what it had said by then."""
    FAILED = "failed"
    """The mail may be to blame."""
    OUTAGE = "outage"
    """The mail is not to blame: the provider, the key, the model or the program is."""


@dataclass
class Outcome:
    ending: Ending
    text: str
    """The answer, or what went wrong."""
    fell_back_to: str | None = None
    """The model that the turn ran on, if it was not the one asked for."""

    def __post_init__(self) -> None:
        self.text = self.text.encode(errors="replace").decode()  # JSON can carry half a character.


class Turn(Protocol):
    """What a harness is given."""

    prompt: str

    def steer(self) -> str | None:
        """Call it at a tool boundary. The turn has then taken that mail, and must show it."""

    async def call_tool(self, name: str, arguments: Mapping[str, Any], call_id: str) -> ToolResult:
        """Runs one of the swarm's own tools."""

    def saw_tool_call(self, name: str, arguments: Mapping[str, Any]) -> None:
        """Logs a call of any tool."""

    async def set_compacting(self, compacting: bool) -> None: ...


class Harness(Protocol):
    """Whatever goes wrong is an `Outcome`. Cancelling a call ends the work that it started."""

    has_tools: bool

    async def run_turn(self, turn: Turn, on: Effective) -> Outcome: ...

    async def answer(self, prompt: str, on: Effective) -> Outcome:
        """A side conversation, which may run beside a turn and cannot reach other agents."""

    async def close(self) -> None: ...
