"""Has the broker read its config again. It is asked over NATS, so it may run on any machine."""

from typing import Any

from swarm_controller.broker.config import AGENT_PREFIX, OBSERVER_PREFIX
from swarm_wire.client.link import Link
from swarm_wire.client.streams import Response
from swarm_wire.codec import decode
from swarm_wire.errors import SwarmError
from swarm_wire.names import listed

_RELOAD_SECONDS = 60


class ConfigDiffers(SwarmError):
    """The broker reads a config file that we do not write."""


class _Reply(Response, frozen=True):
    data: dict[str, Any] | None = None


async def reload_accounts(system: Link, expected: set[str]) -> None:
    """Raises unless the broker then has exactly the `expected` accounts for members."""
    # A new account's imports are dead until a second reload.
    await _ask(system, "RELOAD")
    await _ask(system, "RELOAD")
    names = (await _ask(system, "ACCOUNTZ")).get("accounts", [])
    actual = {name for name in names if name.startswith((AGENT_PREFIX, OBSERVER_PREFIX))}
    if actual != expected:
        raise ConfigDiffers(
            f"the broker's config differs from swarm.toml in {listed(actual ^ expected)}; "
            "install the output of `swarm-controller broker-config`, then run `apply`"
        )


async def _ask(system: Link, what: str) -> dict[str, Any]:
    subject = f"$SYS.REQ.SERVER.{system.server_id}.{what}"
    reply = decode((await system.request(subject, timeout=_RELOAD_SECONDS)).data, _Reply)
    reply.check()
    return reply.data or {}
