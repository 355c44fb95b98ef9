"""Mail within the tree. It meets the limits that the broker would apply, and the relation rules."""

from dataclasses import dataclass

from hive_agent.core.journal import Journal
from hive_agent.core.toolbox import Call
from hive_agent.mail.batching import inbox_size
from hive_agent.state.settings import LiveSettings
from hive_agent.subagents import policy
from hive_agent.subagents.running import Subagents
from hive_agent.subagents.tree import End, Tree
from swarm_wire import limits
from swarm_wire.agent_control import Relation
from swarm_wire.agent_events import EventType
from swarm_wire.agent_mail import Mail, Mode, Receipt, RecipientState
from swarm_wire.client.event_log import EventLog
from swarm_wire.client.ledger import Sent, earlier_try
from swarm_wire.errors import MailCode, MailRefused
from swarm_wire.names import listed, suggest


@dataclass
class TreeMail:
    journal: Journal
    events: EventLog
    settings: LiveSettings
    tree: Tree
    subagents: Subagents

    def is_for_the_tree(self, to: str, call: Call) -> bool:
        return call.subagent is not None or to.startswith(f"{self.tree.root}/")

    def send(self, to: str, mail: Mail, call: Call) -> Receipt:
        """Raises `MailRefused`."""
        sender, turn = call.subagent or self.tree.root, call.chain.turn
        if to == Relation.PARENT:
            to = self.tree.parent_of(sender) or to
        with self.events.logging_refusal(sender, to, mail, turn):
            if earlier_try(self.journal, to, mail):
                return Receipt(mail.id, mail.mode, RecipientState.QUEUED, duplicate=True)
            limits.check_mail(mail, self.settings.control)
            self._check_route(sender, to)
            self._check_caps(sender, to, mail)
        state = self._state_of(to, mail)
        with self.journal.transaction():
            self.journal.record(mail.id, Sent.of(to, mail, turn, accepted=True))
            self.tree.post(to, sender, mail, call.rounds)
        self.events.add_mail(EventType.ACCEPTED, sender, to, mail, turn=turn)
        return Receipt(mail.id, mail.mode, state)

    def _check_route(self, sender: str, to: str) -> None:
        tree, control = self.tree, self.settings.control
        if to == sender:
            raise MailRefused(MailCode.SELF_SEND, "That is your own handle. Name another.")
        if to not in tree.inboxes and not to.startswith(f"{tree.root}/"):
            advice = (
                f"Only {tree.root} talks to other agents. Put it in your result, or mail your "
                f"parent, {tree.parent_of(sender)}."
            )
            raise MailRefused(MailCode.NOT_TREE_PEER, advice)
        if to not in tree.inboxes:
            hint = suggest(to, tree.subagents.keys() - {sender})
            raise MailRefused(MailCode.UNKNOWN_SESSION, f"No subagent is {to[:80]!r}; {hint}")
        relation = policy.relation(sender, tree.parent_of(sender), to, tree.parent_of(to))
        if not policy.may_mail(relation, control):
            allowed = listed(one for one in Relation if policy.may_mail(one, control))
            advice = f"The operator does not let you mail {to} ({relation}). Allowed: {allowed}."
            raise MailRefused(MailCode.FORBIDDEN, advice)
        if to != tree.root and tree.subagents[to].end is End.STOPPED:
            raise MailRefused(MailCode.UNKNOWN_SESSION, f"{to} was stopped. Spawn a new one.")
        if to != tree.root and (why := self.subagents.why_it_cannot_wake(to)):
            raise MailRefused(MailCode.FORBIDDEN, f"{to} cannot be woken: {why}.")

    def _check_caps(self, sender: str, to: str, mail: Mail) -> None:
        control, letters = self.settings.control, self.tree.inboxes[to].letters
        if len(letters) >= inbox_size(control.max_pending):
            raise limits.inbox_full(to)
        lane = (sender, mail.mode.kind)
        in_flight = sum((letter.sender, letter.mail.mode.kind) == lane for letter in letters)
        if 0 < control.max_inflight_per_pair <= in_flight:
            raise limits.inflight_full(to)

    def _state_of(self, to: str, mail: Mail) -> RecipientState:
        if any(letter.taken for letter in self.tree.inboxes[to].letters):
            return RecipientState.RUNNING
        if to != self.tree.root and self.subagents.state(to) in tuple(End):
            wakes = mail.mode is not Mode.NOTE
            return RecipientState.WAKING_FINISHED if wakes else RecipientState.QUEUED
        return RecipientState.QUEUED
