"""Tells systemd that a service is ready, and then that it is still alive. See sd_notify(3)."""

import os
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress

import anyio


class Notifier:
    """Does nothing unless systemd is listening. Make it before any child is started."""

    def __init__(self) -> None:
        # Taken away, so that no child speaks in our name.
        path = os.environ.pop("NOTIFY_SOCKET", "")
        microseconds = os.environ.pop("WATCHDOG_USEC", "")
        self._address = "\0" + path[1:] if path.startswith("@") else path
        self._watchdog_seconds = int(microseconds) / 1e6 if microseconds.isdecimal() else 0

    async def stay_ready(self, is_well: Callable[[], Awaitable[bool]] | None = None) -> None:
        """Never returns. It runs in the event loop, so the watchdog notices one that is stuck."""
        self._send("READY=1")
        while self._watchdog_seconds:
            if is_well is None or await is_well():
                self._send("WATCHDOG=1")
            await anyio.sleep(self._watchdog_seconds / 4)
        await anyio.sleep_forever()

    def _send(self, message: str) -> None:
        if self._address:
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender, suppress(OSError):
                sender.sendto(message.encode(), socket.MSG_DONTWAIT, self._address)
