"""One part of the campaign: a new swarm at work, its faults, and what is there afterwards."""

import asyncio
import shutil
from contextlib import AsyncExitStack, suppress
from datetime import UTC, datetime

from tests.campaign import cast, prelude
from tests.campaign.cast import Disk, Hive, Service
from tests.campaign.faults import Faults
from tests.campaign.history import History
from tests.campaign.model import GOOD, Model, agent_table
from tests.campaign.work import SPENDERS, TALKERS, TRIERS, Desk, Operator
from tests.support.rig import BIN
from tests.support.shop import Shop
from tests.support.tap import Tap

_WORKERS, _REVIEWER, _CONTROLLERS = ("w1", "w2"), "rev", ("serve-1", "serve-2")
_SETTLE_SECONDS = 150


class Stage(AsyncExitStack):
    nomads = ("iris",)
    with_children = (*_WORKERS, _REVIEWER, *_CONTROLLERS)

    def __init__(self, rig, plant=""):
        super().__init__()
        self.rig, self.history, self._shop = rig, History(), Shop(rig)
        self.model = rig.model.script = Model(self.history)
        self.plant = plant
        self.environment = {"TEST_PRELUDE": prelude.__name__, "TEST_PLANT": plant}
        self._own_desk = Desk("witness", self)

    def disk(self, path):
        disk = Disk(path)
        self.callback(disk.remove)
        return disk

    async def play(self, seed, count):
        operator = Operator(self, seed)
        async with asyncio.TaskGroup() as group:
            await self._set_up_brokers()
            services = [group.create_task(one.keep_running()) for one in self.brokers]
            await self._enrol(operator)
            running = await self._services()
            services += [group.create_task(one.keep_running()) for one in running]
            desks = {job: Desk(job.__name__, self, await self._tap()) for job in operator.jobs}
            jobs = [group.create_task(job(desk)) for job, desk in desks.items()]
            self.actors = [*running, *desks.values()]
            jobs.append(group.create_task(operator.program(await self._tap())))

            await Faults(self, seed, count).strike_all()
            operator.stopping = True
            await self._settle(jobs)
            await self._read_back()
            for task in (*jobs, *services):
                task.cancel()

    async def _set_up_brokers(self):
        self.brokers = [
            Service(name, self, None, command, disk=self.disk(home / "data"))
            for name, (command, home) in (await cast.brokers(self.rig)).items()
        ]

    async def _enrol(self, operator):
        rig, desk = self.rig, self._own_desk
        await desk.insist("apply")
        for name in TALKERS:
            await rig.add(name, **agent_table(name))
        await rig.add("ann", external=True)
        await self._shop.enrol(*_WORKERS, _REVIEWER)
        await self._shop.add_project(workers=",".join(_WORKERS), reviewers=_REVIEWER, check="true")
        # It is noon there, so no day ends.
        await desk.insist("set-timezone", f"Etc/GMT{datetime.now(UTC).hour - 12:+}")
        await desk.insist("set-limits", "--max-hops", 0)
        await desk.insist("set-budget", "@all", "none")
        await desk.insist("set-model", ",".join((*SPENDERS, *TRIERS)), GOOD[0])
        await desk.insist("set-model", "iris", "m0")
        await operator.limit(desk, ["juno"], 1)
        await operator.limit(desk, SPENDERS, 1)

    async def _services(self):
        groups = [TRIERS, *([name] for name in ("iris", *SPENDERS, *_WORKERS, _REVIEWER))]
        serve = BIN / "swarm-controller", "serve", "--http-port", "0"
        first, second = self.rig.dir, self.rig.root / "second"
        second.mkdir()
        shutil.copy(first.config, second)
        places = (), ("--dir", second, "--key-file", first.controller_key)
        return [
            *[Hive(self, await self._tap(), *agents) for agents in groups],
            *[
                Service(name, self, await self._tap(), (*serve, *place))
                for name, place in zip(_CONTROLLERS, places, strict=True)
            ],
        ]

    async def _tap(self):
        return await self.enter_async_context(Tap(self.rig.dir.url()))

    async def _settle(self, jobs):
        with suppress(TimeoutError):
            async with asyncio.timeout(_SETTLE_SECONDS):
                await asyncio.wait(jobs)
                while any(one["pending"] for one in await self._own_desk.read("status")):
                    await asyncio.sleep(0.5)
                return
        unfinished = [job.get_coro().__name__ for job in jobs if not job.done()]
        self.history.add("stuck", jobs=unfinished, status=await self._own_desk.once("status"))

    async def _read_back(self):
        desk, repo = self._own_desk, self._shop.repo
        async with asyncio.timeout(_SETTLE_SECONDS):
            self.history.add(
                "end",
                answers={one: await desk.read("answers", one, "--last", 1000) for one in TALKERS},
                dead=await desk.read("dead-letters", "list"),
                spend=await desk.read("spend"),
                status=await desk.read("status"),
                audit=await desk.insist("audit"),
                tasks=await desk.read("task", "list"),
                trailers=repo.landed(),
                files=repo.files() if repo.landed() else [],
            )
