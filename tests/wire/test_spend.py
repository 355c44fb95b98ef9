"""Adding spend up, and merging two copies of it."""

from datetime import UTC, datetime, timedelta

from hypothesis import given
from hypothesis import strategies as st

from swarm_wire import decode, encode
from swarm_wire.agent_progress import (
    KEPT_DAYS,
    KEPT_HOURS,
    MAX_MODELS_A_DAY,
    MAX_RUNS_AN_HOUR,
    Progress,
    merge,
    with_spend,
)

NOW = datetime(2027, 1, 4, 23, 59, tzinfo=UTC)
MODELS = st.sampled_from(["haiku", "sonnet", "opus"])
CENTS = st.integers(1, 500).map(lambda cents: cents / 100)


def charges(hours):
    """Within that many hours before the end of a day."""
    times = st.integers(0, 3 * hours - 1).map(lambda back: NOW - back * timedelta(minutes=20))
    return st.lists(st.tuples(times, MODELS, CENTS))


CHARGES, RECENT = charges(5 * 24), charges(3 * 24)


def spending(charges, progress=None, run="first"):
    progress = progress or Progress()
    for charge in charges:
        progress = with_spend(progress, *charge, run)
    return progress


@given(CHARGES, CHARGES)
def test_an_older_copy_of_the_spend_takes_nothing_away_and_adds_nothing(before, after):
    old = spending(before)
    new = spending(after, old)
    assert merge(old, new) == merge(new, old) == new == decode(encode(new), Progress)


@given(RECENT, RECENT, RECENT, st.booleans())
def test_what_two_hives_spend_apart_is_added_and_the_rest_counted_once(before, here, there, shared):
    old = spending(before)
    old = old if shared else Progress(old.spend)
    ours, theirs = spending(here, old, "here"), spending(there, old, "there")
    merged = merge(ours, theirs)
    assert merged == merge(theirs, ours) == merge(merged, ours) == merge(theirs, merged)
    assert merged.spend == spending(before + here + there).spend


@given(CHARGES, CHARGES, CHARGES)
def test_a_merge_never_counts_more_than_was_spent_or_less_than_either_knew(before, here, there):
    ours, theirs = (spending(one, spending(before), str(n)) for n, one in enumerate((here, there)))
    whole = spending(before + here + there)
    for day in whole.spend:
        known = max(ours.spent_on(day), theirs.spent_on(day))
        assert known <= merge(ours, theirs).spent_on(day) <= whole.spent_on(day)


def test_the_spend_that_is_kept_is_bounded_and_todays_total_stays_whole():
    days = [NOW - timedelta(days=back) for back in range(100, 0, -1)]
    progress = spending([(day, "m", 1) for day in days])
    progress = spending([(NOW, f"model-{n}", 1) for n in range(100)], progress)
    assert (len(progress.spend), progress.spent_on(NOW.date())) == (KEPT_DAYS, 100)
    assert len(progress.spend[NOW.date()]) == MAX_MODELS_A_DAY + 1


def by_hour(progress):
    return {hour: round(sum(runs.values()), 9) for hour, runs in progress.hours.items()}


@given(CHARGES, CHARGES, CHARGES)
def test_the_hours_of_two_hives_add_up_to_their_day(before, here, there):
    old = spending(before)
    merged = merge(spending(here, old, "here"), spending(there, old, "there"))
    assert by_hour(merged) == by_hour(spending(before + here + there))
    today = [usd for hour, usd in by_hour(merged).items() if hour.date() == NOW.date()]
    assert round(sum(today), 9) == merged.spent_on(NOW.date())


def test_the_hours_that_are_kept_are_bounded_and_each_stays_whole():
    progress = spending([(NOW - timedelta(hours=back), "m", 1) for back in range(100, 0, -1)])
    for run in range(100):
        progress = with_spend(progress, NOW, "m", 1, str(run))
    last = progress.hours[NOW.replace(minute=0)]
    assert len(progress.hours) == KEPT_HOURS
    assert (len(last), sum(last.values())) == (MAX_RUNS_AN_HOUR + 1, 100)
