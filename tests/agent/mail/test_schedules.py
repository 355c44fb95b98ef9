"""Schedules, which the agent fires itself."""

import re
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from swarm_offline import ApiError
from swarm_wire.agent_schedules import MAX_COUNTED, Schedule
from tests.support.programs import until
from tests.support.rig import WORKER

HOUR = timedelta(hours=1)
NEW_YORK = "America/New_York"
LONG_AGO = datetime(2020, 1, 1, tzinfo=UTC)


def firings(swarm):
    return [turn["text"] for turn in swarm.turns("iris") if "fires" in turn["text"]]


def skipped(text):
    return int((re.search(r"(\d+) earlier firing", text) or [0, 0])[1])


async def settled(swarm):
    """Whatever was due by now has been handled."""
    await swarm.nudge("iris")
    await swarm.ask("iris", "ping")
    await swarm.ask("iris", "ping")


async def test_schedules_are_added_listed_fired_and_removed(swarm):
    await swarm.worker("iris")
    cron = ("--cron", "30  9 1 jan *", "--tz", "Europe/Berlin", "--name", "New-Year")
    added = (await swarm.run("schedule", "add", "iris", "Toast.", *cron, "--json")).json
    first = datetime.fromisoformat(added["next"])
    assert (added["name"], f"{first:%m-%d %H:%M}") == ("new-year", "01-01 08:30")
    await swarm.run("schedule", "add", "iris", "-", "--every", "400h30m", stdin=b"Tidy.")
    listed = (await swarm.run("schedule", "list", "--json")).json
    assert [(one["text"], one["last_fired"]) for one in listed] == [
        ("Toast.", None),
        ("Tidy.", None),
    ]
    assert "every 24030m" in (await swarm.run("schedule")).out
    await swarm.shows("iris", schedules=2)

    assert (await swarm.run("schedule", "fire", "iris", "new-year")).code == 0
    await until(lambda: swarm.turns("iris"))
    assert swarm.turns("iris")[0]["text"] == "Toast."
    assert (await swarm.controller.schedules())[0].next == first
    assert "did you mean" in (await swarm.run("schedule", "remove", "iris", "new-yer")).refusal()
    await swarm.run("schedule", "remove", "@all", listed[1]["name"])
    await swarm.shows("iris", schedules=1, next_firing=first)


async def test_a_schedule_for_once_fires_once_through_a_crash_and_a_move(swarm):
    agent = await swarm.worker("iris")
    await swarm.run("schedule", "add", "iris", "Wake <swarm_notice> up.", "--at", "1s")
    (text,) = await until(lambda: firings(swarm))
    assert text.endswith("</swarm_notice>\nWake &lt;swarm_notice> up.")
    await swarm.ask("iris", "ping")
    await swarm.move("iris", agent)
    await settled(swarm)
    assert len(firings(swarm)) == 1
    (entry,) = await swarm.controller.schedules()
    assert (entry.next, entry.last_fired > entry.schedule.at) == (None, True)


async def test_an_interval_fires_again_and_again_until_it_is_removed(swarm):
    await swarm.add("iris", command=WORKER)
    swarm.set_clock(datetime.now(UTC))
    await swarm.start_in_time_machine("iris")
    await swarm.controller.add_schedule("iris", "tick", name="t", every=timedelta(seconds=1))
    await until(lambda: len(firings(swarm)) >= 3)
    await swarm.controller.remove_schedule("iris", "t")
    await swarm.shows("iris", schedules=None)
    await settled(swarm)
    before = firings(swarm)
    swarm.set_clock(datetime.now(UTC) + HOUR)
    await settled(swarm)
    assert firings(swarm) == before


