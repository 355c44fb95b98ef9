"""The whole swarm at a glance: each header, beside what was requested and what is waiting."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec.structs import replace

from swarm_controller.store import jetstream, mailboxes, progress, project_alerts
from swarm_controller.store.counting import for_each
from swarm_controller.store.directory import DirectoryReader
from swarm_controller.store.jetstream import StreamInfo
from swarm_controller.views.inference import read_inference
from swarm_wire import agent_dead, agent_mail
from swarm_wire.agent_control import DEFAULT_BUDGET_USD, LOW_BUDGET_SHARE, AgentControl
from swarm_wire.agent_inference import AgentInference, Source
from swarm_wire.agent_state import NEVER_RAN, STOPPED, Header, TurnState
from swarm_wire.alerts import OUTLASTING, Alert, AlertCode
from swarm_wire.client.link import Link
from swarm_wire.errors import Undecodable
from swarm_wire.money import dollars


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
    task_alerts: tuple[Alert, ...] = ()
    shared_budgets: int = 0
    """How many it draws on."""

    @property
    def alerts(self) -> list[Alert]:
        """All that is wrong with it: those in its header, and those that show from outside."""
        return list(_alerts_of(self))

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
            and not (wanted is None and name in header.carried)
        ]

    def to_json(self) -> dict[str, Any]:
        """The header's fields, with the others beside them."""
        flat: dict[str, Any] = msgspec.to_builtins(self)
        del flat["task_alerts"]
        return {**flat.pop("header"), **flat, "alerts": msgspec.to_builtins(self.alerts)}


async def read(link: Link, reader: DirectoryReader, agents: list[str]) -> list[AgentStatus]:
    # This also sets the link's clock, by which headers are judged.
    info = await jetstream.stream_info(link, agent_dead.STREAM, by_subject=True)
    dead = (info.state.subjects if info else None) or {}
    members = (reader.last_directory or await reader.directory()).agents
    projects = {one for agent in agents if agent in members for one in members[agent].projects}
    of_tasks = await project_alerts.read(link, sorted(projects))

    async def one(agent: str) -> AgentStatus:
        requested = AgentInference()
        with suppress(Undecodable):  # The agent's header says so.
            requested = (await read_inference(link, agent)).inference
        control = AgentControl()
        with suppress(Undecodable):
            control = await mailboxes.read_control(link, agent)
        spent = (await progress.read(link, agent)).spent_today(link.now(), control.zone)
        mailbox = await jetstream.stream_info(link, agent_mail.stream(agent)) or StreamInfo()
        header, pending = await reader.header(agent), mailbox.state.messages
        control = _with_carried(control, header)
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
            tuple(of_tasks.get(agent, ())),
            len(control.allowances),
        )

    return await for_each("reading", one, agents)


def budget_is_low(spent_usd: float, budget_usd: float) -> bool:
    """Not once it is spent, which the agent says itself."""
    return round(budget_usd * LOW_BUDGET_SHARE, 9) <= spent_usd < budget_usd


def _with_carried(control: AgentControl, header: Header) -> AgentControl:
    """What the broker has lost was still requested. Its default must not pass for a new request."""
    if "paused" in header.carried:
        control = replace(control, paused=True)
    if "budget_usd" in header.carried and control.budget_usd == DEFAULT_BUDGET_USD:
        control = replace(control, budget_usd=header.budget_usd)
    return control


def _alerts_of(status: AgentStatus) -> Iterator[Alert]:
    """With those that an agent cannot raise itself, since it is down or cannot know."""
    header, agent = status.header, status.header.agent
    offline = header.turn_state == TurnState.OFFLINE
    if offline and (status.unread or header.reason not in (NEVER_RAN, STOPPED)):
        why = f" ({header.reason})" if header.reason else ""
        mail = f" with {status.pending} message(s)" if status.pending else ""
        mend = f"start it, with `swarm-controller up` or `hive-agent run {agent}`"
        yield Alert(AlertCode.OFFLINE, f"it is offline{why}{mail}", mend)
    yield from (alert for alert in header.alerts if not offline or alert.code in OUTLASTING)
    spent, budget = status.spend_today_usd, status.requested_budget_usd
    if budget and budget_is_low(spent, budget):
        text = f"it has spent {dollars(spent)} of its daily budget of {dollars(budget)}"
        mend = f"raise it with `swarm-controller set-budget {agent} USD`, or it parks at the limit"
        yield Alert(AlertCode.BUDGET_LOW, text, mend)
    if status.mail_lost:
        yield _mail_lost(agent, status.mail_lost)
    if status.mailbox_shut:
        yield Alert(AlertCode.MAILBOX_SHUT, "its mailbox is shut", "run `apply`")
    if status.mailbox_full:
        text = f"its mailbox is full with {status.pending}, and refuses more"
        mend = f"let it work them off, or raise `swarm-controller set-limits {agent} --max-pending`"
        yield Alert(AlertCode.MAILBOX_FULL, text, mend)
    if status.dead_letters:
        mend = f"see `swarm-controller dead-letters list {agent}`; replay or drop each"
        yield Alert(AlertCode.DEAD_LETTERS, f"{status.dead_letters} dead letter(s)", mend)
    yield from status.task_alerts


def _mail_lost(agent: str, count: int) -> Alert:
    return Alert(
        AlertCode.MAIL_LOST,
        f"the broker has lost {count} message(s) that it had accepted for it",
        f"`swarm-controller logs {agent}` shows each; send them again, check the broker's disk, "
        f"and run `swarm-controller dismiss {agent}`",
    )
