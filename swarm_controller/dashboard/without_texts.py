"""Agents and tasks for a `view` token, which goes on walls and into scrape configs."""

from dataclasses import replace
from typing import Any

from msgspec import structs

from swarm_controller.views.task_history import TaskDetail
from swarm_controller.views.tasks import TaskStatus
from swarm_wire.agent_state import TurnState
from swarm_wire.alerts import Alert, AlertCode

# Any other may quote a model, a program or a person.
_ONLY_OUR_WORDS = (
    *(AlertCode.BUDGET_SPENT, AlertCode.BUDGET_LOW, AlertCode.DEAD_LETTERS, AlertCode.OFFLINE),
    *(AlertCode.MAILBOX_FULL, AlertCode.MAILBOX_SHUT, AlertCode.MAIL_LOST),
    AlertCode.ALLOWANCE_USED,
)
# Even what mends these may quote git, or say where a repository is.
_OF_A_REPOSITORY = (AlertCode.LANDING_WAITS, AlertCode.PROJECT_TROUBLE, AlertCode.CANNOT_TAKE_TASKS)


def status(whole: dict[str, Any]) -> dict[str, Any]:
    alerts = [one | _wording(one["code"]) for one in whole["alerts"]]
    shown = {key: one for key, one in whole.items() if key not in ("reason", "notice")}
    instead = dict(zip((one["text"] for one in whole["alerts"]), alerts, strict=True))
    if (reason := whole.get("reason")) and whole["turn_state"] == TurnState.OFFLINE:
        shown["reason"] = reason
    elif reason in instead:
        shown["reason"] = instead[reason]["text"]
    if questions := whole.get("open_questions"):
        kept = ("agent", "id", "kind", "asked_at", "deadline")
        shown["open_questions"] = [{key: q[key] for key in kept} | {"text": ""} for q in questions]
    return shown | {"alerts": alerts}


def task(whole: TaskStatus) -> TaskStatus:
    alert: Alert | None = whole.alert and structs.replace(whole.alert, **_wording(whole.alert.code))
    return replace(whole, title="", reason=None, alert=alert)


def task_detail(whole: TaskDetail) -> TaskDetail:
    history = [replace(event, text="", detail="") for event in whole.history]
    return replace(whole, status=task(whole.status), body="", history=history)


def _wording(code: str) -> dict[str, str]:
    """What replaces an alert's own."""
    if code in _ONLY_OUR_WORDS:
        return {}
    return {"text": code.replace("_", " ")} | ({"mend": ""} if code in _OF_A_REPOSITORY else {})