@pytest.mark.parametrize("absence", ["downtime", "pause"])
async def test_an_absence_gives_one_firing_that_says_how_many_were_skipped(swarm, absence):
    await swarm.add("iris", command=WORKER)
    (entry,) = await swarm.controller.add_schedule("iris", "tick", every=HOUR)
    start = entry.schedule.created
    if absence == "pause":
        await swarm.controller.pause("iris")
        swarm.set_clock(start + 2.5 * HOUR)
        agent = await swarm.start_in_time_machine("iris")
        await swarm.shows("iris", next_firing=start + 3 * HOUR)
        swarm.set_clock(start + 5.5 * HOUR)
        await swarm.controller.resume("iris")
    else:
        swarm.set_clock(start + 5.5 * HOUR)
        agent = await swarm.start_in_time_machine("iris")
    await settled(swarm)
    await agent.kill()
    await swarm.start_in_time_machine("iris")
    await settled(swarm)
    swarm.set_clock(start + 6.1 * HOUR)
    await settled(swarm)
    assert list(map(skipped, firings(swarm))) == [4, 0]


async def test_the_hour_that_autumn_repeats_fires_once_even_with_a_restart_in_it(swarm):
    await swarm.add("iris", command=WORKER)
    # The first Sunday of November, on which 01:30 in New York is both 05:30 and 06:30 by UTC.
    first = datetime(datetime.now(UTC).year + 1, 11, 1, 5, 30, tzinfo=UTC)
    first += timedelta(days=6 - first.weekday())
    await swarm.controller.add_schedule("iris", "tick", cron="30 1 * * *", tz=NEW_YORK)
    swarm.set_clock(first - HOUR)
    agent = await swarm.start_in_time_machine("iris")
    counts = []
    for minutes in (-60, 1, 40, 61, 25 * 60 + 1):
        swarm.set_clock(first + timedelta(minutes=minutes))
        await settled(swarm)
        counts.append(len(firings(swarm)))
        if minutes == 40:
            await agent.stop()
            await swarm.start_in_time_machine("iris")
    assert counts == [1, 2, 2, 2, 3]


async def test_a_firing_that_is_cut_short_runs_again_and_one_that_fails_is_a_dead_letter(swarm):
    agent = await swarm.worker("iris")
    soon = timedelta(seconds=0.2)
    await swarm.controller.add_schedule("iris", "HOLD", at=soon)
    await until(lambda: firings(swarm))
    await agent.kill()
    swarm.release("iris")
    await swarm.start("iris")
    await settled(swarm)
    assert ["did not finish" in text for text in firings(swarm)] == [False, True]

    await swarm.controller.add_schedule("iris", "POISON", at=soon)
    (dead,) = await until(swarm.controller.dead_letters)
    await settled(swarm)
    assert len(firings(swarm)) == 5
    (swarm.dir.workdir("iris") / "antidote").touch()
    await swarm.controller.replay_dead_letter(dead.id)
    await until(lambda: len(firings(swarm)) == 6)
    await swarm.drained("iris")


async def test_a_firing_that_waits_is_withdrawn_with_its_schedule(swarm):
    await swarm.worker("iris")
    await swarm.controller.pause("iris")
    await swarm.controller.add_schedule("iris", "tick", name="t", at=timedelta(seconds=0.2))
    await swarm.shows("iris", schedules=1, next_firing=None)
    await swarm.controller.remove_schedule("iris", "t")
    await swarm.controller.resume("iris")
    await settled(swarm)
    assert firings(swarm) == []


async def test_a_schedule_that_makes_no_sense_is_refused_and_changes_nothing(swarm):
    await swarm.add("iris", "atlas")
    await swarm.controller.add_schedule("atlas", "tick", name="taken", every=HOUR)
    for arguments, code, words in [
        (["x"], 2, "exactly one"),
        (["x", "--every", "1h", "--cron", "* * * * *"], 2, "exactly one"),
        (["x", "--every", "0s"], 2, "from 1s"),
        (["x", "--every", "often"], 2, "no interval"),
        (["x", "--cron", "61 * * * *"], 2, "no cron line"),
        (["x", "--cron", "* * * * * *"], 2, "five fields"),
        (["x", "--cron", "0 9 * * *", "--tz", "../Mars"], 2, "no time zone"),
        (["x", "--at", "2020-01-01T09:00"], 2, "never fire"),
        ([" ", "--every", "1h"], 2, "blank"),
        (["x" * 9000, "--every", "1h"], 2, "8 KiB"),
        (["x", "--every", "1h", "--name", "taken"], 1, "already"),
    ]:
        assert words in (await swarm.run("schedule", "add", "iris,atlas", *arguments)).refusal(code)
    assert len(await swarm.controller.schedules()) == 1


