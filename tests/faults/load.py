"""Mail and settings for one agent, without a pause, and the promises that must hold afterwards."""

import asyncio
import re
import time
from collections import Counter
from contextlib import aclosing, asynccontextmanager

from swarm_wire import MailRefused, SwarmError
from tests.support.programs import until
from tests.support.rig import WORKER

CAUSES = re.compile(
    "electing a leader|lost the broker|the broker is away|storage is full|has not yet handled"
)


class Load:
    def __init__(self, cluster):
        self._cluster = cluster
        self.accepted, self.acknowledged, self.shown = [], [], []
        self.refusals, self._accepted_at = Counter(), []
        self.stopping = False

    async def send(self, client):
        number = 0
        while not self.stopping:
            try:
                # Under one key until it is known to be stored.
                await client.send("iris", f"#{number}#", key=str(number))
            except MailRefused as refusal:
                assert refusal.retryable, refusal  # noqa: PT017
                self.refusals[str(refusal)] += 1
                await asyncio.sleep(0.1)
            else:
                self.accepted.append(number)
                self._accepted_at.append(time.monotonic())
                number += 1
                await asyncio.sleep(0.05)

    async def set_models(self):
        number = 0
        while not self.stopping:
            number += 1
            try:
                await self._cluster.controller.set_model("iris", f"m{number}")
                self.acknowledged.append(number)
                # The bucket keeps 64, so each must be looked for before it is pushed out.
                if len(self.acknowledged) % 16 == 0:
                    await self._check_history()
            except SwarmError as refusal:
                self.refusals[str(refusal)] += 1
            await asyncio.sleep(0.3)

    async def watch(self):
        async with aclosing(self._cluster.controller.watch()) as headers:
            async for header in headers:
                if header.agent == "iris" and header.model_source == "swarm":
                    self.shown.append(int(header.model[1:]))

    async def moves_on(self, timeout=60):
        """Waits until mail that is sent from now on is handled on a model set from now on."""
        mail, model = len(self.accepted), max(self.acknowledged, default=0)

        def has():
            turns = self._cluster.turns("iris")
            return turns and max(_numbers(turns[-1])) > mail + 2 and _model(turns[-1]) > model + 1

        try:
            await until(has, timeout)
        except AssertionError:
            counts = f"{len(self.accepted) - mail} accepted since; {self.refusals}"
            raise AssertionError(f"{counts}; {await self._cluster.status('iris')}") from None

    async def check(self, *, cut_turns):
        """`cut_turns` is how many turns may have had their mail run again."""
        cluster = self._cluster
        await cluster.drained("iris")
        await until(self._check_history)
        turns = cluster.turns("iris")
        handled = [number for turn in turns for number in _numbers(turn)]
        once = list(dict.fromkeys(handled))
        assert once == list(range(len(once))), f"mail is out of order: {once}"
        assert len(once) >= len(self.accepted), "mail was lost"
        last_turn = {n: index for index, turn in enumerate(turns) for n in _numbers(turn)}
        again = [i for i, turn in enumerate(turns) if any(last_turn[n] > i for n in _numbers(turn))]
        assert len(again) <= cut_turns
        assert not await cluster.controller.dead_letters()
        for models in (self.shown, list(map(_model, turns))):
            assert models == sorted(models), "the agent went back to an older setting"
        await until(lambda: self.shown[-1] >= self.acknowledged[-1])
        assert [text for text in self.refusals if not CAUSES.search(text)] == []
        gap = max(b - a for a, b in zip(self._accepted_at, self._accepted_at[1:], strict=False))
        print(
            f"\n{len(self.accepted)} accepted, {len(handled) - len(once)} handled twice, "
            f"{len(self.acknowledged)} settings; no mail was accepted for {gap:.1f} s at most"
        )
        print(*(f"  {count} x {text}\n" for text, count in self.refusals.items()), sep="", end="")

    async def _check_history(self):
        kept = {one.inference["model"] for one in await self._cluster.controller.history("iris")}
        assert {f"m{number}" for number in self.acknowledged[-32:]} <= kept, "a setting was lost"
        return True


@asynccontextmanager
async def under_load(cluster, *run_flags, cut_turns=0):
    """`iris` runs on the hive `north`. Gives the load, and that process."""
    await cluster.add("iris", command=WORKER)
    await cluster.add("ann", external=True)
    await cluster.controller.set_limits(max_pending=0, max_inflight_per_pair=0)
    agent, load = cluster.run_on("north", "iris", *run_flags), Load(cluster)
    client = await cluster.client("ann")
    async with asyncio.TaskGroup() as tasks:
        watching = tasks.create_task(load.watch())
        writers = [tasks.create_task(load.send(client)), tasks.create_task(load.set_models())]
        await load.moves_on()
        yield load, agent
        await load.moves_on()
        load.stopping = True
        await asyncio.gather(*writers)
        await load.check(cut_turns=cut_turns)
        watching.cancel()


def _numbers(turn):
    """The notice of a repeated turn quotes nothing of this form."""
    return [int(number) for number in re.findall(r"#(\d+)#", turn["text"])]


def _model(turn):
    model = turn["env"]["HIVE_MODEL"]
    return int(model[1:]) if model != "sonnet" else 0
