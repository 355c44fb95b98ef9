"""What the operator lets subagents do. Each refusal tells the model what it may do instead."""

from collections.abc import Sequence

from hive_agent.core.toolbox import ToolError
from swarm_wire.agent_control import AgentControl, Relation
from swarm_wire.errors import SubagentCode

MAX_DEPTH = 3
MAX_ROUNDS = 100
"""A result keeps the hop of its task, so `max_hops` cannot end a loop of spawning."""


def choose_model(named: str | None, parents: str, allowed: Sequence[str] | None) -> str:
    """With none named it is the parent's, if that is allowed, and else the first that is."""
    if allowed is None:
        return named or parents
    if not allowed:
        advice = "The operator allows subagents no model. Do the work yourself."
        raise ToolError(SubagentCode.MODEL_NOT_ALLOWED, advice)
    if named is not None and named not in allowed:
        advice = f"Subagents may not run on {named}. Allowed: {', '.join(allowed)}."
        raise ToolError(SubagentCode.MODEL_NOT_ALLOWED, advice)
    return named or (parents if parents in allowed else allowed[0])


def has_room(running: int, most: int | None) -> bool:
    return most is None or running < most


def check_start(running: int, most: int | None, depth: int, rounds: int) -> None:
    if depth > MAX_DEPTH:
        advice = (
            f"Subagents go {MAX_DEPTH} levels deep, and you are the last. Do the work yourself."
        )
        raise ToolError(SubagentCode.TOO_DEEP, advice)
    if rounds > MAX_ROUNDS:
        advice = f"{MAX_ROUNDS} subagents in a row have each led to another. End your turn."
        raise ToolError(SubagentCode.TOO_MANY_ROUNDS, advice)
    if most == 0:
        advice = "The operator allows no subagents (max_subagents is 0). Do the work yourself."
        raise ToolError(SubagentCode.TOO_MANY, advice)
    if not has_room(running, most):
        advice = (
            f"At most {most} subagents may run at once in the whole tree, and {running} do. "
            "Do the work yourself, or end your turn and spawn it when a result has come."
        )
        raise ToolError(SubagentCode.TOO_MANY, advice)


def why_it_cannot_run(model: str, allowed: Sequence[str] | None, most: int | None) -> str | None:
    """A reason that waiting does not mend."""
    if most == 0:
        return "the operator allows no subagents now"
    if allowed is not None and model not in allowed:
        return f"subagents may no longer run on {model} (allowed: {', '.join(allowed) or 'none'})"
    return None


def relation(sender: str, senders_parent: str | None, to: str, its_parent: str | None) -> Relation:
    if to == senders_parent:
        return Relation.PARENT
    if its_parent == sender:
        return Relation.CHILD
    return Relation.SIBLING if its_parent == senders_parent else Relation.ANY


def may_mail(to: Relation, control: AgentControl) -> bool:
    """A rule that names the relation beats `*`, and of two alike, deny wins."""
    for label in (to, Relation.ANY):
        if label in control.subagent_mail_deny:
            return False
        if label in control.subagent_mail_allow:
            return True
    return False
