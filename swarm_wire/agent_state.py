"""The turn-state header: `agent-state.<agent>`; the stream `AGENT_STATE` keeps the last.

Only that agent writes, on every change and as a heartbeat. With no header it has never run. Trust
the name in the subject, not the one in the payload.
"""

from datetime import datetime, timedelta
from enum import StrEnum

import msgspec

from swarm_wire import jetstream
from swarm_wire.agent_inference import Effective, Source
from swarm_wire.alerts import Alert
from swarm_wire.codec import Payload

__all__ = [
    "HEARTBEAT_SECONDS",
    "STREAM",
    "Confinement",
    "Header",
    "TurnState",
    "direct_get_subject",
    "subject",
]

STREAM = "AGENT_STATE"
HEARTBEAT_SECONDS = 10

NEVER_RAN = "it has not run yet"
STOPPED = "it was stopped"
"""The two reasons for being offline that are no fault."""

_SILENCE = timedelta(seconds=3 * HEARTBEAT_SECONDS)
_STEP_BACK = timedelta(minutes=5)
"""A header that is further in the future was stored before the broker's clock was set back."""


def subject(agent: str) -> str:
    return f"agent-state.{agent}"


def stored_subject(agent: str) -> str:
    """Where the stream repeats what it has stored. Observers get this as `subject(agent)`."""
    return f"stored-state.{agent}"


def direct_get_subject(agent: str) -> str:
    return jetstream.direct_get_subject(STREAM, subject(agent))


class Confinement(StrEnum):
    """What the programs that an agent starts run in."""

    BUBBLEWRAP = "bubblewrap"
    LANDLOCK = "landlock"
    SEATBELT = "seatbelt"
    USER = "user"
    CONTAINER = "container"
    """These two are the agent's own, on a hive that can give no sandbox."""
    OFF = "off"
    NONE = "none"
    """It wants a sandbox and can have none, so it runs no command."""

    @property
    def isolates(self) -> bool:
        """Whether it stands between the agent's runtime and its programs."""
        return self in (Confinement.BUBBLEWRAP, Confinement.LANDLOCK, Confinement.SEATBELT)

    @property
    def allows_a_shell(self) -> bool:
        return self not in (Confinement.OFF, Confinement.NONE)


class TurnState(StrEnum):
    IDLE = "idle"
    QUEUED = "queued"
    """It has work, and waits for room on its hive."""
    THINKING = "thinking"
    COMPACTING = "compacting"
    WAITING = "waiting"
    ATTACHED = "attached"
    DONE = "done"
    PAUSED = "paused"
    PARKED = "parked"
    OFFLINE = "offline"


class Header(Payload, frozen=True):
    agent: str
    turn_state: str
    """A `TurnState`, or a value from a newer agent."""
    model: str | None = None
    effort: str | None = None
    model_source: Source | None = None
    effort_source: Source | None = None
    revision: int | None = None
    """Of the `agent-inference` key in effect; 0 if the agent has never seen one."""
    hive: str | None = None
    since: datetime | None = None
    version: str | None = None
    uptime_seconds: int | None = None
    harness: str | None = None
    pid: int | None = None
    os: str | None = None
    arch: str | None = None
    cpus: int | None = None
    memory_mb: int | None = None
    reason: str | None = None
    """Why it is paused, parked or offline, or what it reported if it is done."""
    settings_stale: str | None = None
    """Why it runs on the last good settings and not on fresh ones."""
    notice: str | None = None
    """The text of its alerts in one line, but for what `reason` and `settings_stale` say."""
    until: datetime | None = None
    """When a parked agent goes on by itself."""
    turn: str | None = None
    """The id of the turn that is running."""
    spend_today_usd: float | None = None
    budget_usd: float | None = None
    subagents: int | None = None
    """How many are running."""
    max_subagents: int | None = None
    subagent_models: list[str] | None = None
    questions: int | None = None
    """How many are waiting for a person."""
    schedules: int | None = None
    next_firing: datetime | None = None
    clock_skew_seconds: int | None = None
    """How far its machine's clock is ahead of the broker's, if that is a second or more."""
    alerts: tuple[Alert, ...] = ()
    carried: tuple[str, ...] = ()
    """The settings and limits that the broker has lost, and that it keeps to."""
    sandbox: str | None = None
    """A `Confinement`, or a value from a newer agent."""
    task: str | None = None
    """The id of the task that it works on, or reviews."""

    @property
    def in_turn(self) -> bool:
        at_work = (TurnState.THINKING, TurnState.COMPACTING, TurnState.WAITING, TurnState.ATTACHED)
        return self.turn_state in at_work

    @property
    def effective(self) -> Effective | None:
        if self.model and self.effort and self.model_source and self.effort_source:
            return Effective(self.model, self.effort, self.model_source, self.effort_source)
        return None

    def as_of(self, now: datetime, stored_at: datetime) -> "Header":
        """Offline after three missed heartbeats. Both times are by the broker's clock."""
        if -_STEP_BACK <= now - stored_at <= _SILENCE or self.turn_state == TurnState.OFFLINE:
            return self
        return msgspec.structs.replace(
            self,
            turn_state=TurnState.OFFLINE,
            since=stored_at,
            reason="its heartbeat stopped",
            until=None,
            turn=None,
            task=None,
            subagents=0,
            questions=0,
        )
