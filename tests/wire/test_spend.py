"""Adding spend up, and merging two copies of it."""

from datetime import UTC, date, datetime, timedelta

from hypothesis import given
from hypothesis import strategies as st

from swarm_wire import decode, encode
from swarm_wire.agent_progress import KEPT_DAYS, MAX_MODELS_A_DAY, Progress, merge, with_spend

NOW = datetime(2027, 1, 4, 23, 59, tzinfo=UTC)
MODELS = st.sampled_from(["haiku", "sonnet", "opus"])
CENTS = st.integers(1, 500).map(lambda cents: cents / 100)
CHARGES = st.lists(st.tuples(st.dates(date(2027, 1, 1), date(2027, 1, 5)), MODELS, CENTS))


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


RECENT = st.lists(st.tuples(st.dates(date(2027, 1, 3), date(2027, 1, 5)), MODELS, CENTS))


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
    days = [NOW.date() - timedelta(days=back) for back in range(100, 0, -1)]
    progress = spending([(day, "m", 1) for day in days])
    progress = spending([(NOW.date(), f"model-{n}", 1) for n in range(100)], progress)
    assert (len(progress.spend), progress.spent_on(NOW.date())) == (KEPT_DAYS, 100)
    assert len(progress.spend[NOW.date()]) == MAX_MODELS_A_DAY + 1
