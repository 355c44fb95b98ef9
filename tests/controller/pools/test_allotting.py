"""The books of a pool, against agents that keep to their allowances and are otherwise erratic."""

import random
from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

from swarm_controller.pools.allotting import QUIET_SECONDS, step
from swarm_wire.agent_progress import Progress
from swarm_wire.periods import Period
from swarm_wire.swarm_pools import Pool


class World:
    def __init__(self, usd, agents, per=Period.TOTAL, now=datetime(2027, 1, 1, 12, tzinfo=UTC)):
        self.pool, self.now, self.zone = Pool(("@all",), per, usd), now, "UTC"
        self.members = [f"a{number}" for number in range(agents)]
        self.progress = dict.fromkeys(self.members, Progress())
        self.keys = {}

    @property
    def spent(self):
        return round(sum(one.total_usd for one in self.progress.values()), 9)

    def undelivered(self):
        return [name for name, one in self.pool.accounts.items() if one.undelivered is not None]

    def step(self, delivering=None, hearing=None):
        due = self.undelivered() if delivering is None else delivering
        self.keys |= {name: self.pool.allowance_of(name) for name in due}
        new = [name for name in self.members if name not in self.pool.accounts]
        heard = self.progress if hearing is None else [*due, *new, *hearing]
        readings = {name: self.progress[name] for name in heard}
        self.pool = step("k", self.pool, self.members, readings, due, self.now, self.zone)

    def settle(self):
        self.step()
        for _ in range(10):
            if not self.undelivered():
                return
            self.step()
        raise AssertionError("it never comes to rest")

    def call(self, name, usd):
        """Returns whether it was allowed. If not, the agent asks."""
        allowance, now = self.keys.get(name), self.progress[name]
        if allowance is None or allowance.level == "spent":
            return False
        if now.total_usd >= allowance.up_to:
            self.progress[name] = replace(now, wants={"k": allowance.serial})
            return False
        self.progress[name] = replace(now, earlier_usd=now.earlier_usd + usd, call_usd=usd)
        return True

    def work(self, name, usd):
        """Alone, until the pool is spent."""
        for _ in range(10_000):
            if not self.call(name, usd):
                self.settle()
                self.now += timedelta(seconds=1)
                if self.keys[name].level == "spent":
                    return
        raise AssertionError("it waits for ever")


@pytest.mark.parametrize("seed", range(40))
def test_however_late_the_controller_is_a_pool_is_passed_by_one_call_at_most(seed):
    chance = random.Random(seed)
    usd, price = chance.choice([0.1, 1, 5]), chance.choice([0.007, 0.02, 0.05])
    world = World(usd, chance.choice([2, 5, 30]))
    world.progress = dict.fromkeys(world.members, Progress(call_usd=price))
    for _ in range(1500):
        if chance.random() < 0.2:
            due = [name for name in world.undelivered() if chance.random() < 0.7]
            world.step(due, chance.sample(world.members, 2))
            world.now += timedelta(seconds=chance.choice([0, 0, 1, QUIET_SECONDS + 1]))
        else:
            world.call(chance.choice(world.members), price)
        assert world.spent < usd + price + 1e-9
    world.work("a0", price)
    assert usd <= world.spent < usd + price + 1e-9
    assert world.pool.used_usd == pytest.approx(world.spent)


@pytest.mark.parametrize("seed", range(20))
def test_at_prices_that_nobody_could_foresee_it_is_passed_by_one_call_of_each_agent(seed):
    chance, world = random.Random(seed), World(5, 10)
    for _ in range(2000):
        if chance.random() < 0.1:
            world.step(hearing=chance.sample(world.members, 3))
        world.call(chance.choice(world.members), min(chance.expovariate(20), 0.3))
    assert 4 < world.spent <= 5 + 10 * 0.3


def test_what_the_idle_and_the_dead_were_given_goes_to_the_one_that_works():
    world = World(10, 100)
    world.settle()
    for name in world.members[1:20]:  # Each asks, is given more, and dies.
        world.progress[name] = Progress(wants={"k": world.keys[name].serial})
    world.settle()
    world.work("a0", 0.03)
    assert 10 <= world.progress["a0"].total_usd <= 10.03


def test_an_allowance_is_not_given_away_before_its_agents_key_is_written():
    world = World(10, 2)
    world.settle()
    for _ in range(500):
        world.now += timedelta(seconds=1)
        world.call("a1", 0.05)
        world.step(delivering=["a1"])
    while world.call("a0", 0.05):
        pass
    assert 9.5 < world.spent <= 10.05


def test_what_was_spent_before_joining_or_after_leaving_is_not_counted():
    world = World(10, 2)
    world.progress["a1"] = Progress(earlier_usd=400)
    world.settle()
    assert world.call("a1", 1)
    world.members.remove("a1")
    world.settle()
    world.progress["a1"] = Progress(earlier_usd=500)
    world.settle()
    assert (world.pool.used_usd, world.keys["a1"], list(world.pool.accounts)) == (1, None, ["a0"])


def test_an_agent_that_has_lost_its_count_gets_no_more_for_that():
    world = World(10, 1)
    world.progress["a0"] = Progress(earlier_usd=400)
    world.settle()
    world.progress["a0"] = Progress()
    world.settle()
    world.work("a0", 0.5)
    assert world.spent == 10


def test_a_lowered_pool_takes_back_what_it_no_longer_has():
    world = World(100, 4)
    world.settle()
    world.pool = replace(world.pool, usd=1)
    world.settle()
    while sum(world.call(name, 0.05) for name in world.members):
        pass
    assert world.spent <= 1.05


def test_a_day_begins_at_the_zones_midnight_and_a_change_of_zone_wipes_out_nothing():
    world = World(1, 1, Period.DAY)
    world.settle()
    world.work("a0", 0.25)
    world.zone = "Pacific/Kiritimati"  # Where it is tomorrow already.
    world.settle()
    midnight = datetime(2027, 1, 2, 10, tzinfo=UTC)
    assert (world.keys["a0"].level, world.keys["a0"].until) == ("spent", midnight)
    world.now = midnight - timedelta(seconds=1)
    world.settle()
    assert not world.call("a0", 0.25)
    world.now = midnight
    world.settle()
    world.work("a0", 0.25)
    assert world.spent == 2


def test_its_level_is_low_from_80_percent_on():
    world = World(10, 1)
    world.settle()
    for usd, level in ((7.99, "ok"), (8, "low"), (10, "spent")):
        world.progress["a0"] = Progress(earlier_usd=usd)
        world.settle()
        assert world.keys["a0"].level == level


@pytest.mark.parametrize("usd", [float("inf"), float("nan"), -5, 1e308])
def test_an_agents_nonsense_gives_nobody_more(usd):
    world = World(1, 2)
    world.settle()
    world.progress["a1"] = Progress(earlier_usd=usd, call_usd=usd)
    world.work("a0", 0.25)
    assert world.progress["a0"].total_usd <= 1