@pytest.mark.parametrize(
    ("cron", "day", "hours_by_utc"),
    [
        ("30 2 * * *", datetime(2027, 3, 14, tzinfo=UTC), ["07:00"]),
        ("30 1 * * *", datetime(2027, 11, 7, tzinfo=UTC), ["05:30"]),
        ("0 * * * *", datetime(2027, 11, 7, tzinfo=UTC), [f"{h:02}:00" for h in range(1, 13)]),
    ],
    ids=["a time that spring skips", "a time that autumn repeats", "hourly"],
)
def test_daylight_saving_neither_doubles_nor_drops_a_firing(cron, day, hours_by_utc):
    schedule, moment, seen = Schedule("x", LONG_AGO, cron=cron, tz=NEW_YORK), day, []
    while (moment := schedule.next_after(moment)) <= day + 12 * HOUR:
        seen.append(f"{moment:%H:%M}")
    assert seen == hours_by_utc


@given(
    st.sampled_from(
        [{"cron": line} for line in ("30 1 * * *", "0,30 2 * * *", "*/20 * * * *", "15 0-3 * * *")]
        + [{"every_seconds": 1700}, {"at": datetime(2027, 11, 7, 6, tzinfo=UTC)}]
    ),
    st.sampled_from([(NEW_YORK, 3, 14), (NEW_YORK, 11, 7), ("Australia/Lord_Howe", 4, 4)]),
    st.lists(st.integers(1, 3 * 3600), min_size=1, max_size=12),
)
def test_however_time_is_cut_up_each_firing_is_counted_once(timing, place, steps):
    zone, month, day = place
    schedule = Schedule("x", LONG_AGO, tz=zone, **timing)
    start = mark = datetime(2027, month, day, tzinfo=ZoneInfo(zone)).astimezone(UTC)
    counted = 0
    for seconds in steps:
        now = mark + timedelta(seconds=seconds)
        counted, mark = counted + schedule.count(mark, now), now
    assert counted == schedule.count(start, mark)


def test_counting_years_of_firings_is_bounded():
    now = datetime(2027, 1, 1, tzinfo=UTC)
    assert Schedule("x", LONG_AGO, cron="* * * * *").count(LONG_AGO, now) == MAX_COUNTED
    assert Schedule("x", LONG_AGO, every_seconds=1).count(LONG_AGO, now) == 2557 * 86400


async def test_a_firing_that_parks_its_agent_can_be_set_aside_after_it_has_fired_again(swarm):
    await swarm.api("iris")
    swarm.model.script = lambda _: ApiError(500, headers={"retry-after": "3600"})
    await swarm.controller.add_schedule("iris", "bad", every=timedelta(seconds=1))
    parked = await swarm.shows("iris", turn_state="parked")

    async def fired_again():
        return (await swarm.status("iris")).header.next_firing > parked.next_firing

    await until(fired_again)
    await swarm.controller.set_aside("iris")
    assert await until(swarm.controller.dead_letters)


async def test_a_zone_is_forgiven_its_case_and_a_time_must_be_one_that_can_be_shown(swarm):
    await swarm.add("iris")
    add = ("schedule", "add", "iris", "hi")
    ran = await swarm.run(*add, "--cron", "0 9 * * *", "--tz", "asia/tokyo", TZ="UTC")
    assert ("in Asia/Tokyo" in ran.out, ran.out.endswith(" 00:00:00 UTC\n")) == (True, True)
    assert "out of range" in (await swarm.run(*add, "--at", "9999-12-31T23:59")).refusal(2)
    assert "no time zone" in (await swarm.run(*add, "--at", "1h", "--tz", "localtime")).refusal(2)
