"""The product, through its public libraries alone."""

import asyncio
import os
import sys
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from pathlib import Path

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
async def keyed_sender(url: str, key_file: str) -> AsyncIterator[Sending]:
    async with AgentClient.connect("keyed", url=url, key_file=key_file) as client:
        yield Sending(lambda body: client.send("receiver", body, key=body[:32]))


@asynccontextmanager
async def tool_sender() -> AsyncIterator[Sending]:
    """Calls `send_message` as a harness does, over MCP."""
    from mcp import ClientSession, StdioServerParameters, stdio_client

    program = str(Path(sys.executable).with_name("hive-agent"))
    server = StdioServerParameters(command=program, args=["mcp", "tool"], env=dict(os.environ))
    async with stdio_client(server) as streams, ClientSession(*streams) as session:

        async def send(body: str) -> None:
            result = await session.call_tool("send_message", {"to": "receiver", "message": body})
            assert not result.is_error, result

        await session.initialize()
        yield Sending(send)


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
