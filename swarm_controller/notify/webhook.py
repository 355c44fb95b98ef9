"""Posts a notification, signed as the Standard Webhooks specification says."""

import base64
import hmac
import logging
import os
import secrets
import ssl
import time
from contextvars import ContextVar
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import anyio

from swarm_controller.notify.notification import NotDelivered, Notification
from swarm_host.config.receivers import SECRET_PREFIX, ReceiverConfig, signing_key
from swarm_host.config.servers import is_loopback
from swarm_host.files import read_text, write_text
from swarm_host.layout import SwarmDir
from swarm_host.locks import locked_within
from swarm_wire import __version__
from swarm_wire.codec import encode
from swarm_wire.errors import SwarmError

if TYPE_CHECKING:
    import httpx2

_MAX_RETRY_AFTER_SECONDS = 3600

# httpx2 logs the URL of each request, which a program that uses our library may be showing.
_posting = ContextVar("posting", default=False)
logging.getLogger("httpx2").addFilter(lambda _: not _posting.get())


async def secret_of(swarm: SwarmDir, name: str, config: ReceiverConfig) -> str:
    """The table's, or else one that is made on first use."""
    if config.secret:
        return config.secret
    path = swarm.notify / f"{name}.secret"
    async with locked_within(5, swarm.notify / "secrets.lock", f"another process holds {path}"):
        if not path.exists():
            write_text(
                path, f"{SECRET_PREFIX}{base64.b64encode(secrets.token_bytes(32)).decode()}\n"
            )
    try:
        signing_key(secret := read_text(path, 4096).strip())
    except ValueError as error:
        raise SwarmError(f"{path} {error}", "delete it to get a new one") from None
    return secret


async def post(url: str, secret: str, notification: Notification) -> None:
    """It follows no redirect, and reads no more of the response than its head."""
    client = await anyio.to_thread.run_sync(_client, url)
    import httpx2

    body, timestamp = encode(notification), str(int(time.time()))
    signed = f"{notification.id}.{timestamp}.".encode() + body
    signature = base64.b64encode(hmac.digest(signing_key(secret), signed, "sha256")).decode()
    headers = {
        "content-type": "application/json",
        "user-agent": f"hive-swarm/{__version__}",
        "webhook-id": notification.id,
        "webhook-timestamp": timestamp,
        "webhook-signature": f"v1,{signature}",
    }
    before = _posting.set(True)
    try:
        async with client, client.stream("POST", url, content=body, headers=headers) as response:
            status, wait = response.status_code, response.headers.get("retry-after", "")
    except (httpx2.HTTPError, httpx2.InvalidURL, ValueError) as error:
        raise NotDelivered(f"the request failed: {_why(error)}") from None
    finally:
        _posting.reset(before)
    if not 200 <= status < 300:
        seconds = min(float(wait), _MAX_RETRY_AFTER_SECONDS) if wait.isdecimal() else 0
        raise NotDelivered(f"it answered with HTTP status {status}", seconds)


def _client(url: str) -> "httpx2.AsyncClient":
    """Slow enough for a thread, with the import and the certificates."""
    import httpx2

    is_near = is_loopback(urlsplit(url).hostname or "")  # No proxy could reach that.
    verify = httpx2.create_ssl_context()
    return httpx2.AsyncClient(timeout=None, verify=verify, trust_env=not is_near)


def _why(error: BaseException) -> str:
    """Never an error's own text, which may quote the URL."""
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, ssl.SSLError):
            return f"TLS: {cause.reason}"
        if isinstance(cause, OSError) and cause.errno:
            return os.strerror(cause.errno) if cause.errno > 0 else "its host's name is not known"
        is_group = isinstance(cause, BaseExceptionGroup)
        cause = cause.args[1][0] if is_group else cause.__cause__ or cause.__context__
    return type(error).__name__
