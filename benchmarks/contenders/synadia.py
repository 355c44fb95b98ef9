"""Synadia's agent protocol: a prompt over core NATS, to a service that answers with nothing."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from synadia_ai.agent_service import AgentService, PromptStream
from synadia_ai.agents import Agents, Envelope

from benchmarks.contenders.floor import connected
from benchmarks.contenders.mail_ends import Receiving, Sending


@asynccontextmanager
async def sender(url: str, key_file: str) -> AsyncIterator[Sending]:
    async with connected(url, key_file) as client:
        (agent,) = await Agents(nc=client).discover()

        async def send(body: str) -> None:
            async for _ in agent.prompt(body):
                pass

        yield Sending(send)


@asynccontextmanager
async def receiver(url: str, key_file: str) -> AsyncIterator[Receiving]:
    receiving = Receiving()

    async def on_prompt(envelope: Envelope, _: PromptStream) -> None:
        receiving.take(envelope.prompt)

    async with connected(url, key_file) as client:
        service = AgentService(agent="bench", owner="bench", session_name="receiver", nc=client)
        service.on_prompt(on_prompt)
        await service.start()
        yield receiving
