"""Pause, budget and the rules for mail between subagents: edits of an agent's control key."""

from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from zoneinfo import available_timezones

from swarm_controller.store import buckets
from swarm_controller.store.control_keys import Edit
from swarm_wire.agent_control import MAX_BUDGET_USD, MAX_REASON_CHARS, AgentControl, Relation
from swarm_wire.codec import encodable
from swarm_wire.errors import InvalidInput


def pausing(reason: str | None) -> Edit:
    reason = encodable((reason or "").strip())
    if len(reason) > MAX_REASON_CHARS:
        raise InvalidInput(f"give a reason of {MAX_REASON_CHARS} characters at most")
    return lambda control: {"paused": True, "pause_reason": reason or control.pause_reason}


def resuming(control: AgentControl) -> Mapping[str, object]:
    return {"paused": None, "pause_reason": None, "resumes": control.resumes + 1}


def dismissing(control: AgentControl) -> Mapping[str, object]:
    return {"dismissals": control.dismissals + 1, "mail_lost": None}


def resetting(now: datetime) -> Edit:
    """An agent acts only on a later time than the last, so that no restored backup resets it."""
    step = timedelta(microseconds=1)
    return lambda control: {"reset_at": max(now, (control.reset_at or now) + step)}


def budget(usd: float | None) -> Mapping[str, object]:
    if usd is not None and not 0 <= usd <= MAX_BUDGET_USD:
        raise InvalidInput(f"a budget is from 0 to {MAX_BUDGET_USD} US dollars a day")
    return {"budget_usd": buckets.NULL if usd is None else abs(float(usd))}  # Never -0.0.


def parse_zone(typed: str) -> str:
    # `localtime` is another zone on each hive.
    known = {zone.lower(): zone for zone in available_timezones() - {"localtime"}}
    if (name := typed.strip().lower()) not in known:
        raise InvalidInput(f"{typed.strip()[:80]!r} is no time zone", "give one like Europe/Berlin")
    return known[name]


def subagent_mail(allow: Iterable[str], deny: Iterable[str]) -> Mapping[str, object]:
    return {"subagent_mail_allow": _relations(allow), "subagent_mail_deny": _relations(deny)}


def _relations(given: Iterable[str]) -> list[str]:
    labels = [label.strip().lower() for label in ([given] if isinstance(given, str) else given)]
    for label in labels:
        if label not in tuple(Relation):
            raise InvalidInput(f"{label[:80]!r} is no relation", f"use {', '.join(Relation)}")
    return list(dict.fromkeys(labels))
