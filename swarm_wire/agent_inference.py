"""What an agent runs on: KV `agent-inference`, one key per agent.

Only the controller writes. An agent reads its own key with one DIRECT.GET, never a watch. An absent
field means "not set at swarm level", not "use a default".
"""

import re
from enum import StrEnum
from typing import Annotated

import msgspec

from swarm_wire import jetstream
from swarm_wire.codec import Payload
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


class AgentInference(Payload, frozen=True):
    """What the operator requested."""

    model: str | None = None
    effort: Effort | None = None
    subagent_models: list[str] | None = None
    max_subagents: Annotated[int, msgspec.Meta(ge=0, le=MAX_SUBAGENTS)] | None = None


class Effective(Payload, frozen=True):
    """What is in effect. It decodes out of a whole header."""

    model: str
    effort: str
    model_source: Source
    effort_source: Source


def typed_model(text: str) -> str:
    """A model as a person typed it: blanks, and capitals in an alias, are forgiven."""
    model = text.strip()
    if not _MODEL.fullmatch(model):
        raise InvalidInput(
            f"{text[:80]!r} is not a model; give an alias ({', '.join(MODEL_ALIASES)}) "
            "or a model id, in one word that does not begin with '-'"
        )
    return model.lower() if model.lower() in MODEL_ALIASES else model


def typed_effort(text: str) -> Effort:
    try:
        return Effort(text.strip().lower())
    except ValueError:
        raise InvalidInput(f"{text[:80]!r} is not an effort; use {', '.join(Effort)}") from None
