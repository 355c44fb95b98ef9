"""The library behind `swarm-controller`.

`Controller` talks to a running broker: settings, mail, status and history. `Membership` changes
who is in the swarm and backs it up, and so needs the swarm's directory as well.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from swarm_controller.controller import Controller
from swarm_controller.controls import ControlChange
from swarm_controller.dead_letters import DeadMail
from swarm_controller.interrupts import Interruption
from swarm_controller.limits import LimitsChange
from swarm_controller.logs import LogEntry
from swarm_controller.mail import NoAnswer
from swarm_controller.progress import Spend
from swarm_controller.provisioning import Applied
from swarm_controller.questions import OpenQuestion
from swarm_controller.schedules import ScheduleEntry
from swarm_controller.settings import Change, NotInEffect, Revision, Settings
from swarm_controller.status import AgentStatus
from swarm_controller.transcripts import Transcript

if TYPE_CHECKING:
    from swarm_controller.backups.restoring import SwarmInUse
    from swarm_controller.backups.saving import Backup
    from swarm_controller.membership import Enrolment, Membership, UnreadMail

__all__ = [
    "AgentStatus",
    "Applied",
    "Backup",
    "Change",
    "ControlChange",
    "Controller",
    "DeadMail",
    "Enrolment",
    "Interruption",
    "LimitsChange",
    "LogEntry",
    "Membership",
    "NoAnswer",
    "NotInEffect",
    "OpenQuestion",
    "Revision",
    "ScheduleEntry",
    "Settings",
    "Spend",
    "SwarmInUse",
    "Transcript",
    "UnreadMail",
]


# These need tomlkit and much else, which a program that only sets a model can do without.
_ON_DEMAND = {
    **dict.fromkeys(("Enrolment", "Membership", "UnreadMail"), "membership"),
    "Backup": "backups.saving",
    "SwarmInUse": "backups.restoring",
}


def __getattr__(name: str) -> object:
    if name in _ON_DEMAND:
        return getattr(import_module(f"{__name__}.{_ON_DEMAND[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
