"""Whose fault an error from a model's endpoint is, and when it ends."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from hive_agent.core.spec import WorkdirMissing
from hive_agent.harness.protocol import Ending, Outcome
from swarm_wire.alerts import AlertCode
from swarm_wire.errors import SwarmError

PLAIN_STOPS = ("end_turn", "stop_sequence", "tool_use")
"""The stop reasons of a reply that is whole."""

_MAX_TEXT_CHARS = 2000
_NOT_THE_MAIL = (401, 402, 403, 404, 408, 429)
_TYPES_NOT_THE_MAIL = (
    *("authentication_error", "billing_error", "permission_error", "not_found_error"),
    *("rate_limit_error", "overloaded_error"),
)
_CODES_NOT_THE_MAIL = re.compile(
    r".*(spend_limit|billing|organization|cmek|user_profile).*"
    r"|claude_code_version_too_old|inference_geo_required|available_tools_limit_exceeded"
)
# The API calls an account's spending limit a bad request.
_OUT_OF_MONEY = re.compile("usage limit|spend(ing)? limit|credit balance|quota", re.IGNORECASE)
_TOO_LONG = re.compile(
    r"prompt is too long|exceeds? .{0,30}context|context.(window|length).{0,20}exceed"
    r"|maximum context length|longer than the model's context"
    r"|exceeds the maximum number of tokens",
    re.IGNORECASE,
)
_EPOCH = re.compile(r"limit reached\|(\d{10})\b")
_DATE = re.compile(r"regain access on (\d{4}-\d\d-\d\d) at (\d\d:\d\d) UTC")


def failure(
    text: str,
    status: int = 0,
    *,
    outage: bool = False,
    resets: datetime | timedelta | None = None,
    kind: str = "",
    code: str = "",
) -> Outcome:
    """Call it only for what is known to be an error: an answer may hold the same words.

    `kind` and `code` are the API's `error.type` and `error.details.error_code`, which beat any
    wording. What comes out as failed may yet be the agent's fault: `diagnosis` finds that out.
    """
    text = text[:_MAX_TEXT_CHARS]
    named = kind in _TYPES_NOT_THE_MAIL or _CODES_NOT_THE_MAIL.fullmatch(code)
    if not named and (status == 413 or (status != 429 and _TOO_LONG.search(text))):
        return Outcome(Ending.OVERFLOW, text)
    if named or outage or status in _NOT_THE_MAIL or status >= 500 or _OUT_OF_MONEY.search(text):
        resets = _reset_named_in(text) or resets
        return Outcome(Ending.OUTAGE, text, resets=resets, no_such_model=status == 404)
    return Outcome(Ending.FAILED, text)


def refusal(text: str) -> Outcome:
    """Not by `failure`, since a refusal's explanation may hold any words."""
    return Outcome(Ending.FAILED, text, about_the_mail=True)


def empty_reply() -> Outcome:
    return Outcome(Ending.FAILED, "the model's reply was empty")


def silent_for(seconds: float) -> Outcome:
    return Outcome(Ending.OUTAGE, f"the model was silent for {seconds:g} s")


def harness_failing(text: str, mend: str = "mend that cause") -> Outcome:
    return Outcome(Ending.OUTAGE, text, alert_code=AlertCode.HARNESS_FAILING, mend=mend)


def cannot_launch(error: SwarmError) -> Outcome:
    """For what `Sandbox` raises."""
    code = AlertCode.WORKDIR_MISSING if isinstance(error, WorkdirMissing) else AlertCode.NO_SANDBOX
    mend = f"{error.mend}; it tries again by itself"
    return Outcome(Ending.OUTAGE, error.problem, alert_code=code, mend=mend)


def after_overflow(outcome: Outcome, *, was_fresh: bool) -> Outcome:
    """If even a fresh conversation overflows, the mail is to blame, and its attempts run out."""
    ending = Ending.FAILED if was_fresh else Ending.OVERFLOW
    return Outcome(
        ending, outcome.text, forgot_conversation=not was_fresh, about_the_mail=was_fresh
    )


def _reset_named_in(text: str) -> datetime | None:
    if match := _EPOCH.search(text):
        return datetime.fromtimestamp(int(match[1]), UTC)
    if match := _DATE.search(text):
        with suppress(ValueError):
            return datetime.fromisoformat(f"{match[1]}T{match[2]}Z")
    return None
