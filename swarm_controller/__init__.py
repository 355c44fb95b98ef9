"""The library behind `swarm-controller`.

`Controller` talks to a running broker: settings, mail, status and history. `Membership` changes
who is in the swarm and backs it up, and so needs the swarm's directory as well. So do
`try_receivers` and `webhook_secret`, which are for notifications.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from swarm_controller.actions.grants import Grant
    from swarm_controller.actions.interrupts import Interruption
    from swarm_controller.actions.limits import LimitsChange
    from swarm_controller.actions.mail import NoAnswer
    from swarm_controller.controller import Controller
    from swarm_controller.members.backups.restoring import SwarmInUse
    from swarm_controller.members.backups.saving import Backup
    from swarm_controller.members.membership import Enrolment, Membership, UnreadMail
    from swarm_controller.members.projects import NewProject
    from swarm_controller.notify.receivers import Trial, try_receivers, webhook_secret
    from swarm_controller.pools.commands import Budgets
    from swarm_controller.rollouts.commands import Rollouts, UnknownRollout
    from swarm_controller.store.control_keys import ControlChange
    from swarm_controller.store.provisioning import Applied
    from swarm_controller.tasks import Imported, Tasks
    from swarm_controller.views.answers import KeptAnswer
    from swarm_controller.views.budgets import Budget
    from swarm_controller.views.costs import Cost
    from swarm_controller.views.dead_letters import DeadMail
    from swarm_controller.views.inference import Change, NotInEffect, Revision, Settings
    from swarm_controller.views.logs import LogEntry
    from swarm_controller.views.questions import OpenQuestion
    from swarm_controller.views.report import AgentSummary, HowToMerge, Report
    from swarm_controller.views.report_needs import Need
    from swarm_controller.views.schedules import ScheduleEntry
    from swarm_controller.views.spend import Spend
    from swarm_controller.views.status import AgentStatus
    from swarm_controller.views.task_history import TaskDetail, TaskEvent
    from swarm_controller.views.task_work import Diff
    from swarm_controller.views.tasks import TaskStatus, UnknownTask
    from swarm_controller.views.transcripts import Transcript
    from swarm_controller.views.waiting_mail import WaitingMail

__all__ = [
    "AgentStatus",
    "AgentSummary",
    "Applied",
    "Backup",
    "Budget",
    "Budgets",
    "Change",
    "ControlChange",
    "Controller",
    "Cost",
    "DeadMail",
    "Diff",
    "Enrolment",
    "Grant",
    "HowToMerge",
    "Imported",
    "Interruption",
    "KeptAnswer",
    "LimitsChange",
    "LogEntry",
    "Membership",
    "Need",
    "NewProject",
    "NoAnswer",
    "NotInEffect",
    "OpenQuestion",
    "Report",
    "Revision",
    "Rollouts",
    "ScheduleEntry",
    "Settings",
    "Spend",
    "SwarmInUse",
    "TaskDetail",
    "TaskEvent",
    "TaskStatus",
    "Tasks",
    "Transcript",
    "Trial",
    "UnknownRollout",
    "UnknownTask",
    "UnreadMail",
    "WaitingMail",
    "try_receivers",
    "webhook_secret",
]

# Each is imported when it is first used. A command then loads only what it needs, and Ctrl-C is
# quiet from its first moment.
_MODULES = {
    "controller": ("Controller",),
    "store.control_keys": ("ControlChange",),
    "actions.grants": ("Grant",),
    "actions.interrupts": ("Interruption",),
    "actions.limits": ("LimitsChange",),
    "actions.mail": ("NoAnswer",),
    "members.backups.restoring": ("SwarmInUse",),
    "members.backups.saving": ("Backup",),
    "members.membership": ("Enrolment", "Membership", "UnreadMail"),
    "notify.receivers": ("Trial", "try_receivers", "webhook_secret"),
    "store.provisioning": ("Applied",),
    "members.projects": ("NewProject",),
    "tasks": ("Imported", "Tasks"),
    "pools.commands": ("Budgets",),
    "rollouts.commands": ("Rollouts", "UnknownRollout"),
    "views.budgets": ("Budget",),
    "views.costs": ("Cost",),
    "views.task_history": ("TaskDetail", "TaskEvent"),
    "views.task_work": ("Diff",),
    "views.tasks": ("TaskStatus", "UnknownTask"),
    "views.answers": ("KeptAnswer",),
    "views.waiting_mail": ("WaitingMail",),
    "views.dead_letters": ("DeadMail",),
    "views.inference": ("Change", "NotInEffect", "Revision", "Settings"),
    "views.logs": ("LogEntry",),
    "views.questions": ("OpenQuestion",),
    "views.report": ("AgentSummary", "HowToMerge", "Report"),
    "views.report_needs": ("Need",),
    "views.schedules": ("ScheduleEntry",),
    "views.spend": ("Spend",),
    "views.status": ("AgentStatus",),
    "views.transcripts": ("Transcript",),
}


def __getattr__(name: str) -> object:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
