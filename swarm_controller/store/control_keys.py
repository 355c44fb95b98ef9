"""Writes agents' control keys."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

from swarm_controller.store import buckets
from swarm_controller.store.audited_keys import AuditedChange, fields_of
from swarm_wire.agent_control import BUCKET, LASTING, AgentControl
from swarm_wire.agent_progress import Question
from swarm_wire.client.link import Link
from swarm_wire.codec import decode
from swarm_wire.errors import Undecodable

Edit: TypeAlias = Callable[[AgentControl], Mapping[str, object]]
"""Gives the fields to set. It is called again if another write came first."""

_COUNTERS = ("resumes", "dismissals")


@dataclass(frozen=True)
class ControlChange:
    """What an agent's control key holds after a write."""

    agent: str
    control: AgentControl
    revision: int


async def change(
    link: Link, action: str, agents: Iterable[str], edit: Edit, answering: Question | None = None
) -> list[ControlChange]:
    """For what the operator decides. `action` and `answering` are for the audit log."""
    decides = [name for name in edit(AgentControl()) if name in LASTING]
    # Not its text, in which an agent may quote any secret that it has seen.
    about = f"{answering.kind} {answering.id}" if answering else None
    audited = AuditedChange(link, action, BUCKET, partial(_shown, answering), decides, about)
    written = await audited.make(dict.fromkeys(agents, on_bytes(edit)))
    return [
        ControlChange(agent, decode(value, AgentControl), revision)
        for agent, (value, revision) in written.items()
    ]


async def keep_books(link: Link, agent: str, edit: Edit) -> None:
    """For what the controller keeps there by itself."""
    _, revision = await buckets.rewrite(link, BUCKET, agent, on_bytes(edit))
    await buckets.signal(link, BUCKET, agent, revision)


def on_bytes(edit: Edit) -> buckets.Edit:
    def edit_bytes(old: bytes) -> bytes:
        control = AgentControl()
        with suppress(Undecodable):  # The edit may be what mends it.
            control = decode(old, AgentControl)
        return buckets.merge(old, AgentControl, edit(control))

    return edit_bytes


def _shown(question: Question | None, value: bytes) -> dict[str, object]:
    fields = fields_of(AgentControl, value)
    fields["answer"] = fields.pop("answers", {}).get(question and question.id)
    return {name: one for name, one in fields.items() if name not in _COUNTERS}
