"""What an agent runs on: KV `agent-inference`, one key per agent.

Only the controller writes. An agent reads its own key with one DIRECT.GET, never a watch. An absent
field means "not set at swarm level", not "use a default".
"""

import re
from collections.abc import Iterable
from enum import StrEnum
from typing import Annotated

import msgspec

from swarm_wire import jetstream
from swarm_wire.codec import Payload
from swarm_wire.declared import Setting, declared
from swarm_wire.errors import InvalidInput

__all__ = [
    "BUCKET",
    "STREAM",
    "AgentInference",
    "Effective",
    "Effort",
    "Source",
    "direct_get_subject",
    "key_subject",
]

BUCKET = "agent-inference"
STREAM = jetstream.bucket_stream(BUCKET)

MODEL_ALIASES = ("fable", "haiku", "opus", "sonnet")
MAX_SUBAGENTS = 2**32 - 1
MAX_SUBAGENT_MODELS = 64

# Wide enough for `opus[1m]`, a Bedrock ARN and a Vertex id; never a flag or a second word.
_MODEL = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.:/@+=\[\]-]{0,255}")


def key_subject(agent: str) -> str:
    return jetstream.key_subject(BUCKET, agent)


def direct_get_subject(agent: str) -> str:
    return jetstream.direct_get_subject(STREAM, key_subject(agent))


class Effort(StrEnum):
    """Listed in ascending order."""

    LOW = "low"
    MEDIUM = "medium"
    HIGH = "high"
    XHIGH = "xhigh"
    MAX = "max"


class Source(StrEnum):
    """Where a setting came from. The first of these that has a value wins."""

    SWARM = "swarm"
    AGENT_NIX = "agent_nix"
    LOCAL_FILE = "local_file"
    DEFAULT = "default"


def parse_model(text: str) -> str:
    """A model as a person typed it: blanks, and capitals in an alias, are forgiven."""
    model = text.strip()
    if not _MODEL.fullmatch(model):
        raise InvalidInput(
            f"{text[:80]!r} is not a model",
            f"give an alias ({', '.join(MODEL_ALIASES)}) or a model id, in one "
            "word that does not begin with '-'",
        )
    return model.lower() if model.lower() in MODEL_ALIASES else model


def parse_effort(text: str) -> Effort:
    try:
        return Effort(text.strip().lower())
    except ValueError:
        raise InvalidInput(f"{text[:80]!r} is not an effort", f"use {', '.join(Effort)}") from None


def _parse_models(models: Iterable[str]) -> list[str]:
    named = [models] if isinstance(models, str) else models
    allowed = list(dict.fromkeys(map(parse_model, named)))
    if len(allowed) > MAX_SUBAGENT_MODELS:
        raise InvalidInput(f"name at most {MAX_SUBAGENT_MODELS} models")
    return allowed


def _models_in(text: str) -> list[str] | None:
    names = [part.strip() for part in text.split(",") if part.strip()]
    words = {name.lower() for name in names} & {"none", "[]", "any", "all"}
    if not names or (words and len(names) > 1):
        raise InvalidInput("name the models, like haiku,sonnet", "or say none, or any")
    if words & {"any", "all"}:
        return None
    return [] if words else names


def _parse_count(most: int) -> int:
    if not 0 <= most <= MAX_SUBAGENTS:
        raise InvalidInput(f"max_subagents must be from 0 to {MAX_SUBAGENTS}")
    return most


def likely_meant(model: str) -> str | None:
    """The known model of which this looks like a slip. The page's `models.js` has the same rule."""
    typed = model.lower()
    meant = typed
    if alias := re.fullmatch(r"([^\[]+)(\[.*)?", typed):
        meant = (_nearest(alias[1], MODEL_ALIASES) or alias[1]) + (alias[2] or "")
    if full := re.fullmatch(r"([a-z]+)-([a-z]+)(-.*)", typed):
        maker, family = _nearest(full[1], ["claude"]), _nearest(full[2], MODEL_ALIASES)
        meant = f"{maker}-{family}{full[3]}" if maker and family else typed
    return meant if meant != typed else None


def _nearest(word: str, known: Iterable[str]) -> str | None:
    return next((name for name in known if _is_within(1 + (len(name) > 5), word, name)), None)


def _is_within(slips: int, one: str, other: str) -> bool:
    """A slip is a letter too many, too few or wrong, or two that have changed places."""
    while one and one[:1] == other[:1]:
        one, other = one[1:], other[1:]
    if one == other or not slips:
        return one == other
    steps = [(1, 0), (0, 1), (1, 1)] + [(2, 2)] * (one[:2] == other[:2][::-1])
    return any(_is_within(slips - 1, one[ours:], other[theirs:]) for ours, theirs in steps)


def _doubt_about(model: str) -> str | None:
    meant = likely_meant(model)
    return meant and f"{model!r} is no model that is known here; did you mean {meant}?"


class AgentInference(Payload, frozen=True):
    """What the operator requested."""

    model: Annotated[
        str | None,
        Setting(
            summary="Set the model, from each agent's next turn on.",
            takes=str,
            parse=parse_model,
            argument="model",
            choices=MODEL_ALIASES,
            warning=_doubt_about,
        ),
    ] = None
    effort: Annotated[
        Effort | None,
        Setting(
            summary="Set the effort, from each agent's next turn on.",
            takes=str,
            parse=parse_effort,
            argument="effort",
            argument_help=", ".join(Effort),
            choices=tuple(map(str, Effort)),
        ),
    ] = None
    subagent_models: Annotated[
        list[str] | None,
        Setting(
            summary="Set the models that subagents may run on.",
            takes=list[str],
            parse=_parse_models,
            argument="models",
            argument_help="haiku,sonnet; or none; or any",
            from_text=_models_in,
        ),
    ] = None
    max_subagents: Annotated[
        Annotated[int, msgspec.Meta(ge=0, le=MAX_SUBAGENTS)] | None,
        Setting(
            summary="Set how many subagents may run at once.",
            takes=int,
            parse=_parse_count,
            argument="count",
            argument_help="`unset AGENTS max_subagents` lifts the cap.",
        ),
    ] = None


SETTINGS = declared(AgentInference, Setting)


class Effective(Payload, frozen=True):
    """What is in effect. It decodes out of a whole header."""

    model: str
    effort: str
    model_source: Source
    effort_source: Source
