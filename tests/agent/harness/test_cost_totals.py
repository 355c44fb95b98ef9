"""Turning running totals into charges."""

from itertools import accumulate

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hive_agent.harness.claude.cost_totals import CostTotals

CENTS = st.integers(1, 500).map(lambda cents: cents / 100)


@given(st.lists(CENTS, min_size=1), st.lists(CENTS, min_size=1), st.booleans(), st.randoms())
def test_each_cost_is_charged_once_however_readings_repeat_or_come_late(old, new, carried, random):
    start = sum(old) if carried else 0
    totals = CostTotals({"m": start})
    readings = [start + total for total in accumulate(new)] * 2
    random.shuffle(readings)
    charged = sum(totals.advance({"m": total}).get("m", 0) for total in readings)
    assert charged == pytest.approx(sum(new))
