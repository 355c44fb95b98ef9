"""Limits hold through wrong clocks, lost data, races and changes of membership."""

import asyncio
import shutil
import sqlite3
import sys
from contextlib import closing
from datetime import UTC, datetime, timedelta

from hypothesis import given
from hypothesis import strategies as st

from swarm_controller import whole_swarm
from swarm_wire import agent_progress, decode, encode
from swarm_wire.agent_control import LASTING, AgentControl
from swarm_wire.agent_progress import Progress
from swarm_wire.agent_state import Header
from swarm_wire.client.clock import BrokerClock
from swarm_wire.client.own_key import Seen, judge
from swarm_wire.client.streams import Lineage, Stored
from tests.programs import until
from tests.rig import WORKER
from tests.scripts import Gate, Steps, costing, read

NOON = datetime(2027, 1, 4, 12, tzinfo=UTC)
HOUR = timedelta(hours=1)

# `hive-agent` on a machine whose own clock is a day ahead while the first file is there.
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


def parse(json):
    return decode(json, AgentControl)


@given(st.lists(st.integers(-7200, 7200), min_size=1))
def test_each_later_revision_is_taken_whatever_the_brokers_clock_does(seconds):
    seen = None
    for revision, second in enumerate(seconds, 1):
        stored = Stored(
            "s", revision, NOON + timedelta(seconds=second), b'{"resumes":%d}' % revision
        )
        seen, stale = judge(seen, stored, parse)
        assert (parse(seen.json).resumes, stale) == (revision, None)


def test_an_older_value_is_taken_once_the_controller_confirms_it():
    seen, older = Seen(NOON, 5, "{}"), Stored("s", 3, NOON - HOUR, b'{"paused":true}')
    assert judge(seen, older, parse)[0] == seen
    assert parse(judge(seen, older, parse, confirmed=3)[0].json).paused


@given(st.lists(st.sampled_from(["budget_usd", "max_hops", "paused"])), st.integers(1, 9))
def test_a_limit_outlives_its_lost_key_until_the_operator_decides_it(decided, first_revision):
    old = {"budget_usd": 5, "max_hops": 3, "paused": True}
    seen = Seen(NOON, 5, encode(old | {"resumes": 2}).decode(), "old")
    for count in range(len(decided) + 1):
        lineage = Lineage("new", frozenset(decided[:count]))
        stored = Stored("s", first_revision + count, NOON - HOUR, b"{}", lineage=lineage)
        seen, stale = judge(seen, stored, parse, lasting=LASTING)
        kept = {name: value for name, value in old.items() if name not in decided[:count]}
        assert (decode(seen.json, dict), bool(stale)) == (kept, bool(kept))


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


async def test_an_agent_gets_25_dollars_a_day_until_somebody_chooses(swarm):
    agent = await swarm.worker("iris")
    await swarm.shows("iris", budget_usd=25, alerts=())
    assert (await swarm.run("set-budget", "iris", "none", "--json")).json["budget_usd"] is None
    await swarm.controller.pause("iris")
    await swarm.controller.resume("iris")
    await swarm.members.apply()
    await swarm.move("iris", agent)
    await swarm.shows("iris", budget_usd=None, settings_stale=None)
    await swarm.controller.set_budget("@all", None)
    await swarm.add("later")
    assert (await swarm.status("later")).requested_budget_usd is None


async def test_what_is_set_for_all_reaches_agents_that_apply_is_adding(swarm):
    await swarm.controller.set_budget("@all", 50)
    names = [f"agent-{number}" for number in range(40)]
    with swarm.dir.config.open("a") as config:
        config.writelines(f"[agents.{name}]\nexternal = true\n" for name in names)
    hub = await swarm.raw_controller()
    keys_written = await hub.subscribe("$KV.agent-control.agent-9")
    await hub.flush()
    applying = asyncio.create_task(swarm.members.apply())
    await keys_written.next_msg(30)
    await swarm.controller.set_budget("@all", 1)
    await swarm.controller.set_limits(max_pending=7)
    await applying
    assert {one.requested_budget_usd for one in await swarm.controller.status()} == {1}
    for name in names:
        assert (await hub.jsm().stream_info(f"MAIL_{name}")).config.max_msgs == 7


async def test_a_change_for_all_between_reading_the_template_and_copying_it_is_kept(
    swarm, monkeypatch
):
    await swarm.controller.set_budget("@all", 50)
    real = whole_swarm.buckets.rewrite

    async def overtaken(link, bucket, key, *rest, **more):
        if key == "iris":
            monkeypatch.undo()
            await swarm.controller.set_budget("@all", 1)
        return await real(link, bucket, key, *rest, **more)

    monkeypatch.setattr(whole_swarm.buckets, "rewrite", overtaken)
    await swarm.add("iris")
    assert (await swarm.status("iris")).requested_budget_usd == 1


