"""An agent's own key in a settings bucket, and the rule that a hiccup never changes a setting."""

from collections.abc import Callable, Collection
from datetime import datetime
from typing import Any, Generic, TypeVar

import anyio

from swarm_wire.client.link import Link, NoResponders
from swarm_wire.client.streams import Stored, direct_get
from swarm_wire.codec import Payload, decode, encode
from swarm_wire.errors import BrokerAway

T = TypeVar("T")

_GONE = "the broker no longer has the key"
_OLDER = "the broker returned an older value"
_PAUSES_FOR_A_REPLICA = (0.005, 0.02, 0.1, 0.4)


class Seen(Payload, frozen=True):
    """The last good value. A deleted key is an empty object."""

    at: datetime
    revision: int
    json: str
    key_id: str | None = None
    carried: tuple[str, ...] = ()
    """The fields of `json` that are from a key which the broker has lost."""


def judge(
    seen: Seen | None,
    fetched: Stored | None,
    parse: Callable[[str], object],
    *,
    lasting: Collection[str] = (),
    confirmed: int = 0,
) -> tuple[Seen | None, str | None]:
    """What is in force after a read, and why it is stale if it is.

    The `lasting` fields outlive the loss of their key, until the operator sets or unsets each.
    `confirmed` is a revision that the controller has just said is the key's last.
    """
    if fetched is None:
        return seen, _GONE if seen else None
    if fetched.superseded:
        return seen, "its settings are being restored"
    if seen and _is_older(fetched, seen) and fetched.seq != confirmed:
        return seen, _OLDER
    try:
        json = "{}" if fetched.deleted else fetched.data.decode()
        parse(json)
    except ValueError as error:
        return seen, f"revision {fetched.seq} does not decode: {error}"
    if carried := _carried(seen, fetched, json, lasting):
        json = encode(decode(json, dict[str, Any]) | carried).decode()
    key_id = fetched.lineage.key_id if fetched.lineage else None
    stale = f"the broker has lost its {', '.join(carried)}" if carried else None
    return Seen(fetched.at, fetched.seq, json, key_id, tuple(carried)), stale


def _is_older(fetched: Stored, seen: Seen) -> bool:
    """Neither says so alone: revisions start again in a new bucket, and a clock can step back."""
    return not _is_remade(fetched, seen) and fetched.seq < seen.revision and fetched.at < seen.at


def _is_remade(fetched: Stored, seen: Seen) -> bool:
    return fetched.lineage is not None and fetched.lineage.key_id != seen.key_id


def _carried(
    seen: Seen | None, fetched: Stored, json: str, lasting: Collection[str]
) -> dict[str, Any]:
    if seen is None or fetched.lineage is None:
        return {}
    if not (wanted := lasting if _is_remade(fetched, seen) else seen.carried):
        return {}
    decided = {*fetched.lineage.decided, *decode(json, dict[str, Any])}
    earlier = decode(seen.json, dict[str, Any])
    return {name: earlier[name] for name in wanted if name in earlier and name not in decided}


class OwnKey(Generic[T]):
    def __init__(
        self,
        link: Link,
        subject: str,
        parse: Callable[[str], T],
        seen: Seen | None = None,
        lasting: Collection[str] = (),
    ) -> None:
        self._link = link
        self._subject = subject
        self._parse = parse
        self._lasting = lasting
        self._expected = 0
        self.seen = seen
        self.value = parse(seen.json if seen else "{}")
        self.stale: str | None = None
        self.known = seen is not None
        """False while `value` is only a guess, since the bucket has never answered."""
        self.lost = False
        """Whether the bucket is there, and no longer has the key."""
        self.answers = 0
        """How often the bucket has answered."""

    @property
    def revision(self) -> int:
        return self.seen.revision if self.seen else 0

    def expect(self, revision: int) -> None:
        """The controller says that this is the key's last."""
        self._expected = revision

    def forget(self) -> None:
        self.seen, self.value, self.stale, self.lost = None, self._parse("{}"), None, False

    async def read(self) -> bool:
        """One DIRECT.GET, or more while a replica lags. Returns whether it brought a new value."""
        expected, self._expected = self._expected, 0
        new = await self._read_once(expected)
        for pause in _PAUSES_FOR_A_REPLICA if self._link.clustered else ():
            if self.stale not in (_OLDER, _GONE) and self.revision >= expected:
                break
            await anyio.sleep(pause)
            new |= await self._read_once(expected)
        return new

    async def _read_once(self, expected: int) -> bool:
        before = self.seen
        try:
            fetched = await direct_get(self._link, self._subject)
            self.answers += 1
            self.known |= fetched is None
            self.lost = fetched is None and before is not None
        except NoResponders:  # The controller makes the bucket on its first write.
            fetched = None
        except BrokerAway:
            self.stale = "the broker did not answer"
            return False
        # What another reading has brought meanwhile is newer than the controller's word.
        confirmed = expected if self.seen is before else 0
        seen, self.stale = judge(
            self.seen, fetched, self._parse, lasting=self._lasting, confirmed=confirmed
        )
        if seen is None or seen == self.seen:
            return False
        self.seen, self.value, self.known = seen, self._parse(seen.json), True
        return True
