"""The answers that the broker keeps: the latest, or the one to some message."""

from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from datetime import datetime

from msgspec.structs import asdict

from swarm_controller.store import jetstream
from swarm_wire import agent_answer
from swarm_wire.agent_answer import Answer
from swarm_wire.client.fan_out import fan_out
from swarm_wire.client.link import Link
from swarm_wire.client.recent import Recent
from swarm_wire.client.streams import Stored
from swarm_wire.codec import decode
from swarm_wire.errors import InvalidInput, Undecodable

_A_STEP = 8
_MAX_INDEXED = 10_000


class KeptAnswer(Answer, frozen=True, kw_only=True):
    at: datetime


class AnswerFinder:
    """Remembers where the answers were that it has passed, for a caller who wants many."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._places: Recent[tuple[str, str], int] = Recent(_MAX_INDEXED)

    async def find(
        self, agent: str, message_id: str, among: int = agent_answer.KEPT
    ) -> Answer | None:
        """Looks through the last `among`."""
        if place := self._places.get((agent, message_id)):
            found = await _read(self._link, agent, place)
            if found and message_id in found[1].mail:
                return found[1]
        async with aclosing(newest_first(self._link, agent, among)) as kept:
            async for stored, answer in kept:
                self._places.update({(agent, one): stored.seq for one in answer.mail})
                if message_id in answer.mail:
                    return answer
        return None


async def newest_first(
    link: Link, agent: str, most: int = agent_answer.KEPT
) -> AsyncGenerator[tuple[Stored, Answer], None]:
    """Each with the message that holds it."""
    info = await jetstream.stream_info(link, agent_answer.stream(agent))
    if info is None or not info.state.messages:
        return
    places = range(info.state.last_seq, info.state.first_seq - 1, -1)[:most]
    for start in range(0, len(places), _A_STEP):
        step = places[start : start + _A_STEP]
        found = await fan_out(lambda place: _read(link, agent, place), step)
        for one in filter(None, found):
            yield one


async def latest(link: Link, agent: str, last: int) -> list[KeptAnswer]:
    """Oldest first."""
    if not 1 <= last <= agent_answer.KEPT:
        raise InvalidInput(f"ask for 1 to {agent_answer.KEPT} answers, which is all that is kept")
    return [
        KeptAnswer(**asdict(answer), at=stored.when)
        async for stored, answer in newest_first(link, agent, last)
    ][::-1]


async def _read(link: Link, agent: str, place: int) -> tuple[Stored, Answer] | None:
    if stored := await jetstream.get(link, agent_answer.stream(agent), seq=place):
        with suppress(Undecodable):
            return stored, decode(stored.data, Answer)
    return None
