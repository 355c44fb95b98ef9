"""What the system key asks of the broker. It goes over NATS, so the broker may be anywhere."""

from typing import Any

from swarm_wire.client.link import Link
from swarm_wire.client.streams import Response
from swarm_wire.codec import decode
from swarm_wire.errors import SwarmError

_RELOAD_SECONDS = 60


class ConfigDiffers(SwarmError):
    """The broker reads a config file that we do not write."""


class _Reply(Response, frozen=True):
    data: dict[str, Any] | None = None


async def reload_accounts(system: Link, marker: str) -> None:
    """Raises `ConfigDiffers` unless the broker then has the accounts that `marker` stands for."""
    # A new account's imports are dead until a second reload.
    await _ask(system, "RELOAD")
    await _ask(system, "RELOAD")
    if not await has_accounts(system, marker):
        raise ConfigDiffers(
            "the broker still has the keys and peers of an older swarm.toml; "
            "install the output of `swarm-controller broker-config`, then run `apply`"
        )


async def has_accounts(system: Link, marker: str) -> bool:
    return marker in (await _ask(system, "ACCOUNTZ")).get("accounts", [])


async def syncs_always(system: Link) -> bool:
    config = (await _ask(system, "VARZ")).get("jetstream", {}).get("config", {})
    return bool(config.get("sync_always"))


async def _ask(system: Link, what: str) -> dict[str, Any]:
    subject = f"$SYS.REQ.SERVER.{system.server_id}.{what}"
    reply = decode((await system.request(subject, timeout=_RELOAD_SECONDS)).data, _Reply)
    reply.check()
    return reply.data or {}
