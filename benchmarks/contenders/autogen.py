"""AutoGen's gRPC runtime, whose host takes the place of the broker."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from autogen_core import (
    AgentId,
    MessageContext,
    RoutedAgent,
    TopicId,
    TypeSubscription,
    message_handler,
    try_get_known_serializers_for_type,
)
from autogen_ext.runtimes.grpc import GrpcWorkerAgentRuntime, GrpcWorkerAgentRuntimeHost

from benchmarks.contenders.mail_ends import Receiving, Sending


@dataclass
class Body:
    text: str


@asynccontextmanager
async def host(address: str) -> AsyncIterator[None]:
    server = GrpcWorkerAgentRuntimeHost(address)
    server.start()
    yield


@asynccontextmanager
async def sender(address: str) -> AsyncIterator[Sending]:
    runtime = await _joined(address)
    yield Sending(
        lambda body: runtime.send_message(Body(body), AgentId("receiver", "bench")),
        faster=lambda body: runtime.publish_message(Body(body), TopicId("mail", "bench")),
    )


@asynccontextmanager
async def receiver(address: str) -> AsyncIterator[Receiving]:
    runtime, receiving = await _joined(address), Receiving()

    class Receiver(RoutedAgent):
        @message_handler
        async def on_body(self, message: Body, ctx: MessageContext) -> Body:
            receiving.take(message.text)
            return Body("")

    await Receiver.register(runtime, "receiver", lambda: Receiver("counts mail"))
    await runtime.add_subscription(TypeSubscription("mail", "receiver"))
    yield receiving


async def _joined(address: str) -> GrpcWorkerAgentRuntime:
    runtime = GrpcWorkerAgentRuntime(address)
    runtime.add_message_serializer(try_get_known_serializers_for_type(Body))
    await runtime.start()
    return runtime
