"""A program's request of a provider: whether it may pass, and what it is told if it does not."""

import json
import re
import time
from contextlib import nullcontext

import h11
import httpx2

from hive_agent.gateway.apis import fronts
from hive_agent.gateway.apis.api import Api, Front
from hive_agent.gateway.calls import CallRefused
from hive_agent.gateway.forwarding import Forwarding, Refused
from hive_agent.gateway.gateway import Session
from hive_agent.gateway.http_server import Client
from hive_agent.gateway.usage import Failure


async def serve(session: Session, client: Client, request: h11.Request, target: str) -> None:
    front, path = fronts.find(own := target.removeprefix(f"/{session.token}"))
    route = f"{request.method.decode()} {path.partition('?')[0]}"
    if own == target or not session.has_a_model or front.provider not in session.gateway.providers:
        return await _refuse(client, front, 403, "it has no model for this program")
    if b"websocket" in dict(request.headers).get(b"upgrade", b"").lower():
        # On this status Codex goes over to HTTP at once.
        return await _refuse(client, front, 426, "it cannot count calls over a websocket")
    api, model = _api_of(front, route)
    may_log_in = not session.isolated and front.logs_in and re.fullmatch(front.logs_in, route)
    if not (api or re.fullmatch(front.free, route) or may_log_in):
        return await _refuse(client, front, 404, "it forwards only the model's calls")
    forwarding = Forwarding(session, client, front, api)
    if session.own_header and session.own_header.encode() not in dict(request.headers):
        forwarding.report_nothing()
    if forwarding.call:
        forwarding.call.likely_model = model
    if api:
        session.heard_at = time.monotonic()
    session.calls_in_flight += bool(api)
    try:
        if api and not forwarding.call:
            raise Refused(402, "the agent is not in a turn")
        await _forward(session, client, request, path, forwarding)
    except Refused as refusal:
        forwarding.report(Failure(refusal.status, str(refusal)))
        if not client.has_been_answered:  # Otherwise it sees the response break off.
            await _refuse(client, front, refusal.status, str(refusal))
    finally:
        session.calls_in_flight -= bool(api)
    return None


def _api_of(front: Front, route: str) -> tuple[Api | None, str | None]:
    """With the model, if the path names it."""
    for api in front.apis:
        if found := re.fullmatch(api.route, route):
            return api, found.groupdict().get("model")
    return None, None


async def _forward(
    session: Session, client: Client, request: h11.Request, path: str, forwarding: Forwarding
) -> None:
    call = forwarding.call
    try:
        async with (
            client.until_it_leaves(),
            session.gateway.calls.admitted(call) if call else nullcontext(),
        ):
            await forwarding.run(request, path)
    except CallRefused as refusal:
        raise Refused(402, str(refusal)) from None
    except (httpx2.HTTPError, httpx2.InvalidURL, OSError, ImportError) as error:
        # The words of a protocol error may quote a header, and so the key.
        words = "" if isinstance(error, httpx2.LocalProtocolError) else f": {error}"
        problem = f"its call of {forwarding.upstream.host} failed: {type(error).__name__}{words}"
        raise Refused(502, problem.rstrip(": ")) from None


async def _refuse(client: Client, front: Front, status: int, why: str) -> None:
    body = front.error(status, f"The swarm's gateway refused this: {why}.")
    headers = [(b"content-type", b"application/json")]
    headers += [(b"x-should-retry", b"false")] * (status < 500)
    await client.refuse(status, json.dumps(body).encode(), headers)
