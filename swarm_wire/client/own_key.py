"""An agent's own key in a settings bucket, and the rule that a hiccup never changes a setting."""

from collections.abc import Callable
from datetime import datetime
from typing import Generic, TypeVar

import anyio

from swarm_wire.client.link import Link, NoResponders
from swarm_wire.client.streams import Stored, direct_get
from swarm_wire.codec import Payload
from swarm_wire.errors import BrokerAway

T = TypeVar("T")

_OLDER = "the broker returned an older value"
_PAUSES_FOR_A_REPLICA = (0.005, 0.02, 0.1, 0.4)


class Seen(Payload, frozen=True):
    """The last good value. A deleted key is an empty object."""

    at: datetime
    revision: int
    json: str


def judge(
    seen: Seen | None, fetched: Stored | None, parse: Callable[[str], object]
) -> tuple[Seen | None, str | None]:
    """What is in force after a read, and why it is stale if it is."""
    if fetched is None:
        return seen, "the broker no longer has the key" if seen else None
    if fetched.superseded:
        return seen, "its settings are being restored"
    # By time first, since revisions start again when a bucket is made anew.
    if seen and (fetched.at, fetched.seq) < (seen.at, seen.revision):
        return seen, _OLDER
    try:
        json = "{}" if fetched.deleted else fetched.data.decode()
        parse(json)
    except ValueError as error:
        return seen, f"revision {fetched.seq} does not decode: {error}"
    return Seen(fetched.at, fetched.seq, json), None


class OwnKey(Generic[T]):
    def __init__(
        self, link: Link, subject: str, parse: Callable[[str], T], seen: Seen | None = None
    ) -> None:
        self._link = link
        self._subject = subject
        self._parse = parse
        self._expected = 0
        self.seen = seen
        self.value = parse(seen.json if seen else "{}")
        self.stale: str | None = None
        self.known = seen is not None
        """False while `value` is only a guess, since the bucket has never answered."""

    @property
    def revision(self) -> int:
        return self.seen.revision if self.seen else 0

    def expect(self, revision: int) -> None:
        """The controller says that it has stored that one."""
        self._expected = revision

    async def read(self) -> bool:
        """One DIRECT.GET, or more while a replica lags. Returns whether it brought a new value."""
        new = await self._read_once()
        for pause in _PAUSES_FOR_A_REPLICA if self._link.clustered else ():
            if self.stale != _OLDER and self.revision >= self._expected:
                break
            await anyio.sleep(pause)
            new |= await self._read_once()
        self._expected = 0
        return new

    async def _read_once(self) -> bool:
        try:
            fetched = await direct_get(self._link, self._subject)
            self.known |= fetched is None
        except NoResponders:  # The controller makes the bucket on its first write.
            fetched = None
        except BrokerAway:
            self.stale = "the broker did not answer"
            return False
        seen, self.stale = judge(self.seen, fetched, self._parse)
        if seen is None or seen == self.seen:
            return False
        self.seen, self.value, self.known = seen, self._parse(seen.json), True
        return True
