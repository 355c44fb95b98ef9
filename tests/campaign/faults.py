"""The faults. Most strike just before or just after one of a program's writes."""

import asyncio
import random
import time
from contextlib import suppress
from signal import SIGCONT, SIGKILL, SIGSTOP

import psutil

from swarm_offline import ApiError
from tests.campaign.cast import Hive, Service
from tests.campaign.prelude import STEP_THE_CLOCK

_AIM_SECONDS = 1.5
_UNAIMED = 0.1
# The longest outlasts the broker's pings and the lander's lease; the next, a request's timeout.
_ABSENCES = {0.3: 80, 1.5: 14, 4: 5, 18: 0.5}
_CALM_SECONDS = {1: 5, 3: 12}
"""After a fault of a broker, by how many there are. An election takes up to 9 s."""
_MODEL_ERRORS = (
    ApiError(500),
    ApiError(529, "Overloaded", "overloaded_error"),
    ApiError(429, "Slow down.", "rate_limit_error", {"retry-after": "1"}),
)


class Faults:
    def __init__(self, stage, seed, count):
        self._stage, self._seed, self._left = stage, seed, count
        self._brokers_turn = time.monotonic() + 3

    async def strike_all(self):
        await asyncio.gather(*map(self._torment, self._stage.actors))

    async def _torment(self, actor):
        dice = random.Random(f"{self._seed} {actor.name}")
        while self._left > 0:
            await asyncio.sleep(dice.uniform(0, 1))
            blow = Blow(self._stage, actor, dice)
            if not await blow.aim():
                continue
            on_a_broker = time.monotonic() > self._brokers_turn
            if on_a_broker:
                self._brokers_turn = float("inf")
            try:
                if self._left > 0:
                    self._left -= 1
                    has_struck = await blow.strike(on_a_broker)
                    self._left += not has_struck
            finally:
                actor.tap.release()
            if on_a_broker:
                self._brokers_turn = time.monotonic() + _CALM_SECONDS[len(self._stage.brokers)]


class Blow:
    def __init__(self, stage, actor, dice):
        self._stage, self._actor, self._tap, self._dice = stage, actor, actor.tap, dice
        (longest,) = dice.choices(list(_ABSENCES), list(_ABSENCES.values()))
        self._seconds = dice.uniform(longest * 0.8, longest)
        self._write = None

    async def aim(self):
        """Returns whether the moment has come."""
        dice, seen = self._dice, self._tap.seen
        if not seen or (isinstance(self._actor, Service) and dice.random() < _UNAIMED):
            return bool(seen)
        # So that a rare write is hit too, and yet little time goes on waiting for it.
        kinds = sorted(seen)
        (kind,), after = (
            dice.choices(kinds, [seen[one] ** 0.5 for one in kinds]),
            dice.random() < 0.5,
        )
        self._write = f"{'after' if after else 'before'} {kind}"
        return await self._tap.stop_at(kind, after=after, within=_AIM_SECONDS)

    async def strike(self, on_a_broker):
        """Returns whether it found something to strike."""
        deeds = self._on_a_broker() if on_a_broker else self._on_the_actor()
        (deed,), began = self._dice.choices(list(deeds), list(deeds.values())), time.time()
        if await deed() is False:
            return False
        facts = {"who": self._actor.name, "write": self._write, "began": began}
        self._stage.history.add("fault", deed=deed.__name__, **facts)
        return True

    def _on_the_actor(self):
        actor = self._actor
        deeds = {self.cut: 10, self.partition: 6, self.freeze: 6, self.kill: 3}
        if not isinstance(actor, Service):
            return deeds | {self.kill: 10}
        deeds[self.step_the_clock] = 2
        if actor.name in self._stage.with_children:
            deeds[self.kill_a_child] = 4
        else:
            deeds[self.fail_the_model] = 2
        if isinstance(actor, Hive):
            deeds[self.fill_the_disk] = 1
        if actor.name in self._stage.nomads:
            # That planted bug shows after no other fault, and a short run may not have this one.
            deeds[self.lose_the_hive] = 30 if self._stage.plant == "conversation lost" else 2
        return deeds

    def _on_a_broker(self):
        deeds = {self.kill_a_broker: 4, self.freeze_a_broker: 3, self.fill_a_brokers_disk: 1}
        if len(self._stage.brokers) > 1:
            deeds |= {self.cut_a_broker_off: 4, self.kill_every_broker: 1}
        return deeds

    async def cut(self):
        self._tap.cut()

    async def partition(self):
        """What was on its way arrives late."""
        self._tap.stop()
        await asyncio.sleep(self._seconds)

    async def freeze(self):
        return await self._freeze(self._actor.program)

    async def kill(self):
        if not self._actor.program.running:
            return False
        await self._actor.program.kill()
        self._tap.cut()
        return True

    async def lose_the_hive(self):
        self._actor.move()
        await self.kill()

    async def kill_a_child(self):
        """Such as a harness, a check, a sandbox or git."""
        self._tap.release()
        give_up = time.monotonic() + _AIM_SECONDS
        while time.monotonic() < give_up:
            with suppress(psutil.Error):
                if children := self._actor.program.descendants():
                    return self._dice.choice(children).send_signal(SIGKILL)
            await asyncio.sleep(0.05)
        return False

    async def step_the_clock(self):
        self._actor.program.signal(STEP_THE_CLOCK)

    async def fill_the_disk(self):
        with self._actor.disk.full():
            self._tap.release()
            await asyncio.sleep(self._seconds)

    async def fail_the_model(self):
        errors, agent = self._stage.model.errors, self._dice.choice(self._actor.agents)
        errors[agent] = self._dice.choice(_MODEL_ERRORS)
        self._tap.release()
        await asyncio.sleep(_AIM_SECONDS)
        return errors.pop(agent, None) is None

    async def kill_a_broker(self):
        await self._a_broker().program.kill()

    async def kill_every_broker(self):
        await asyncio.gather(*(one.program.kill() for one in self._stage.brokers))

    async def freeze_a_broker(self):
        return await self._freeze(self._a_broker().program)

    async def cut_a_broker_off(self):
        self._stage.rig.cut_off(self._a_broker().name)
        try:
            self._tap.release()
            await asyncio.sleep(4 * self._seconds**0.5)
        finally:
            self._stage.rig.heal()

    async def fill_a_brokers_disk(self):
        """nats-server stores nothing more after that, until it is started again."""
        broker = self._a_broker()
        with broker.disk.full():
            self._tap.release()
            await asyncio.sleep(self._seconds)
        await broker.program.kill()

    def _a_broker(self):
        return self._dice.choice(self._stage.brokers)

    async def _freeze(self, program):
        if not program.running:
            return False
        program.signal(SIGSTOP)
        try:
            self._tap.release()
            await asyncio.sleep(self._seconds)
        finally:
            program.signal(SIGCONT)