async def test_what_is_set_for_all_reaches_an_agent_that_is_out_of_the_file(swarm):
    await swarm.add("iris", "atlas")
    await swarm.controller.set_budget("iris", 50)
    whole = swarm.dir.config.read_text()
    swarm.dir.config.write_text(whole.replace("[agents.iris]", ""))
    await swarm.members.apply()
    await swarm.controller.set_budget("@all", 1)
    swarm.dir.config.write_text(whole)
    await swarm.members.apply()
    assert (await swarm.status("iris")).requested_budget_usd == 1


async def test_after_the_brokers_data_is_lost_limits_hold_and_commands_work(swarm):
    agent, controller = await swarm.worker("iris"), swarm.controller
    await controller.set_budget("iris", 5)
    await controller.set_model("iris", "opus")
    await controller.set_max_subagents("iris", 2)
    await controller.add_schedule("iris", "tock", name="tick", every=timedelta(seconds=1))
    await until(lambda: swarm.turns("iris"))
    await agent.stop()
    await swarm.broker.kill()
    shutil.rmtree(swarm.dir.broker / "data")
    await swarm.start_broker()
    await swarm.members.apply()
    await until(controller.status)
    await controller.pause("iris")
    await controller.resume("iris")
    fired = len(swarm.turns("iris"))

    await swarm.start("iris")
    assert await swarm.ask("iris", "hi") == "QUIET opus medium read: hi"
    assert (len(swarm.turns("iris")), await controller.schedules()) == (fired + 1, [])
    await controller.unset("iris", "model")
    header = await swarm.shows("iris", model="sonnet", max_subagents=2, budget_usd=5)
    alerts = {alert.code: alert.text for alert in header.alerts}
    assert alerts["schedules_lost"].endswith("no longer fire: tick")
    assert "has lost its max_subagents" in alerts["settings_stale"]
    assert '"text":"tock"' in (await swarm.at_least(1, "warning", code="schedule_lost"))[0].text

    await controller.unset("iris", "max_subagents")
    await controller.set_budget("iris", 25)
    await controller.dismiss("iris")
    await swarm.shows("iris", max_subagents=None, budget_usd=25, alerts=())


async def test_what_two_hives_spend_at_once_is_all_counted(swarm):
    agent = await swarm.claude("iris")
    gate = Gate(costing(3))
    swarm.model.script = Steps(costing(1), gate, costing(2))
    await swarm.ask("iris", "one")
    receipt = await swarm.controller.send("iris", "two")
    await gate.reached()
    await swarm.broker.kill()
    gate.open()
    journal = swarm.dir.harness_dir("iris") / "state" / "journal.sqlite"
    with closing(sqlite3.connect(journal)) as db:
        query = "SELECT 1 FROM state WHERE name = 'unstored-answer'"
        await until(lambda: db.execute(query).fetchone())
    await agent.kill()
    await swarm.restart_broker()
    elsewhere = await swarm.move("iris", agent)
    await swarm.answer("iris", receipt)
    await elsewhere.stop()
    await swarm.start("iris")
    await swarm.shows("iris", spend_today_usd=6)


async def test_a_new_agent_does_not_inherit_the_spend_or_mail_of_a_removed_namesake(swarm):
    agent = await swarm.claude("iris")
    swarm.model.script = Steps(costing(1, "first"), costing(0.5, "second"))
    await swarm.ask("iris", "work", key="job1")
    await swarm.drained("iris")
    await agent.stop()
    await swarm.members.remove_agent("iris")
    await swarm.add("iris")
    receipt = await swarm.controller.send("iris", "work", key="job1")
    agent = await swarm.start("iris")
    assert await swarm.answer("iris", receipt) == "[scripted] second"
    await agent.stop()
    await swarm.members.rotate_key("iris")
    await swarm.start("iris")
    await swarm.shows("iris", spend_today_usd=0.5)
    assert await swarm.spent("iris") == 0.5


async def test_the_answers_to_many_messages_can_be_collected_afterwards(swarm):
    await swarm.add("iris", command=["cat"])
    await swarm.start("iris")
    receipts = []
    for number in range(40):
        receipts.append(await swarm.controller.send("iris", f"job {number}"))
        await swarm.drained("iris")
    answers = [await swarm.answer("iris", receipt) for receipt in receipts]
    assert answers == [f"job {number}" for number in range(40)]


async def test_a_cap_can_be_lowered_after_the_broker_has_restarted(swarm):
    await swarm.add("iris")
    await swarm.restart_broker()
    await swarm.controller.set_limits("iris", max_pending=1)
    await swarm.controller.send("iris", "fills it")
    assert (await swarm.status("iris")).mailbox_full
