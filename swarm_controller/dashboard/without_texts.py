"""An agent's status for a `view` token, which goes on walls and into scrape configs."""

from typing import Any

from swarm_wire.agent_state import TurnState
from swarm_wire.alerts import AlertCode

# Any other may quote a model, a program or a person.
_ONLY_OUR_WORDS = (
    *(AlertCode.BUDGET_SPENT, AlertCode.BUDGET_LOW, AlertCode.DEAD_LETTERS, AlertCode.OFFLINE),
    *(AlertCode.MAILBOX_FULL, AlertCode.MAILBOX_SHUT, AlertCode.MAIL_LOST),
)


def status(whole: dict[str, Any]) -> dict[str, Any]:
    alerts = [
        one if one["code"] in _ONLY_OUR_WORDS else one | {"text": one["code"].replace("_", " ")}
        for one in whole["alerts"]
    ]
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
