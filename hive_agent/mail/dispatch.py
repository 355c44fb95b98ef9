"""Where mail comes in. A message waits in the inbox for a turn; an ask is answered at once."""

from collections.abc import Callable, Coroutine
from dataclasses import dataclass

from anyio.abc import TaskGroup

from hive_agent.core.journal import Journal
from hive_agent.mail.dead_letters import DeadLetters
from hive_agent.mail.inbox import Inbox, Letter
from hive_agent.mail.peer_asks import PeerAsks
from hive_agent.state.alerts import Alerts
from hive_agent.state.progress import ProgressKeeper
from swarm_host.lifetime import task_group
from swarm_wire.agent_events import EventType
from swarm_wire.agent_mail import Ask, AskAnswer
from swarm_wire.alerts import Alert, AlertCode
from swarm_wire.client.event_log import EventLog
from swarm_wire.client.mailbox import Delivery, Mailbox
from swarm_wire.errors import Undecodable


@dataclass
class Dispatch:
    agent: str
    mailbox: Mailbox
    journal: Journal
    events: EventLog
    progress: ProgressKeeper
    alerts: Alerts
    inbox: Inbox
    dead_letters: DeadLetters
    own_asks: PeerAsks
    answer_ask: Callable[[Delivery, Ask], Coroutine[None, None, None]]

    async def run_forever(self) -> None:
        async with task_group() as answering:
            while True:
                deliveries = await self.mailbox.receive()
                if not self.mailbox.problem:
                    self.report_mailbox()
                # Until then, the journal may be that of a removed agent of this name.
                while deliveries and not self.progress.caught_up:
                    await self.progress.changed.wait()
                for delivery in deliveries:
                    await self._dispatch(delivery, answering)
                self.inbox.changed.notify()  # The mailbox may have settled.

    def report_mailbox(self) -> None:
        problem = self.mailbox.problem
        text, mend = f"cannot reach its mailbox ({problem})", "check its key, and run `apply`"
        self.alerts.set("mailbox", Alert(AlertCode.BROKER_REFUSES, text, mend) if problem else None)

    async def _dispatch(self, delivery: Delivery, answering: TaskGroup) -> None:
        sender, content = delivery.sender, delivery.content
        if isinstance(content, Undecodable):
            self.dead_letters.add(delivery, str(content))
        elif self.journal.past(delivery.key).done:
            self.events.add_mail(EventType.DROPPED, sender, self.agent, content, code="duplicate")
            await self.mailbox.ack(delivery)
        elif isinstance(content, Ask):
            answering.start_soon(self.answer_ask, delivery, content)
        elif isinstance(content, AskAnswer):
            await self.own_asks.on_answer(delivery, content)
        else:
            self.inbox.put([Letter(sender, content, delivery.stored_at, delivery)])
