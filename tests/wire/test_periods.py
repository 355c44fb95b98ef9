from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from swarm_wire.agent_progress import Progress, merge, with_spend
from swarm_wire.pace import with_charge
from swarm_wire.periods import Period, day_of, zone_named

NOON = datetime(2027, 1, 1, 12, tzinfo=UTC)
ZONES = ["UTC", "Europe/Berlin", "America/Santiago", "Asia/Kathmandu", "Pacific/Kiritimati"]


@given(st.integers(0, 2 * 366 * 24), st.sampled_from(ZONES), st.sampled_from(list(Period)[:3]))
def test_a_period_ends_at_the_first_moment_of_the_next(hours, name, per):
    def which(moment):
        day = day_of(moment, zone)
        return {"day": day, "week": day.isocalendar()[:2], "month": (day.year, day.month)}[per]

    now, zone = NOON + timedelta(hours=hours), zone_named(name)
    end = per.end(now, zone)
    assert which(now) == which(end - timedelta(seconds=1)) != which(end)


def test_a_day_whose_midnight_is_skipped_begins_all_the_same():
    saturday = datetime(2027, 9, 4, 20, tzinfo=UTC)
    end = Period.DAY.end(saturday, zone := ZoneInfo("America/Santiago"))
    assert f"{end.astimezone(zone):%d %H:%M}" == "05 01:00"


@pytest.mark.parametrize("name", ["Mars/Olympus", "../../etc/passwd", "", "Europe"])
def test_an_unknown_zone_is_utc(name):
    assert zone_named(name) is UTC


def test_a_change_of_zone_does_not_wipe_out_todays_spend():
    progress = with_spend(Progress(), NOON, "opus", 5, "run")
    assert progress.spent_today(NOON, ZoneInfo("Pacific/Kiritimati")) == 5


@given(st.integers(0, 150), st.integers(0, 150))
def test_the_total_keeps_the_days_that_are_dropped_and_counts_none_twice(together, apart):
    progress = stale = Progress()
    for day in range(together + apart):
        progress = with_spend(progress, NOON + timedelta(days=day), "opus", 1, "run")
        stale = progress if day < together else stale
    totals = [one.total_usd for one in (progress, merge(stale, progress), merge(progress, stale))]
    assert totals == [together + apart] * 3


@pytest.mark.parametrize("minutes", [5, 30, 600])
def test_a_steady_pace_is_read_rightly_and_ends_after_a_rest(minutes):
    pace = None
    for tick in range(6 * minutes):
        pace = with_charge(pace, now := NOON + timedelta(seconds=10 * tick), 0.01)
    assert pace.usd_an_hour(now) == pytest.approx(3.6, rel=0.05)
    assert pace.usd_an_hour(now + timedelta(hours=2)) == 0
