"""Changes agents' keys, each only after the audit log has it."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Container, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import msgspec

from swarm_controller.store import audit, buckets
from swarm_controller.store.buckets import Edit, Write
from swarm_wire.agent_control import TEMPLATE_KEY
from swarm_wire.client.fan_out import fan_out
from swarm_wire.client.link import Link
from swarm_wire.client.streams import Stored
from swarm_wire.codec import decode, encode
from swarm_wire.errors import Undecodable

_OF_THE_TEMPLATE = "agents that are added later"


def fields_of(schema: type[msgspec.Struct], value: bytes) -> dict[str, Any]:
    """With its defaults, which are what an absent field means. Empty if it does not decode."""
    with suppress(Undecodable):
        return msgspec.structs.asdict(decode(value, schema))
    return {}


@dataclass
class AuditedChange:
    """Of one command. Agents that it changes alike share a record."""

    link: Link
    action: str
    bucket: str
    shown: Callable[[bytes], Mapping[str, object]]
    """What the log is to see in a key's value."""
    decides: Collection[str] = ()
    about: str | None = None
    last_check: Callable[[], Awaitable[None]] | None = None
    """Raises to write nothing. It is awaited once the keys have been read."""
    _recorded: dict[str, bytes] = field(default_factory=dict)

    async def make(
        self,
        edits: Mapping[str, Edit],
        *,
        forced: Container[str] = (),
        known: Mapping[str, Stored | None] | None = None,
    ) -> dict[str, tuple[bytes, int]]:
        """Returns each key's value and revision."""
        return await buckets.rewrite_all(
            self.link, self.bucket, edits, self._record,
            decides=self.decides, forced=forced, known=known,
        )  # fmt: skip

    async def _record(self, writes: list[Write]) -> None:
        if self.last_check:
            await self.last_check()
        alike = defaultdict[tuple[bytes, bool], list[str]](list)
        for write in (one for one in writes if one.value != one.before):
            # A write that lost a race is made again, mostly as the same change.
            if self._recorded.get(write.key) != (change := self._change_in(write)):
                self._recorded[write.key] = change
                alike[change, write.key == TEMPLATE_KEY].append(write.key)

        async def record(group: tuple[bytes, bool]) -> None:
            change, is_template = group
            before, after = decode(change, list[dict[str, Any]])
            agents, about = ([], _OF_THE_TEMPLATE) if is_template else (alike[group], self.about)
            await audit.record(
                self.link, self.action, agents, about=about, before=before, after=after
            )

        await fan_out(record, alike)

    def _change_in(self, write: Write) -> bytes:
        before, after = self.shown(write.before), self.shown(write.value)
        names = [name for name in {**before, **after} if before.get(name) != after.get(name)]
        names = names or [name for name in self.decides if name in after]
        return encode([{name: side.get(name) for name in names} for side in (before, after)])
