"""A program's call of the model: adds the key, streams both ways, and has the call charged."""

import json
import re
from collections.abc import AsyncIterator
from contextlib import nullcontext

import anyio
import h11
import httpx2

from hive_agent.gateway.calls import Call, CallRefused
from hive_agent.gateway.gateway import Session
from hive_agent.gateway.http_server import Client, end_to_end

MAX_REQUEST_BYTES = 64 * 2**20
"""Twice what the Messages API takes."""

_COSTS = re.compile(r"POST /v1/messages")
_IS_FREE = re.compile(r"POST /v1/messages/count_tokens|GET /v1/models(/\w[\w.:@-]*)?")
_LOGS_IN = re.compile(r"POST /v1/oauth/token")
_MODEL = re.compile(rb'"model"\s*:\s*"([^"\\]{1,256})"')


class _TooLarge(Exception):
    pass


async def serve(session: Session, client: Client, request: h11.Request, target: str) -> None:
    path = target.removeprefix(f"/{session.token}")
    route = f"{request.method.decode()} {path.partition('?')[0]}"
    may_log_in = not session.isolated and _LOGS_IN.fullmatch(route)
    if path == target or not session.has_a_model:
        return await _refuse(client, 403, "permission_error", "it has no model for this program")
    if not (_COSTS.fullmatch(route) or _IS_FREE.fullmatch(route) or may_log_in):
        return await _refuse(client, 404, "not_found_error", "it forwards only the model's calls")
    call = Call(session.meter) if _COSTS.fullmatch(route) and session.meter else None
    if _COSTS.fullmatch(route) and not call:
        return await _refuse(client, 402, "billing_error", "the agent is not in a turn")
    try:
        async with (
            client.until_it_leaves(),
            session.gateway.calls.admitted(call) if call else nullcontext(),
        ):
            await _forward(session, client, request, path, call)
    except CallRefused as refusal:
        await _refuse(client, 402, "billing_error", str(refusal))
    except _TooLarge:
        await _refuse(client, 413, "request_too_large", f"it takes {MAX_REQUEST_BYTES} bytes")
    except (httpx2.HTTPError, httpx2.InvalidURL, OSError, ImportError) as error:
        if not client.has_been_answered:  # Otherwise it sees the response break off.
            host = session.gateway.upstream.host
            # The words of a protocol error may quote a header, and so the key.
            words = "" if isinstance(error, httpx2.LocalProtocolError) else f": {error}"
            problem = f"its call of {host} failed: {type(error).__name__}{words}".rstrip(": ")
            await _refuse(client, 502, "api_error", problem)
    return None


async def _forward(
    session: Session, client: Client, request: h11.Request, path: str, call: Call | None
) -> None:
    upstream = session.gateway.upstream
    headers = end_to_end(request.headers, b"host", b"accept-encoding")
    headers = upstream.with_the_key(headers, own_keys_too=not session.isolated)
    has_a_body = any(
        name in (b"content-length", b"transfer-encoding") for name, _ in request.headers
    )
    body = _measured(client.body(), call)
    outgoing = httpx2.Request(
        request.method.decode(),
        upstream.base_url + path,
        headers=[*headers, (b"accept-encoding", b"identity")],
        content=body if has_a_body else b"".join([chunk async for chunk in body]),
    )
    response = await upstream.handle_async_request(outgoing)
    try:
        # With no length, the client cannot be done before the call is charged.
        passed_on = end_to_end(response.headers.raw, b"content-length", b"content-encoding")
        await client.begin(response.status_code, passed_on)
        if call and response.is_success:
            await _relay_counted(session, client, response, call)
        else:
            if call:
                call.request_bytes = 0
            async for chunk in response.aiter_bytes():
                await client.write(chunk)
        await client.end()
    finally:
        with anyio.CancelScope(shield=True):
            await response.aclose()


async def _relay_counted(
    session: Session, client: Client, response: httpx2.Response, call: Call
) -> None:
    usage, calls = call.usage, session.gateway.calls
    is_stream = "event-stream" in response.headers.get("content-type", "")
    async for chunk in response.aiter_bytes():
        (usage.hear_stream if is_stream else usage.hear_body)(chunk)
        if usage.has_ended:  # Before the program can act on it, and call again.
            calls.charge(call)
        await client.write(chunk)
    if not is_stream:
        usage.hear_body(b"")
        calls.charge(call)


async def _measured(body: AsyncIterator[bytes], call: Call | None) -> AsyncIterator[bytes]:
    size = 0
    async for chunk in body:
        if (size := size + len(chunk)) > MAX_REQUEST_BYTES:
            raise _TooLarge
        if call and not call.likely_model and (named := _MODEL.search(chunk)):
            call.likely_model = named[1].decode(errors="replace")
        yield chunk
    if call:
        call.request_bytes = size


async def _refuse(client: Client, status: int, kind: str, why: str) -> None:
    error = {"type": kind, "message": f"The swarm's gateway refused this: {why}."}
    headers = [(b"content-type", b"application/json")]
    headers += [(b"x-should-retry", b"false")] * (status < 500)
    await client.refuse(status, json.dumps({"type": "error", "error": error}).encode(), headers)
