"""One attempt at giving a notification to a receiver, and `notify test`."""

import os
import sys
from collections.abc import Iterable
from dataclasses import dataclass

import anyio

from swarm_controller.notify import apprise_sender, program, webhook
from swarm_controller.notify.notification import NotDelivered, Notification, new_notification
from swarm_controller.notify.redaction import without_urls
from swarm_host.config.loading import load_config
from swarm_host.config.receivers import ReceiverConfig
from swarm_host.layout import SwarmDir, expand_home
from swarm_host.terminal import printable
from swarm_wire.client.fan_out import fan_out
from swarm_wire.codec import encode
from swarm_wire.errors import InvalidInput, SwarmError
from swarm_wire.names import listed, suggest

ATTEMPT_SECONDS = 20.0

_MAX_ERROR_CHARS = 300


@dataclass(frozen=True)
class Trial:
    name: str
    ok: bool
    error: str | None


async def try_receivers(
    swarm_dir: str | os.PathLike[str] | None = None, names: str | Iterable[str] = ()
) -> list[Trial]:
    """Sends a notification of the kind `test` to those receivers of `swarm.toml`, or to all.

    It needs no broker, pays no heed to `on`, and tries each once.
    """
    swarm = SwarmDir.find(swarm_dir)
    chosen = _chosen(swarm, [names] if isinstance(names, str) else names)
    text = "This is a test of Hive Swarm's notifications."
    notification = new_notification("test", (), text, "nothing needs mending")

    async def one(name: str) -> Trial:
        try:
            await deliver(swarm, name, chosen[name], notification)
        except NotDelivered as error:
            return Trial(name, False, str(error))
        return Trial(name, True, None)

    return await fan_out(one, list(chosen))


async def webhook_secret(name: str, swarm_dir: str | os.PathLike[str] | None = None) -> str:
    """What the receiver of that name checks signatures with."""
    swarm = SwarmDir.find(swarm_dir)
    ((name, config),) = _chosen(swarm, [name]).items()
    if not config.webhook:
        raise InvalidInput(f"notify.{name} is no webhook, so it has no secret")
    return await webhook.secret_of(swarm, name, config)


async def deliver(
    swarm: SwarmDir, name: str, config: ReceiverConfig, notification: Notification
) -> None:
    """Raises `NotDelivered`."""
    try:
        with anyio.move_on_after(ATTEMPT_SECONDS) as attempt:
            if config.webhook:
                secret = await webhook.secret_of(swarm, name, config)
                await webhook.post(config.webhook, secret, notification)
            elif config.apprise:
                await _by_apprise(swarm, config.apprise, notification)
            elif config.command:
                await _by_command(swarm, config.command, notification)
    except (OSError, SwarmError) as error:
        raise NotDelivered(str(error)) from None
    if attempt.cancelled_caught:
        raise NotDelivered(f"it did not answer within {ATTEMPT_SECONDS:g} s")


def program_of(swarm: SwarmDir, command: list[str]) -> str:
    """A path is as `swarm.toml` means one. A bare name is looked for on `PATH`."""
    return str(swarm.root / expand_home(command[0])) if "/" in command[0] else command[0]


async def _by_command(swarm: SwarmDir, command: list[str], notification: Notification) -> None:
    words = [program_of(swarm, command), *command[1:]]
    code, said = await program.run(words, encode(notification) + b"\n", swarm.root)
    if code:
        how = f"was killed by signal {-code}" if code < 0 else f"exited with {code}"
        said = without_urls(said, command)[:_MAX_ERROR_CHARS]
        raise NotDelivered(f"its command {how}: {said}".removesuffix(": "))


async def _by_apprise(swarm: SwarmDir, url: str, notification: Notification) -> None:
    # A title may become a header, so it holds nothing that an agent wrote.
    about = f" ({listed(notification.agents, 3)})" if notification.agents else ""
    title = f"Hive Swarm: {notification.kind.replace('_', ' ')}{about}"
    body = printable(f"{notification.text}\n\nWhat to do: {notification.mend}")
    command = [sys.executable, "-P", "-m", apprise_sender.__name__]
    code, said = await program.run(command, encode([url, title, body]), swarm.root)
    if said == apprise_sender.UNKNOWN_URL:
        raise NotDelivered(said)
    if code:
        raise NotDelivered(f"apprise failed: {without_urls(said, [url])[:_MAX_ERROR_CHARS]}")


def _chosen(swarm: SwarmDir, names: Iterable[str]) -> dict[str, ReceiverConfig]:
    if not (receivers := load_config(swarm.config).notify):
        raise SwarmError(
            f"{swarm.config} names no receiver",
            "add a table [notify.NAME] with one of apprise, webhook and command",
        )
    names = [name.strip().lower() for name in names]
    for name in names:
        if name not in receivers:
            raise SwarmError(f"there is no receiver {name[:80]!r}", suggest(name, receivers))
    return {name: receivers[name] for name in names or receivers}
