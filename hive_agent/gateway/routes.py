"""Tells a program's calls of the model from its requests to the proxy."""

from contextlib import suppress

import h11
from anyio.abc import ByteStream

from hive_agent.gateway import model_route, proxy
from hive_agent.gateway.gateway import Session
from hive_agent.gateway.http_server import Client


async def serve(session: Session, stream: ByteStream, forward_to: int | None) -> None:
    if forward_to:
        return await proxy.forward(session, stream, forward_to)
    client = Client(stream)
    with suppress(h11.ProtocolError):
        async for request in client.requests():
            # A client that ignores NO_PROXY asks for the gateway by way of the gateway.
            target = request.target.decode().removeprefix(f"http://127.0.0.1:{session.port}")
            if target.startswith("/") or not session.isolated:
                await model_route.serve(session, client, request, target)
            else:
                await proxy.serve(session, client, request)
    return None
