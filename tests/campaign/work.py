"""What the operator does meanwhile. Each job runs the real commands, behind a tap of its own."""

import asyncio
import itertools
import json
import random
import time

from swarm_wire import MailRefused
from swarm_wire.client import AgentClient
from tests.campaign.cast import Actor
from tests.campaign.model import GOOD, MISSING
from tests.support.rig import BIN

SPENDERS, TRIERS = ("juno", "atlas"), ("r1", "r2", "r3")
TALKERS = ("iris", *SPENDERS, *TRIERS)
_OPEN_TASKS = 4
_ROLLOUT_SECONDS = 10


class Desk(Actor):
    async def once(self, *arguments):
        """What it printed, or None if it failed."""
        code, out = await self.run(BIN / "swarm-controller", "--json", *map(str, arguments))
        return None if code else [json.loads(line) for line in out.splitlines()]

    async def insist(self, *arguments):
        while (lines := await self.once(*arguments)) is None:
            await asyncio.sleep(0.2)
        return lines

    async def read(self, *arguments):
        return (await self.insist(*arguments))[0]


class Operator:
    def __init__(self, stage, seed):
        self._stage, self._history, self._seed = stage, stage.history, seed
        self.stopping = False

    @property
    def jobs(self):
        return self.mail, self.settings, self.budgets, self.tasks, self.rollouts, self.members

    async def mail(self, desk):
        async for number in self._rounds(0.3):
            tag, to = f"operator-{number}", ("iris", "atlas")[number % 2]
            receipt = await desk.read("send", to, f"#{tag}#", "--id", tag, "--mode", "queue")
            self._history.add("accepted", to=to, tag=tag, id=receipt["message_id"])

    async def program(self, tap):
        """`ann` mails them all."""
        key = self._stage.rig.dir.agent_key("ann")

        async def write(client, to):
            async for number in self._rounds(1 if to in TRIERS else 0.4):
                tag = f"ann-{number}"
                while True:
                    try:
                        receipt = await client.send(to, f"#{tag}#", key=f"{to} {tag}")
                        break
                    except MailRefused as refusal:
                        assert refusal.retryable, refusal  # noqa: PT017
                        await asyncio.sleep(0.2)
                self._history.add("accepted", to=to, tag=tag, id=receipt.message_id)

        async with AgentClient.connect("ann", url=tap.url, key_file=key) as client:
            await asyncio.gather(*(write(client, to) for to in TALKERS))

    async def settings(self, desk):
        async for number in self._rounds(0.7):
            change = await desk.read("set-model", "iris", f"m{number}")
            self._history.add("set", agent="iris", model=f"m{number}", revision=change["revision"])

    async def budgets(self, desk):
        """Each is raised more slowly than it could be spent."""
        async for number in self._rounds(1):
            await self.limit(desk, ["juno"], 2 * number)
            await self.limit(desk, SPENDERS, 4 * number)
        await self.limit(desk, ["juno"], None)
        await self.limit(desk, SPENDERS, None)

    async def limit(self, desk, agents, usd):
        self._history.add("limit", agents=agents, usd=usd)  # First, since it may bind at once.
        shared = ["--shared", "--per", "total"] * (len(agents) > 1)
        command = "set-budget", ",".join(agents), usd or "none", *shared
        if usd or not shared:
            await desk.insist(*command)
            return
        while any(one["kind"] == "shared" for one in await desk.read("budgets")):
            await desk.once(*command)

    async def tasks(self, desk):
        names = (f"t{number}" for number in itertools.count())
        while (open_ones := await self._open_tasks(desk)) or not self.stopping:
            if len(open_ones) < _OPEN_TASKS and not self.stopping:
                body = "$ sleep 0.1; date +%N >>$HIVE_TASK.txt"
                await desk.insist(
                    "task", "add", "shop", "Do it", "--id", name := next(names), "--body", body
                )
                self._history.add("task", id=name)
            await asyncio.sleep(0.5)

    async def _open_tasks(self, desk):
        found = [one for one in await desk.read("task", "list") if one["state"] != "landed"]
        for one in found:
            if one["state"] in ("blocked", "failed"):
                self._history.add("retry", id=one["id"], reason=one["reason"])
                await desk.once("task", "retry", one["id"])
        return found

    async def rollouts(self, desk):
        dice, agents, now = random.Random(f"{self._seed} models"), ",".join(TRIERS), GOOD[0]
        async for _ in self._rounds(0.2):
            good = next(one for one in GOOD if one != now)
            model = dice.choice([good, good, "dear", MISSING])
            await desk.once("rollout", "start", agents, "--model", model, "--turns", 5, "--yes")
            patience = time.monotonic() + dice.uniform(0, _ROLLOUT_SECONDS)
            while not all(one["ended_at"] for one in await desk.read("rollout", "list")):
                await asyncio.sleep(1)
                if time.monotonic() > patience:
                    await self._decide(desk, good)
            ended = await desk.read("rollout", "list")
            statuses = await desk.read("status", agents)
            has = {one["agent"]: one["requested"].get("model") for one in statuses}
            ended.sort(key=lambda one: one["started_at"])
            ends = [[one["model"], one["state"]] for one in ended]
            self._history.add("rollouts", ended=ends, has=has, good=GOOD)
            now = has[TRIERS[0]]

    async def _decide(self, desk, good):
        for one in await desk.read("rollout", "list"):
            if not one["ended_at"]:
                await desk.once(
                    "rollout", "promote" if one["model"] == good else "abort", one["id"]
                )

    async def members(self, desk):
        async for number in self._rounds(1):
            name = f"spare-{number}"
            await self._enrol(desk, name, "add-agent", name, "--external", wanted=True)
            await desk.insist("send", name, "Welcome.")
            await self._enrol(desk, name, "remove-agent", name, "--yes", wanted=False)

    async def _enrol(self, desk, name, *command, wanted):
        while not (said := await desk.once(*command)) or said[0].get("applied") is False:
            if (name in (await desk.read("apply"))["agents"]) == wanted:
                break
        shown = [one["agent"] for one in await desk.read("status")]
        self._history.add("member", agent=name, wanted=wanted, shown=name in shown)

    async def _rounds(self, seconds):
        for number in itertools.count(1):
            if self.stopping:
                return
            yield number
            await asyncio.sleep(seconds)
