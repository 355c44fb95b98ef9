"""A relay between one program and the brokers, which can stop just before or after a write."""

import asyncio
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import urlsplit

_TO_ARRIVE_SECONDS = 0.005


def kind_of(subject, payload):
    """The subject, less the names and numbers in it."""
    words = subject.split(".")
    if words[:2] == ["$JS", "ACK"]:
        return f"ack{payload.decode()}"
    return ".".join(words[: {"$JS": 4, "$KV": 2, "$SYS": 3}.get(words[0], 1)])


@dataclass
class _Trap:
    kind: str
    after: bool
    sprung: asyncio.Event = field(default_factory=asyncio.Event)


class Tap:
    def __init__(self, urls):
        self._brokers = [(url.hostname, url.port) for url in map(urlsplit, urls.split(","))]
        self._flows = asyncio.Event()
        self._flows.set()
        self._trap = None
        self._drops_replies = False
        self.lingers = False
        """Whether it keeps a connection that the broker has closed."""
        self._lines = set()
        self.seen = Counter()

    async def __aenter__(self):
        self._servers = [
            await asyncio.start_server(lambda *ends, to=to: self._answer(*ends, to), "127.0.0.1", 0)
            for to in self._brokers
        ]
        ports = [server.sockets[0].getsockname()[1] for server in self._servers]
        self.url = ",".join(f"nats://127.0.0.1:{port}" for port in ports)
        return self

    async def __aexit__(self, *_):
        for server in self._servers:
            server.close()
        lines = list(self._lines)
        self.cut()
        await asyncio.gather(*lines, return_exceptions=True)

    async def stop_at(self, kind, *, after, within):
        """Returns whether such a write came. If so, nothing passes until `release`."""
        self._trap = trap = _Trap(kind, after)
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(trap.sprung.wait(), within)
        finally:
            self._trap = None
        if after and trap.sprung.is_set():
            await asyncio.sleep(_TO_ARRIVE_SECONDS)
        return trap.sprung.is_set()

    def stop(self):
        """Nothing passes, and nothing is closed."""
        self._flows.clear()

    def drop_replies(self):
        """Writes still pass."""
        self._drops_replies = True

    def release(self):
        self._drops_replies = False
        self._flows.set()

    def cut(self):
        """Closes every connection. What was held back is lost."""
        for line in self._lines:
            line.cancel()
        self.release()

    def _answer(self, reader, writer, broker):
        line = asyncio.create_task(self._relay(reader, writer, broker))
        self._lines.add(line)
        line.add_done_callback(self._lines.remove)
        line.add_done_callback(lambda _: writer.close())

    async def _relay(self, reader, writer, broker):
        try:
            back, forth = await asyncio.open_connection(*broker)
        except OSError:
            return
        try:
            async with asyncio.TaskGroup() as pumps:
                pumps.create_task(self._pass_writes(reader, forth))
                pumps.create_task(self._pass_replies(back, writer))
        finally:
            forth.close()

    async def _pass_writes(self, reader, writer):
        with suppress(OSError, asyncio.IncompleteReadError):
            while True:
                frame, trap = await reader.readuntil(b"\r\n"), None
                verb, *words = frame.decode().split()
                if verb in ("PUB", "HPUB"):
                    frame += (payload := await reader.readexactly(int(words[-1]) + 2))
                    trap = self._trap_for(kind_of(words[0], payload[:-2]))
                if trap and not trap.after:
                    self._spring(trap)
                await self._flows.wait()
                writer.write(frame)
                if trap and trap.after:
                    self._spring(trap)
        writer.close()

    async def _pass_replies(self, reader, writer):
        with suppress(OSError):
            while data := await reader.read(2**16):
                await self._flows.wait()
                if not self._drops_replies:
                    writer.write(data)
        if not self.lingers:
            writer.close()

    def _trap_for(self, kind):
        self.seen[kind] += 1
        return self._trap if self._trap and self._trap.kind == kind else None

    def _spring(self, trap):
        if trap is self._trap:
            self.stop()
            trap.sprung.set()
