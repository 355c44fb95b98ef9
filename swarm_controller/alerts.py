"""The alerts that an agent cannot raise itself, since it is down or cannot know."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from swarm_wire.agent_state import NEVER_RAN, STOPPED, TurnState
from swarm_wire.alerts import OUTLASTING, Alert, AlertCode

if TYPE_CHECKING:
    from swarm_controller.status import AgentStatus


def of(status: "AgentStatus") -> Iterator[Alert]:
    """With those of its header."""
    header, agent = status.header, status.header.agent
    offline = header.turn_state == TurnState.OFFLINE
    if offline and (status.unread or header.reason not in (NEVER_RAN, STOPPED)):
        why = f" ({header.reason})" if header.reason else ""
        mail = f" with {status.pending} message(s)" if status.pending else ""
        mend = f"start it, with `swarm-controller up` or `hive-agent run {agent}`"
        yield Alert(AlertCode.OFFLINE, f"it is offline{why}{mail}", mend)
    yield from (alert for alert in header.alerts if not offline or alert.code in OUTLASTING)
    if status.mail_lost:
        yield mail_lost(agent, status.mail_lost)
    if status.mailbox_shut:
        yield Alert(AlertCode.MAILBOX_SHUT, "its mailbox is shut", "run `apply`")
    if status.mailbox_full:
        text = f"its mailbox is full with {status.pending}, and refuses more"
        mend = f"let it work them off, or raise `swarm-controller set-limits {agent} --max-pending`"
        yield Alert(AlertCode.MAILBOX_FULL, text, mend)
    if status.dead_letters:
        mend = f"see `swarm-controller dead-letters list {agent}`; replay or drop each"
        yield Alert(AlertCode.DEAD_LETTERS, f"{status.dead_letters} dead letter(s)", mend)


def mail_lost(agent: str, count: int) -> Alert:
    return Alert(
        AlertCode.MAIL_LOST,
        f"the broker has lost {count} message(s) that it had accepted for it",
        f"`swarm-controller logs {agent}` shows each; send them again, check the broker's disk, "
        f"and run `swarm-controller dismiss {agent}`",
    )
