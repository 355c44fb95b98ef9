"""The dashboard's address and tokens, as kept in the swarm's directory."""

import logging
import re
import secrets
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING

from swarm_controller.broker.address import Address, PortInUse
from swarm_host.files import read_text, write_text
from swarm_host.layout import SwarmDir
from swarm_host.locks import is_locked, locked_within
from swarm_wire.errors import SwarmError

if TYPE_CHECKING:
    from swarm_host.config.servers import DashboardConfig

_log = logging.getLogger(__name__)

_DEFAULT_PORT = 8420
_FLAG = "--http-port"


class TokenRole(StrEnum):
    OPERATOR = "operator"
    VIEWER = "viewer"


@dataclass(frozen=True)
class Site:
    listener: socket.socket
    url: str
    swarm: SwarmDir
    tokens: dict[TokenRole, str] = field(repr=False)


def token_file(swarm: SwarmDir, role: TokenRole) -> Path:
    return swarm.dashboard / f"{role}.token"


def read_token(swarm: SwarmDir, role: TokenRole) -> str:
    path = token_file(swarm, role)
    token = read_text(path, 4096).strip()
    if not re.fullmatch(r"[A-Za-z0-9_-]{22,256}", token):
        raise SwarmError(
            f"{path} should hold 22 to 256 letters, digits, '_' and '-'",
            "delete it to get a new one",
        )
    return token


def login_url(swarm: SwarmDir, role: TokenRole) -> str | None:
    """None unless a dashboard is running."""
    if is_locked(swarm.dashboard / "lock"):
        with suppress(FileNotFoundError):
            url = (swarm.dashboard / "url").read_text().strip()
            return f"{url}/?token={read_token(swarm, role)}"
    return None


@asynccontextmanager
async def opened(
    swarm: SwarmDir, config: "DashboardConfig", port: int | None
) -> AsyncIterator[Site]:
    """Connections wait from now on, until a server takes them."""
    problem = f"a dashboard is already running for {swarm.root}"
    async with locked_within(0.5, swarm.dashboard / "lock", problem, "`info` gives its address"):
        (swarm.dashboard / "url").unlink(missing_ok=True)
        for role in TokenRole:
            if not token_file(swarm, role).exists():
                write_text(token_file(swarm, role), secrets.token_hex(24) + "\n")
        tokens = {role: read_token(swarm, role) for role in TokenRole}
        if len(set(tokens.values())) < len(tokens):
            raise SwarmError(f"the two tokens in {swarm.dashboard} are the same", "delete one")
        with _listen(swarm, config.host, config.port if port is None else port) as listener:
            address = Address(config.host, listener.getsockname()[1])
            url = config.url or address.url("http")
            write_text(swarm.dashboard / "port", f"{address.port}\n")
            write_text(swarm.dashboard / "url", f"{url}\n")
            yield Site(listener, url, swarm, tokens)


def _listen(swarm: SwarmDir, host: str, port: int | None) -> socket.socket:
    try:
        if port != 0:
            return Address(host, port or _DEFAULT_PORT).listen(_FLAG)
    except PortInUse:
        if port:
            raise
        _log.info("port %d is in use, so the dashboard takes another", _DEFAULT_PORT)
    # The last one if it can be had, so that a page that is still open finds us again.
    with suppress(OSError, ValueError, OverflowError, SwarmError):
        return Address(host, int((swarm.dashboard / "port").read_text())).listen(_FLAG)
    return Address(host, 0).listen(_FLAG)
