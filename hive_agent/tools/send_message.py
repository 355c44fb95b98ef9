"""`send_message`."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import msgspec

from hive_agent.core.journal import Journal
from hive_agent.core.toolbox import Arguments, Call, Definition, ToolError
from hive_agent.mail.outbox import Outbox
from hive_agent.subagents.mail import TreeMail
from swarm_wire.agent_mail import Mode, Receipt
from swarm_wire.client.ledger import digest_of
from swarm_wire.client.sender import Sender
from swarm_wire.errors import MailCode, MailRefused

_DESCRIPTION = """\
Send mail. `to` is another agent's name, or a handle in your tree of subagents. It returns once \
the mail is stored, not once it is read; a reply, if any, comes as new mail. `mode` is steer (the \
default: it joins the recipient's running turn, or starts one), queue (it waits for the \
recipient's next turn) or note (it rides along with the next turn and starts none). Never send \
acknowledgements."""


class SendArguments(Arguments):
    to: str
    message: str
    mode: Literal["steer", "queue", "note"] | None = None


@dataclass
class SendMessage:
    definition: ClassVar = Definition(
        "send_message", _DESCRIPTION, SendArguments, MailCode.INVALID_ARGUMENTS
    )

    sender: Sender
    journal: Journal
    outbox: Outbox
    tree_mail: TreeMail

    async def call(self, arguments: SendArguments, call: Call) -> Receipt:
        to, turn, mode = arguments.to, call.chain.turn, Mode(arguments.mode or Mode.STEER)
        mail = self.sender.compose(arguments.message, mode, call.chain, call.id)
        # A model's own retry is a new tool call, and must not deliver what the last one may have.
        if earlier := self.journal.unconfirmed(turn, digest_of(to, mail)):
            mail = msgspec.structs.replace(mail, id=earlier)
        in_the_tree = self.tree_mail.is_for_the_tree(to, call)
        try:
            if in_the_tree:
                return self.tree_mail.send(to, mail, call)
            return await self.outbox.send(to, mail, turn)
        except MailRefused as refusal:
            if in_the_tree and refusal.code is MailCode.MAX_HOPS_EXCEEDED:
                self.outbox.stopped_chains.report_among_subagents(to)
            raise ToolError(refusal.code, refusal.advice) from None
