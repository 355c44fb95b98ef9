"""How one key reaches a broker: at which addresses, and whose certificate it trusts there."""

import base64
import logging
import os
import ssl
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeAlias

import anyio
import nats.errors

from swarm_wire.client.connection import LOST, Connection
from swarm_wire.client.key_file import read_seed
from swarm_wire.errors import BrokerAway, InvalidInput, KeyRefused, SwarmError

_log = logging.getLogger(__name__)

Authority: TypeAlias = str | os.PathLike[str]
"""A CA's certificate: its PEM file, or itself in one line of base64."""

TIMEOUT_SECONDS = 3.0

_MAX_URLS = 16

# nats-py starts TLS in a way that makes asyncio say this, to no purpose, as each connection ends.
logging.getLogger("asyncio").addFilter(lambda record: "from eof_received()" not in str(record.msg))


class Dialer:
    def __init__(
        self,
        url: Callable[[], str],
        key_file: Path,
        ca: Authority | None = None,
        own_ca: Path | None = None,
    ) -> None:
        """`url` is asked before each try, since a broker may come back on another port.

        With a `ca` it speaks only TLS. Otherwise it does so to a `tls://` URL, trusting `own_ca`
        if that exists, and else the system's CAs.
        """
        self._url = url
        self._key_file = key_file
        self._ca = ca
        self._own_ca = own_ca
        self.seed = read_seed(key_file)
        if ca:
            _trusting(ca)

    def urls(self) -> list[str]:
        """A cluster's are joined by commas."""
        urls = [url.strip() for url in self._url().split(",") if url.strip()]
        if not 0 < len(urls) <= _MAX_URLS:
            raise InvalidInput(f"give 1 to {_MAX_URLS} URLs, like nats://127.0.0.1:4222")
        return urls

    def take_new_key(self) -> bool:
        """Returns whether the file now holds another. Ask only once the old one is refused: the
        new one may be there a while before it is enrolled."""
        old = self.seed
        with suppress(SwarmError):
            self.seed = read_seed(self._key_file)
        if self.seed != old:
            _log.info("taking up the new key in %s", self._key_file)
        return self.seed != old

    async def dial(
        self,
        client: Connection,
        url: str,
        name: str,
        on_error: Callable[[Exception], Awaitable[None]],
        *,
        echo: bool,
    ) -> None:
        """Raises `BrokerAway` or `KeyRefused`."""
        errors: list[Exception] = []

        async def note(error: Exception) -> None:
            errors[:] = [error]
            await on_error(error)

        try:
            with anyio.fail_after(TIMEOUT_SECONDS):
                await client.connect(
                    url,
                    name=name,
                    nkeys_seed_str=self.seed,
                    no_echo=not echo,
                    allow_reconnect=False,
                    max_reconnect_attempts=1,
                    reconnect_time_wait=0,
                    ping_interval=5,
                    max_outstanding_pings=3,
                    error_cb=note,
                    **self._tls(url),
                )
        except (*LOST, ValueError) as error:
            cause = errors[0] if errors and isinstance(error, nats.errors.NoServersError) else error
            raise _explain(url, cause) from None
        if not client._server_info.get("auth_required"):
            raise BrokerAway(f"the server at {url} asks for no key, so it is not a swarm's broker")
        await client.prepare()

    def _tls(self, url: str) -> dict[str, Any]:
        own = self._own_ca if self._own_ca and self._own_ca.exists() else None
        ca = self._ca or (own if url.startswith("tls://") else None)
        return {"tls": _trusting(ca)} if ca else {}


def _trusting(ca: Authority) -> ssl.SSLContext:
    text = os.fspath(ca).strip()
    try:
        if text.startswith("MII") and len(text) > 200:
            return _context(base64.b64decode(text))
        with Path(text).expanduser().open(encoding="utf-8-sig", errors="replace") as file:
            return _context(file.read(2**20).encode("ascii", "ignore").decode() or "none")
    except (ssl.SSLError, ValueError):
        raise InvalidInput(f"{text[:80]} is no CA's certificate", "give the whole of one") from None
    except (OSError, RuntimeError) as error:
        raise SwarmError(f"cannot read the CA's certificate: {error}") from None


@lru_cache(8)
def _context(certificates: str | bytes) -> ssl.SSLContext:
    return ssl.create_default_context(cadata=certificates)


def _explain(url: str, error: Exception) -> Exception:
    text = str(error).lower()
    if isinstance(error, SwarmError):
        return error
    if isinstance(error, ssl.SSLCertVerificationError):
        mend = "give its CA's certificate with --ca"
        if "mismatch" in text:
            mend = "use another of its names, or add this one to `addresses` in swarm.toml"
        elif "expired" in text or "not yet valid" in text:
            mend = "check this machine's clock, or run `swarm-controller rotate-key --tls`"
        why = error.verify_message.rstrip(".")
        return BrokerAway(f"the broker at {url} is not trusted ({why})", mend)
    if isinstance(error, nats.errors.SecureConnWantedError):
        return BrokerAway(f"the broker at {url} offers no TLS", "set tls = true in its swarm.toml")
    if "connect url" in text:
        return InvalidInput(f"{url!r} is not a broker's URL", "give one like nats://127.0.0.1:4222")
    if "authorization violation" in text:
        return KeyRefused(
            f"the broker at {url} does not know this key", "it was removed, or never applied"
        )
    if "maximum account active connections" in text:
        return KeyRefused(f"this agent is already connected to {url}", "stop the other instance")
    return BrokerAway(f"cannot reach the broker at {url}", "is `swarm-controller up` running?")
