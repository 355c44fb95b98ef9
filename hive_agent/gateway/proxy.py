"""The proxy through which a sandbox reaches the hosts that it is allowed."""

import base64
import hmac
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from urllib.parse import urlsplit

import anyio
import h11
import httpx2
from anyio.abc import ByteStream

from hive_agent.gateway.gateway import Session
from hive_agent.gateway.http_server import Client, end_to_end
from swarm_host.lifetime import task_group
from swarm_wire import hosts

_CONNECT_SECONDS = 15
# Claude Code calls these by itself, and the model has its own route. Nobody is asked about them.
_THE_PROVIDERS_OWN = ("api.anthropic.com", "mcp-proxy.anthropic.com", "downloads.claude.ai")
_TEXT = [(b"content-type", b"text/plain; charset=utf-8")]


class _Refused(Exception):
    pass


async def serve(session: Session, client: Client, request: h11.Request) -> None:
    if not (session.own_loopback or _has_the_token(session, request)):
        return await client.refuse(407, b"", [(b"proxy-authenticate", b'Basic realm="hive"')])
    tunnels, target = request.method == b"CONNECT", request.target.decode()
    try:
        host, port = _host_and_port(f"//{target}" if tunnels else target, tunnels)
        proxy = session.gateway.network.proxy_for("https" if tunnels else "http", host)
        addresses = await _admit(session, host, port, resolves_elsewhere=bool(proxy))
        if not tunnels:
            await _relay(session, client, request, proxy, addresses)
        elif proxy:
            await _tunnel_through(session, client, target, proxy)
        else:
            async with await _connect(addresses, port) as server:
                first = await client.become_a_tunnel()
                await _splice(client.stream, first, server.receive, server.send, server.send_eof)
    except _Refused as refusal:
        await client.refuse(403, f"{refusal}\n".encode(), _TEXT, b"Forbidden by the sandbox")
    except (httpx2.HTTPError, httpx2.InvalidURL, OSError, ImportError) as error:
        if not client.has_been_answered:
            await client.refuse(502, f"The sandbox's proxy failed: {error}\n".encode(), _TEXT)
    return None


async def forward(session: Session, stream: ByteStream, port: int) -> None:
    """For `localhost:PORT`, whose clients know of no proxy."""
    if hosts.allows(session.rules, "localhost", port):
        async with await _connect(["127.0.0.1", "::1"], port) as server:
            await _splice(stream, b"", server.receive, server.send, server.send_eof)


def _has_the_token(session: Session, request: h11.Request) -> bool:
    wanted = b"Basic " + base64.b64encode(f"hive:{session.token}".encode())
    return hmac.compare_digest(dict(request.headers).get(b"proxy-authorization", b""), wanted)


def _host_and_port(url: str, tunnels: bool) -> tuple[str, int]:
    with suppress(ValueError):
        parts = urlsplit(url)
        host, port = (parts.hostname or "").removesuffix("."), parts.port
        is_plain = "@" not in parts.netloc and "\\" not in url.partition("?")[0]
        if is_plain and hosts.is_host(host) and (port if tunnels else parts.scheme == "http"):
            return host, port or 80
    raise _Refused("The sandbox's proxy takes a CONNECT to HOST:PORT, or an http:// URL.")


async def _admit(session: Session, host: str, port: int, *, resolves_elsewhere: bool) -> list[str]:
    """Returns the addresses to connect to. No name is looked up unless it is allowed."""
    rule = hosts.rule_for(host, port)
    if not hosts.allows(session.rules, host, port):
        text = f"The sandbox refused {rule}, which is not in `allow_hosts`."
        if not hosts.allows(_THE_PROVIDERS_OWN, host, port):
            text += f" {session.gateway.permits.ask(rule, session.origin)}"
            session.on_refusal(text)
        raise _Refused(text)
    try:
        found = await anyio.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except socket.gaierror:
        if resolves_elsewhere:
            return []
        raise
    addresses = list(dict.fromkeys(str(one[4][0]) for one in found))
    allowed = [one for one in addresses if _may_lead_to(session, one, port)]
    # A corporate proxy looks the name up again, and could take any of them.
    if not allowed or (resolves_elsewhere and allowed != addresses):
        private = hosts.rule_for(next(one for one in addresses if one not in allowed), port)
        text = f"The sandbox refused {rule}: it leads to {private}, which is private."
        session.on_refusal(text := f"{text} The operator can add that address to `allow_hosts`.")
        raise _Refused(text)
    return allowed


def _may_lead_to(session: Session, address: str, port: int) -> bool:
    ip = hosts.address(address)
    return ip is not None and (hosts.is_public(ip) or hosts.allows(session.rules, address, port))


async def _connect(addresses: list[str], port: int) -> ByteStream:
    failure = OSError("it has no address")
    for address in addresses:
        try:
            with anyio.fail_after(_CONNECT_SECONDS):
                return await anyio.connect_tcp(address, port)
        except OSError as error:
            failure = error
    raise failure


async def _relay(
    session: Session, client: Client, request: h11.Request, proxy: str | None, addresses: list[str]
) -> None:
    """One request over plain HTTP."""
    url = httpx2.URL(request.target.decode())
    headers = [(b"host", url.netloc), *end_to_end(request.headers, b"host")]
    has_a_body = any(
        name in (b"content-length", b"transfer-encoding") for name, _ in request.headers
    )
    content = client.body() if has_a_body else b"".join([one async for one in client.body()])
    if not proxy:  # To the address that was checked, and IPv4 is the likelier to work.
        url = url.copy_with(host=min(addresses, key=lambda one: ":" in one))
    outgoing = httpx2.Request(request.method.decode(), url, headers=headers, content=content)
    async with client.until_it_leaves():
        response = await session.gateway.network.send(outgoing, proxy)
        try:
            await client.begin(response.status_code, end_to_end(response.headers.raw))
            async for chunk in response.aiter_raw():
                await client.write(chunk)
            await client.end()
        finally:
            with anyio.CancelScope(shield=True):
                await response.aclose()


async def _tunnel_through(session: Session, client: Client, target: str, proxy: str) -> None:
    theirs = httpx2.Proxy(proxy)
    headers = [(b"host", target.encode())]
    if theirs.raw_auth:
        headers += [
            (b"proxy-authorization", b"Basic " + base64.b64encode(b":".join(theirs.raw_auth)))
        ]
    request = httpx2.Request(
        "CONNECT", theirs.url, headers=headers, extensions={"target": target.encode()}
    )
    response = await session.gateway.network.send(request, None)
    try:
        if not response.is_success:
            raise OSError(f"the next proxy answered {response.status_code}")
        server = response.extensions["network_stream"]
        await _splice(
            client.stream, await client.become_a_tunnel(), lambda: server.read(2**16), server.write
        )
    finally:
        with anyio.CancelScope(shield=True):
            await response.aclose()


async def _splice(
    client: ByteStream,
    first: bytes,
    receive: Callable[[], Awaitable[bytes]],
    send: Callable[[bytes], Awaitable[None]],
    send_eof: Callable[[], Awaitable[None]] | None = None,
) -> None:
    """Until the server has said all, or either end is gone."""

    async def outward() -> None:
        with suppress(Exception):  # Each library has its own for a broken connection.
            if first:
                await send(first)
            async for chunk in client:
                await send(chunk)
            if send_eof:
                return await send_eof()
        return tasks.cancel_scope.cancel()

    async with task_group() as tasks:
        tasks.start_soon(outward)
        with suppress(Exception):
            while chunk := await receive():
                await client.send(chunk)
