"""One harness's memory as the broker has it. `swarm_wire/agent_memory.py` has the layout."""

from dataclasses import dataclass

from msgspec.structs import replace

from hive_agent.core.memory import Glance, Memory
from swarm_wire import agent_memory
from swarm_wire.agent_memory import CHUNK_BYTES, HEAD, Head, chained
from swarm_wire.client.fan_out import fan_out
from swarm_wire.client.link import Link
from swarm_wire.client.streams import Stored, direct_get, if_last_is, store
from swarm_wire.codec import decode, encode
from swarm_wire.errors import Undecodable

_AT_ONCE = 8


@dataclass
class StoredMemory:
    """Each method may raise `BrokerAway` or `JetStreamError`."""

    agent: str
    harness: str
    link: Link

    def __post_init__(self) -> None:
        self.head = Head()
        self._seq = 0
        self._edition: object = None
        """Of the bytes that the chunks are known to be the start of."""

    async def read_head(self) -> None:
        found = await self._get(HEAD)
        self._seq, self._edition = found.seq if found else 0, None
        try:
            self.head = decode(found.data, Head) if found else Head()
        except Undecodable:
            self.head = Head()  # The next write mends it.

    async def content(self) -> bytes:
        """Raises `Undecodable` unless it is whole."""
        head, digest = self.head, ""
        numbers = range(min(head.chunks, agent_memory.MAX_BYTES // CHUNK_BYTES))
        found = await fan_out(lambda number: self._get(head.part(number)), numbers, _AT_ONCE)
        chunks = [one.data for one in found if one]
        for chunk in chunks:
            digest = chained(digest, chunk)
        if digest != head.digest:
            raise Undecodable("a part of it is missing or damaged")
        return b"".join([*chunks, head.tail])

    async def head_for(self, memory: Memory, glance: Glance) -> Head:
        """Stores the chunks that are new, and returns the head that would describe them."""
        head = self.head
        if not self._begins(memory, glance):
            head = self.emptied()
        while (offset := head.chunks * CHUNK_BYTES) + CHUNK_BYTES <= glance.size:
            chunk = memory.read(offset, CHUNK_BYTES)
            await store(self.link, self._subject(head.part(head.chunks)), chunk, {})
            head = replace(head, chunks=head.chunks + 1, digest=chained(head.digest, chunk))
        tail = memory.read(offset, glance.size - offset) if glance.size > offset else b""
        return replace(head, tail=tail, bookmark=glance.bookmark)

    def emptied(self) -> Head:
        return Head(bank="b" if self.head.bank == "a" else "a")

    async def write_head(self, head: Head, edition: object) -> None:
        ack = await store(self.link, self._subject(HEAD), encode(head), if_last_is(self._seq))
        old, self.head, self._seq, self._edition = self.head, head, ack.seq, edition
        if old.bank != head.bank:
            await self._blank(old)

    async def _blank(self, old: Head) -> None:
        """With any chunks past its end. The last first, so that a crash leaves no gap."""
        count = old.chunks
        while (found := await self._get(old.part(count))) and found.data:
            count += 1
        subjects = [self._subject(old.part(number)) for number in reversed(range(count))]
        await fan_out(lambda subject: store(self.link, subject, b"", {}), subjects, _AT_ONCE)

    def _begins(self, memory: Memory, glance: Glance) -> bool:
        """Whether the stored chunks are the start of it."""
        if glance.size < self.head.chunks * CHUNK_BYTES:
            return False
        if glance.edition != self._edition:
            digest = ""
            for number in range(self.head.chunks):
                digest = chained(digest, memory.read(number * CHUNK_BYTES, CHUNK_BYTES))
            return digest == self.head.digest
        return True

    def _subject(self, part: str) -> str:
        return agent_memory.subject(self.agent, self.harness, part)

    async def _get(self, part: str) -> Stored | None:
        subject = agent_memory.direct_get_subject(self.agent, self.harness, part)
        return await direct_get(self.link, subject)
