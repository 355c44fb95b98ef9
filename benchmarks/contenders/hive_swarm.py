"""The product, through its public libraries alone."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager

from benchmarks.contenders.mail_ends import Receiving, Sending
from benchmarks.contenders.timing import Timing
from swarm_controller import Controller
from swarm_wire import MailRefused
from swarm_wire.client import AgentClient


@asynccontextmanager
async def sender(url: str, key_file: str, patient: bool = False) -> AsyncIterator[Sending]:
    """Only a `patient` one tries again when the inbox is full."""
    async with AgentClient.connect("sender", url=url, key_file=key_file) as client:

        async def send_patiently(body: str) -> object:
            while True:
                try:
                    return await client.send("receiver", body)
                except MailRefused as refusal:
                    if not refusal.retryable:
                        raise
                await asyncio.sleep(0.05)

        yield Sending(send_patiently if patient else lambda body: client.send("receiver", body))


@asynccontextmanager
async def receiver(url: str, key_file: str) -> AsyncIterator[Receiving]:
    receiving = Receiving()
    async with AgentClient.connect("receiver", url=url, key_file=key_file) as client:

        async def receive() -> None:
            while True:
                message = await client.receive()
                receiving.take(message.body)
                await client.ack(message)

        task = asyncio.create_task(receive())
        yield receiving
        task.cancel()


@asynccontextmanager
async def controller(agent: str) -> AsyncIterator[Timing]:
    async with Controller.connect() as swarm, aclosing(swarm.watch(agent)) as headers:

        async def set_model(number: int) -> None:
            await swarm.set_model(agent, model := f"model-{number}")
            while (await anext(headers)).model != model:
                pass

        await anext(headers)
        yield Timing(set_model)


@asynccontextmanager
async def asker(agent: str) -> AsyncIterator[Timing]:
    async with Controller.connect() as swarm:

        async def ask(number: int) -> None:
            receipt = await swarm.send(agent, f"question {number}")
            answer = await swarm.wait_for_answer(agent, receipt, timeout=60)
            assert f"question {number}" in answer.text, answer

        yield Timing(ask)
