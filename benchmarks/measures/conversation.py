"""What a conversation ten times as long adds to opening it, reading its end, and resuming it."""

import asyncio
import itertools
import json
import time
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial

import httpx2

from benchmarks.figures import Figure, interleaved
from benchmarks.stage import Plan, Stage, staged, stop
from swarm_controller.store.access import Access
from swarm_offline import ApiError, Reply, echo
from swarm_wire import agent_events, agent_transcript
from swarm_wire.agent_events import Event, EventType
from swarm_wire.agent_transcript import Segment
from swarm_wire.client.fan_out import fan_out
from swarm_wire.client.streams import store
from swarm_wire.codec import encode

_RECENT = 200
_TEXT = "All is as it was. " * 16
_TOO_LONG = ApiError(400, "prompt is too long: 9 tokens > 8 maximum", "invalid_request_error")


@dataclass
class _Conversation:
    stage: Stage
    login: str
    recent_since: datetime

    async def open_the_page(self) -> float:
        async with httpx2.AsyncClient(trust_env=False, verify=False, follow_redirects=True) as page:
            started = time.perf_counter()
            root = (await page.get(self.login)).url
            async with page.stream("GET", root.join("/api/stream")) as stream:
                async for line in stream.aiter_lines():
                    if line == "event: agents":
                        break
            shown = await page.get(root.join("/api/agents/iris/transcript"))
            assert len(shown.json()["events"]) >= _RECENT
            return (time.perf_counter() - started) * 1000

    async def read_the_end(self) -> float:
        since = self.recent_since.isoformat()
        return await self.stage.command("transcript", "iris", "--since", since) * 1000

    async def resume(self) -> float:
        started = time.perf_counter()
        hive = self.stage.root / uuid.uuid4().hex
        agent = await self.stage.agents(["iris"], "--harness-dir", hive)
        await _ask(self.stage, "what do you know?")
        took = time.perf_counter() - started
        assert "The summary." in self.stage.model.requests[-1].conversation
        await stop(agent)
        return took * 1000


async def measure(plan: Plan) -> list[Figure]:
    many = plan.size(100_000, quick=10_000)
    async with _of(plan, many) as long, _of(plan, many // 10) as short:
        figures = []
        for name, call in {
            "opening the page": _Conversation.open_the_page,
            "transcript --since": _Conversation.read_the_end,
            "resuming on a new hive": _Conversation.resume,
        }.items():
            sides = {"long": partial(call, long), "short": partial(call, short)}
            found = await interleaved(plan.size(11, quick=3), sides)
            what, against = f"{many:,} entries: {name}", f"{many // 10:,}"
            figures.append(Figure(what, "ms", found["long"], against, found["short"], at_most=2))
        return figures


@asynccontextmanager
async def _of(plan: Plan, entries: int) -> AsyncIterator[_Conversation]:
    async with staged(plan, {"iris": {}}, fsync=False) as stage:
        await _lengthen_claudes_file(stage, entries)
        await _store(stage, entries - _RECENT)
        recent_since = datetime.now(UTC)
        await _store(stage, _RECENT)
        yield _Conversation(stage, await stage.serve(), recent_since)


async def _lengthen_claudes_file(stage: Stage, entries: int) -> None:
    """No model holds so many, so they come before a real compaction."""
    agent = await stage.agents(["iris"])
    replies: list[Reply] = ["one", "two", _TOO_LONG, "<summary>The summary.</summary>", "three"]
    stage.model.script = lambda request: replies.pop(0) if replies else echo(request)
    for text in ("one", "two", "three"):
        await _ask(stage, text)
    await stop(agent)
    (file,) = stage.swarm.harness_dir("iris").glob("home/.claude/projects/*/*.jsonl")
    names = [None, *(str(uuid.uuid4()) for _ in range(entries))]
    said = {"type": "user", "message": {"role": "user", "content": _TEXT}}
    earlier = (said | {"uuid": own, "parentUuid": last} for last, own in itertools.pairwise(names))
    file.write_text("".join(f"{json.dumps(one)}\n" for one in earlier) + file.read_text())
    agent = await stage.agents(["iris"])
    await _ask(stage, "four")
    await stop(agent)


async def _store(stage: Stage, entries: int) -> None:
    """Each in a message of its own, which is the worst case, and as an event too."""
    async with Access.local(stage.swarm).connect() as link:

        async def one(_: int) -> None:
            payload = encode(Segment([Event(datetime.now(UTC), EventType.SAID, text=_TEXT)]))
            subjects = (agent_transcript.subject("iris"), agent_events.subject("iris"))
            await asyncio.gather(*(store(link, subject, payload, {}) for subject in subjects))

        await fan_out(one, range(entries))


async def _ask(stage: Stage, text: str) -> None:
    receipt = await stage.controller.send("iris", text)
    await stage.controller.wait_for_answer("iris", receipt, timeout=120)
