"""The state that the header shows, when several things are true of an agent at once."""

from dataclasses import dataclass
from datetime import datetime

from swarm_wire.agent_state import TurnState
from swarm_wire.alerts import Alert


@dataclass(frozen=True)
class ShownState:
    state: TurnState
    reason: str = ""
    until: datetime | None = None
    alert: Alert | None = None

    @property
    def in_turn(self) -> bool:
        return self.state in (TurnState.THINKING, TurnState.COMPACTING, TurnState.ATTACHED)


class Hold(ShownState):
    """A state in which no turn starts: paused, or parked."""


def shown_state(own: ShownState, hold: Hold | None, *, asking: bool) -> ShownState:
    """`own` is what the agent's own conversation does. A subagent may be the one that asks."""
    if own.state is TurnState.OFFLINE:
        return own
    if hold and not own.in_turn and not asking:
        return hold
    if asking and own.state is not TurnState.PARKED:
        return ShownState(TurnState.WAITING, "it has a question; see `swarm-controller questions`")
    return own
