"""Limits hold when the broker's clock or a hive's is wrong."""

import sqlite3
import sys
from contextlib import closing
from datetime import UTC, datetime, timedelta

from swarm_offline import ApiError
from swarm_wire import agent_progress, decode, encode
from swarm_wire.agent_progress import Progress
from swarm_wire.agent_state import Header
from swarm_wire.client.clock import BrokerClock
from tests.support.programs import until
from tests.support.rig import WORKER
from tests.support.scripts import Steps, costing, read

NOON = datetime(2027, 1, 4, 12, tzinfo=UTC)
HOUR = timedelta(hours=1)
WRONG_CLOCK = """
import datetime, os, sys
jumped = sys.argv.pop(1)
class Wrong(datetime.datetime):
    @classmethod
    def now(cls, tz=None):
        return datetime.datetime.now(tz) + datetime.timedelta(days=os.path.exists(jumped))
from hive_agent.cli import main
from swarm_wire.client import clock
clock.datetime = Wrong
main()
"""


def test_a_jump_of_the_brokers_clock_is_followed_only_if_it_lasts():
    clock = BrokerClock()
    clock.set(NOON)
    for told, believed in [(24, 0), (0, 0), (24, 0), (24, 24), (-1, 24), (-1, -1)]:
        clock.adjust(NOON + told * HOUR)
        assert round((clock.now() - NOON) / HOUR) == believed


def test_a_header_from_before_the_clock_stepped_back_is_no_sign_of_life():
    assert Header("iris", "idle").as_of(NOON - HOUR, NOON).turn_state == "offline"


async def test_a_pause_binds_after_the_brokers_clock_has_stepped_back(swarm):
    agent = await swarm.worker("iris")
    await swarm.controller.set_budget("iris", 5)
    await swarm.shows("iris", budget_usd=5)
    await agent.stop()
    journal = swarm.dir.harness_dir("iris") / "state" / "journal.sqlite"
    with closing(sqlite3.connect(journal)) as db, db:
        where = "WHERE name = 'agent-control'"
        seen = decode(db.execute(f"SELECT value FROM state {where}").fetchone()[0], dict)
        db.execute(
            f"UPDATE state SET value = ? {where}", [encode(seen | {"at": datetime.now(UTC) + HOUR})]
        )
    await swarm.start("iris")
    await swarm.controller.pause("iris")
    await swarm.controller.set_budget("iris", 0)
    await swarm.shows("iris", turn_state="paused", budget_usd=0, settings_stale=None)


async def test_a_jump_of_the_hives_clock_spends_no_second_budget_and_fires_nothing(swarm):
    await swarm.add("iris")
    await swarm.add("atlas", command=WORKER)
    await swarm.controller.set_budget("iris", 0.05)
    await swarm.controller.add_schedule("atlas", "too early", at=5 * HOUR)
    jumped = swarm.root / "jumped"
    swarm.spawn(sys.executable, "-c", WRONG_CLOCK, jumped, "run", "iris", "atlas")
    swarm.model.script = Steps(costing(0.1, read("x")))
    await swarm.controller.send("iris", "work")
    await swarm.shows("iris", turn_state="parked")
    await swarm.ask("atlas", "before")
    jumped.touch()
    await swarm.controller.resume("iris")

    async def noticed():
        return ((await swarm.status("iris")).header.clock_skew_seconds or 0) > 86_000

    await until(noticed)
    await swarm.ask("atlas", "after")
    await swarm.shows("iris", turn_state="parked", spend_today_usd=0.1)
    assert [turn["text"] for turn in swarm.turns("atlas")] == ["before", "after"]
    assert len(swarm.model.requests) == 1


async def test_a_mark_that_a_wrong_clock_put_in_the_future_silences_no_schedule(swarm):
    await swarm.add("iris", command=WORKER)
    tomorrow = Progress(marks={"tick": datetime.now(UTC) + 24 * HOUR})
    await swarm.forge(agent_progress.subject("iris"), tomorrow)
    await swarm.controller.add_schedule("iris", "tock", name="tick", every=timedelta(seconds=1))
    await swarm.start("iris")
    await until(lambda: len(swarm.turns("iris")) >= 2)


async def test_a_retry_after_counts_from_the_brokers_clock_and_not_the_hives(swarm):
    await swarm.add("iris", harness="api")
    tomorrow = datetime.now(UTC) + 24 * HOUR
    swarm.set_clock(tomorrow)
    await swarm.start_in_time_machine("iris")
    swarm.model.script = lambda _: ApiError(
        429, "Slow.", "rate_limit_error", {"retry-after": "3600"}
    )
    await swarm.controller.send("iris", "work")
    header = await swarm.shows("iris", turn_state="parked")
    assert round((header.until - tomorrow) / HOUR) == 1
