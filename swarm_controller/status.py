"""The whole swarm at a glance: each header, beside what was requested and what is waiting."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import msgspec

from swarm_controller import alerts, jetstream, mailboxes, progress, settings
from swarm_controller.headway import for_each
from swarm_controller.jetstream import StreamInfo
from swarm_controller.roster import Roster
from swarm_wire import agent_dead, agent_mail
from swarm_wire.agent_control import AgentControl
from swarm_wire.agent_inference import AgentInference, Source
from swarm_wire.agent_progress import day_of
from swarm_wire.agent_state import Header, TurnState
from swarm_wire.alerts import Alert
from swarm_wire.client.link import Link
from swarm_wire.errors import Undecodable


@dataclass(frozen=True)
class AgentStatus:
    header: Header
    pending: int
    """Mail in its mailbox, including what the running turn has taken."""
    dead_letters: int
    requested: AgentInference
    mailbox_shut: bool
    """A change of its caps is under way, or was cut short. `apply` finishes it."""
    spend_today_usd: float
    """Unlike the header's, this is right for an agent that has been offline since yesterday."""
    requested_budget_usd: float | None
    requested_pause: bool
    mailbox_full: bool = False
    unread: bool = False
    """Whether it is offline with mail that would start a turn."""
    mail_lost: int = 0

    @property
    def alerts(self) -> list[Alert]:
        """All that is wrong with it: those in its header, and those that show from outside."""
        return list(alerts.of(self))

    @property
    def not_in_effect(self) -> list[str]:
        """Those of `model` and `effort` in which the header differs from what was requested."""
        header, requested = self.header, self.requested
        settings = {
            "model": (requested.model, header.model, header.model_source),
            "effort": (requested.effort, header.effort, header.effort_source),
        }
        return [
            name
            for name, (wanted, effective, source) in settings.items()
            if wanted != (effective if source is Source.SWARM else None)
        ]

    def to_json(self) -> dict[str, Any]:
        """The header's fields, with the others beside them."""
        flat: dict[str, Any] = msgspec.to_builtins(self)
        return {**flat.pop("header"), **flat, "alerts": msgspec.to_builtins(self.alerts)}


async def read(link: Link, roster: Roster, agents: list[str]) -> list[AgentStatus]:
    # This also sets the link's clock, by which headers are judged.
    info = await jetstream.stream_info(link, agent_dead.STREAM, by_subject=True)
    dead = (info.state.subjects if info else None) or {}

    async def one(agent: str) -> AgentStatus:
        requested = AgentInference()
        with suppress(Undecodable):  # The agent's header says so.
            requested = (await settings.read(link, agent)).inference
        control = AgentControl()
        with suppress(Undecodable):
            control = await mailboxes.read_control(link, agent)
        spent = (await progress.read(link, agent)).spent_on(day_of(link.now()))
        mailbox = await jetstream.stream_info(link, agent_mail.stream(agent)) or StreamInfo()
        header, pending = await roster.header(agent), mailbox.state.messages
        left = pending > 0 and header.turn_state == TurnState.OFFLINE
        return AgentStatus(
            header,
            pending,
            dead.get(agent_dead.subject(agent), 0),
            requested,
            mailboxes.is_shut(mailbox),
            spent,
            control.budget_usd,
            control.paused,
            0 < mailbox.config.get("max_msgs", 0) <= pending,
            left and await mailboxes.oldest_that_starts_a_turn(link, agent) is not None,
            control.mail_lost,
        )

    return await for_each("reading", one, agents)
