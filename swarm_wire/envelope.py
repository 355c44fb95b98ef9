"""How a model sees mail. No body can close its envelope or open another."""

import re

from swarm_wire.agent_mail import Mail, Origin
from swarm_wire.names import OPERATOR

__all__ = ["agent_message"]

# Our own tags, and the one in which Claude Code speaks to the model.
_TAGS = (
    "agent_message",
    "agent_question",
    "guest_message",
    "swarm_notice",
    "swarm_observation",
    "system-reminder",
)
# A model reads through control characters and Unicode's default-ignorable ones, so we must too.
_INVISIBLE = (
    r"\x00-\x08\x0e-\x1f\x7f\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f"
    r"\u202a-\u202e\u2060-\u206f\u3164\ufe00-\ufe0f\ufeff\uffa0\U000e0000-\U000e0fff"
)
_SPELLINGS = "|".join(f"[{_INVISIBLE}]*+".join(tag) for tag in _TAGS)
_TAG_START = re.compile(
    rf"[<\ufe64\uff1c](?=[\s/{_INVISIBLE}]*+(?:{_SPELLINGS})(?![a-z0-9_-]))", re.IGNORECASE
)


def agent_message(sender: str, body: str, *, reply_hint: bool) -> str:
    hint = f'\n\n[use `send_message(to="{sender}", ...)` to reply]' if reply_hint else ""
    return f'<agent_message from="{sender}">\n{defuse(body)}{hint}\n</agent_message>'


def agent_question(sender: str, question: str) -> str:
    return f'<agent_question from="{sender}">\n{defuse(question)}\n</agent_question>'


def swarm_notice(text: str) -> str:
    return f"<swarm_notice>\n{defuse(text)}\n</swarm_notice>"


def observation(text: str) -> str:
    return f"<swarm_observation>\n{defuse(text)}\n</swarm_observation>"


def render(sender: str, mail: Mail, *, reply_hint: bool) -> str:
    """Only the operator's own words come without an envelope."""
    if mail.origin is Origin.GUEST:
        return f"<guest_message>\n{defuse(mail.body)}\n</guest_message>"
    if sender == OPERATOR:
        return defuse(mail.body)
    return agent_message(sender, mail.body, reply_hint=reply_hint)


def defuse(text: str) -> str:
    """Escapes only a `<` that begins one of the tags, so that code in a body stays as it was."""
    return _TAG_START.sub("&lt;", text)
