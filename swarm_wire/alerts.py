"""Whatever stops, degrades or drops work is an alert. It ends when its cause does.

An agent puts those that only it can know in its header. The controller adds those that it can see
from outside, and `status` holds them all.
"""

from enum import StrEnum

from swarm_wire.codec import Payload

__all__ = ["Alert", "AlertCode"]

MAX_ALERTS = 16
"""In one header."""
MAX_TEXT_CHARS = 500


class AlertCode(StrEnum):
    # The agent takes no turn.
    OFFLINE = "offline"
    BUDGET_SPENT = "budget_spent"
    MODEL_FAILING = "model_failing"
    HARNESS_FAILING = "harness_failing"
    NO_MODEL_KEY = "no_model_key"
    WORKDIR_MISSING = "workdir_missing"
    MCP_SERVER_DOWN = "mcp_server_down"
    SUBAGENT_PARKED = "subagent_parked"
    # It works, but not as it was told to.
    TOOL_MISSING = "tool_missing"
    TOOL_STUCK = "tool_stuck"
    MODEL_FALLBACK = "model_fallback"
    EFFORT_REFUSED = "effort_refused"
    BUDGET_UNBOUND = "budget_unbound"
    SETTINGS_STALE = "settings_stale"
    SETTING_IGNORED = "setting_ignored"
    SCHEDULE_BROKEN = "schedule_broken"
    BROKER_REFUSES = "broker_refuses"
    UNEXPECTED_TURN = "unexpected_turn"
    # Work was held back, or dropped.
    HOP_LIMIT = "hop_limit"
    QUESTION_EXPIRED = "question_expired"
    DEAD_LETTERS = "dead_letters"
    MAILBOX_SHUT = "mailbox_shut"
    MAILBOX_FULL = "mailbox_full"
    MAIL_LOST = "mail_lost"
    SCHEDULES_LOST = "schedules_lost"


OUTLASTING = (AlertCode.HOP_LIMIT, AlertCode.QUESTION_EXPIRED, AlertCode.SCHEDULES_LOST)
"""Those of a header's alerts that still hold once its agent is offline."""


class Alert(Payload, frozen=True):
    code: str
    """An `AlertCode`, or a value from a newer agent."""
    text: str
    """What is wrong."""
    mend: str
    """What the operator can do about it."""
