"""Sorts what the mailbox delivers: mail waits for a turn, and an ask is answered beside it."""

from hive_agent.asks import Asks
from hive_agent.dead_letters import DeadLetters
from hive_agent.inbox import Inbox, Letter
from hive_agent.parts import Parts
from swarm_wire.agent_events import EventType
from swarm_wire.agent_mail import Ask, AskAnswer
from swarm_wire.errors import Undecodable


async def sort_forever(parts: Parts, inbox: Inbox, asks: Asks, dead_letters: DeadLetters) -> None:
    while True:
        deliveries = await parts.mailbox.receive()
        while deliveries and not parts.progress.caught_up:  # The journal may be a removed agent's.
            await parts.bell.wait()
        for delivery in deliveries:
            sender, content = delivery.sender, delivery.content
            if isinstance(content, Undecodable):
                dead_letters.add(delivery, str(content))
            elif parts.journal.past(delivery.key).done:
                name = parts.spec.name
                parts.events.add_mail(EventType.DROPPED, sender, name, content, code="duplicate")
                await parts.mailbox.ack(delivery)
            elif isinstance(content, Ask):
                asks.on_ask(delivery, content)
            elif isinstance(content, AskAnswer):
                await asks.on_answer(delivery, content)
            else:
                inbox.put([Letter(sender, content, delivery.stored_at, delivery)])
        parts.bell.ring()  # The mailbox may have settled.
