"""Puts the commit that tasks start from into the broker, with its history, for any hive to get."""

import secrets
import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from swarm_controller.landing.mirror import Mirror
from swarm_controller.store import jetstream
from swarm_wire import project_state, task_log
from swarm_wire.client import chunks
from swarm_wire.client.link import Link
from swarm_wire.client.streams import if_last_is, store
from swarm_wire.codec import decode, encode
from swarm_wire.errors import SwarmError, Undecodable
from swarm_wire.project_state import MAX_PACK_BYTES, Pack, Tip

_MAX_PACKS = 64
"""Then all but the first are made into one."""


@dataclass
class History:
    link: Link
    mirror: Mirror
    starts: Callable[[], Iterable[str]] = tuple
    """The commits that kept work is on top of. The branch may have dropped them."""

    async def publish(self, commit: str, seen: int, *, follows: str | None = None) -> None:
        """`follows` is a commit that is known to be in its history."""
        subject = project_state.subject(self.mirror.name, project_state.TIP)
        stored, tip = await jetstream.last(self.link, project_state.STREAM, subject), None
        with suppress(Undecodable):
            tip = decode(stored.data, Tip) if stored else None
        packs = tip.packs if tip else ()
        if tip is None or tip.commit != commit:
            if tip and tip.commit != follows:
                packs = await self._still_of_use(tip, commit)
            packs = await self._with_one_for(
                commit, packs[:1] if len(packs) >= _MAX_PACKS else packs
            )
        if (new := Tip(commit, packs, self.mirror.base_name, seen)) != tip:
            await store(self.link, subject, encode(new), if_last_is(stored.seq if stored else 0))
            await self.link.publish(task_log.NEWS)

    async def _still_of_use(self, tip: Tip, commit: str) -> tuple[Pack, ...]:
        repository, heads = self.mirror.repository, {pack.head for pack in tip.packs}
        if set(await repository.known(heads)) != heads:
            return ()  # They are from another mirror.
        if not await repository.contains(commit, tip.commit):
            await repository.run("update-ref", f"refs/dropped/{tip.commit}", tip.commit)
        return tip.packs

    async def _with_one_for(self, commit: str, packs: tuple[Pack, ...]) -> tuple[Pack, ...]:
        repository, name = self.mirror.repository, secrets.token_hex(8)
        starts = await repository.known(set(self.starts())) if len(packs) <= 1 else []
        with tempfile.TemporaryFile(dir=repository.path) as file:
            await repository.write_pack([commit, *starts], [pack.head for pack in packs], file)
            if file.seek(0, 2) > MAX_PACK_BYTES:
                problem = f"the repository's history is larger than {MAX_PACK_BYTES // 2**30} GiB"
                raise SwarmError(problem, "use a copy with less of it")
            file.seek(0)
            subject_of = partial(project_state.pack_subject, self.mirror.name, name)
            count = await chunks.upload(self.link, subject_of, file)
        return (*packs, Pack(name, count, commit))
