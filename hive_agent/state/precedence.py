"""Which model and effort win. Each resolves on its own, and the first source that has it wins."""

from collections.abc import Iterable
from dataclasses import dataclass

from swarm_wire.agent_inference import Effective, Effort, Source


@dataclass(frozen=True)
class Choice:
    """What one source says."""

    model: str | None = None
    effort: str | None = None


def resolve(swarm: Choice, declared: Choice, local: Choice, default_model: str) -> Effective:
    choices = (swarm, declared, local, Choice(default_model, Effort.MEDIUM))
    model, model_source = _first(choice.model for choice in choices)
    effort, effort_source = _first(choice.effort for choice in choices)
    return Effective(model, effort, model_source, effort_source)


def _first(values: Iterable[str | None]) -> tuple[str, Source]:
    return next((str(value), source) for value, source in zip(values, Source, strict=True) if value)
