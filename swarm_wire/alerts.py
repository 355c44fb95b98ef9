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
    """Each docstring is its entry in the manual."""

    # The agent takes no turn.
    OFFLINE = "offline"
    """It has died, or it is not running while mail waits for it."""
    BUDGET_SPENT = "budget_spent"
    """It is parked until its own or a shared budget starts again, or until you raise that."""
    ALLOWANCE_USED = "allowance_used"
    """It is parked until it gets more of a shared budget, which takes the broker and a running
    `up` or `serve`."""
    MODEL_FAILING = "model_failing"
    """It is parked by a rate limit, an outage, a rejected key or a model that does not work."""
    HARNESS_FAILING = "harness_failing"
    """It is parked because its program cannot start, or a hook or a settings file stops it."""
    NO_MODEL_KEY = "no_model_key"
    """It has no way to log in to a model."""
    WORKDIR_MISSING = "workdir_missing"
    """It is parked until its workdir is back."""
    MCP_SERVER_DOWN = "mcp_server_down"
    """It is parked until one of its MCP servers can be started."""
    NO_SANDBOX = "no_sandbox"
    """Its hive can give it no sandbox, or none that would hold. So it runs no command, and is
    parked unless it has only file tools."""
    SUBAGENT_PARKED = "subagent_parked"
    """One of its subagents waits out an outage."""
    # It works, but not as it was told to.
    TOOL_MISSING = "tool_missing"
    """An entry of `tools` names no tool, or the harness has left out a tool of an MCP server."""
    TOOL_STUCK = "tool_stuck"
    """An MCP call or its command has been silent for too long."""
    MODEL_FALLBACK = "model_fallback"
    """Its last turn ran on another model than the one that is set."""
    EFFORT_REFUSED = "effort_refused"
    """The endpoint does not take its effort, so none is sent."""
    BUDGET_UNBOUND = "budget_unbound"
    """It has a budget, but a model has no price, or its cost is unknown or only estimated."""
    BUDGET_LOW = "budget_low"
    """80% of its budget for the day is spent, or of a shared budget that covers it."""
    ROLE_INCOMPLETE = "role_incomplete"
    """Its hive lacks something that its table in the swarm's `swarm.toml` names, and that does not
    travel. It is parked if it cannot run without that."""
    GATEWAY_BYPASSED = "gateway_bypassed"
    """It reaches its model through a cloud, whose credentials its programs can read."""
    SETTINGS_STALE = "settings_stale"
    """It cannot get its settings from the broker, or an edit of its table waits for a turn."""
    SETTING_IGNORED = "setting_ignored"
    """A key of its table, a local setting file or a variable from its workdir has no effect."""
    SCHEDULE_BROKEN = "schedule_broken"
    """One of its schedules cannot fire."""
    BROKER_REFUSES = "broker_refuses"
    """It cannot reach its mailbox, or store its answer, its spend, its conversation or a dead
    letter."""
    UNEXPECTED_TURN = "unexpected_turn"
    """Claude Code began a turn that no mail had asked for, and was ended."""
    # Work was held back, or dropped.
    HOP_LIMIT = "hop_limit"
    """A chain of mail met `max_hops`. `resume` sends the refused mail on."""
    QUESTION_EXPIRED = "question_expired"
    """Nobody answered its question in time, which counted as no."""
    DEAD_LETTERS = "dead_letters"
    """It has given up on some mail."""
    MAILBOX_SHUT = "mailbox_shut"
    """A change of its caps was cut short. `apply` opens the mailbox again."""
    MAILBOX_FULL = "mailbox_full"
    """Its mailbox has met `max_pending`, and refuses more."""
    MEMORY_LOST = "memory_lost"
    """Its conversation could not be had from the broker, so it has started a fresh one."""
    MAIL_LOST = "mail_lost"
    """The broker has lost mail that it had accepted for it."""
    SCHEDULES_LOST = "schedules_lost"
    """The broker has lost its schedules, so they no longer fire."""

    # About a task, or a project. Each shows on the task's worker, or else on the project's first.
    TASK_BLOCKED = "task_blocked"
    """A task needs you before it can go on."""
    TASK_FAILED = "task_failed"
    """Three rounds did not land a task. The alert ends when you retry or cancel it."""
    TASK_APPROVAL = "task_approval"
    """A task waits for you to approve it."""
    LANDING_WAITS = "landing_waits"
    """Checked work cannot land: the branch is checked out, the push is refused, or the check fails
    without that work too."""
    PROJECT_TROUBLE = "project_trouble"
    """The repository cannot be read, or `base` cannot be merged into `branch`."""
    CANNOT_TAKE_TASKS = "cannot_take_tasks"
    """Its hive lacks git or a sandbox, or cannot get the project's history."""


OUTLASTING = (AlertCode.HOP_LIMIT, AlertCode.QUESTION_EXPIRED, AlertCode.SCHEDULES_LOST)
"""Those of a header's alerts that still hold once its agent is offline."""


class Alert(Payload, frozen=True):
    code: str
    """An `AlertCode`, or a value from a newer agent."""
    text: str
    """What is wrong."""
    mend: str
    """What the operator can do about it."""
