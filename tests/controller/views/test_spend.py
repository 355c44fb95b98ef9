"""The sums behind the page's charts."""

from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from swarm_controller.views.spend import HourlySpend, SwarmSpend
from swarm_wire import decode
from swarm_wire.agent_progress import Progress, with_spend

NOON = datetime(2026, 1, 2, 12, tzinfo=UTC)
HOUR = timedelta(hours=1)
NAMES = st.sampled_from("abcdefghijklmnop")
HOURS_AGO = st.integers(0, 30) | st.integers(0, 40 * 24)


def swarm_that_spent(charges):
    kept, spend = {}, SwarmSpend()
    for agent, model, hours_ago, usd in sorted(charges, key=lambda charge: -charge[2]):
        before = kept.get(agent, Progress())
        kept[agent] = with_spend(before, NOON - hours_ago * HOUR, model, usd, "run")
        spend.put(agent, kept[agent])
    return spend


@given(st.lists(st.tuples(NAMES, NAMES, HOURS_AGO, st.integers(1, 99)), max_size=60))
def test_each_chart_holds_every_dollar_of_its_span_under_a_few_names(charges):
    hourly, daily = swarm_that_spent(charges).sums(NOON)
    for found, hours in ((hourly, 24), (daily, 29 * 24 + 12)):
        expected = sum(usd for _, _, ago, usd in charges if ago <= hours)
        assert sum(one.usd for one in found) == pytest.approx(expected)
    assert len({one.agent for one in hourly} - {None}) <= 5
    assert len({one.model for one in daily} - {None}) <= 10


def test_the_biggest_are_named_in_each_span():
    lately = [(f"agent-{n}", f"new-{n}", 0, n) for n in range(1, 8)]
    long_ago = [("agent-1", f"old-{n}", 20 * 24, 100 + n) for n in range(1, 8)]
    hourly, daily = swarm_that_spent(lately + long_ago).sums(NOON)
    assert {one.agent: one.usd for one in hourly} == {None: 3} | {
        f"agent-{n}": n for n in range(3, 8)
    }
    named = {f"{age}-{n}" for age in ("new", "old") for n in range(3, 8)}
    assert {one.model for one in daily} == named | {None}


def test_the_sums_follow_the_clock_and_a_removal():
    spend = swarm_that_spent([("iris", "m", 0, 1), ("juno", "m", 0, 2)])
    assert [one.usd for one in spend.sums(NOON)[1]] == [3]
    spend.forget("juno")
    assert spend.sums(NOON)[0] == [HourlySpend(NOON, "iris", 1)]
    assert spend.sums(NOON + 25 * HOUR)[0] == []


def test_what_was_stored_without_hours_counts_from_midnight():
    older, spend = decode('{"spend":{"2026-01-02":{"m":0.5}}}', Progress), SwarmSpend()
    spend.put("iris", with_spend(older, NOON, "m", 2, "run"))
    assert [(one.hour.hour, one.usd) for one in spend.sums(NOON)[0]] == [(0, 0.5), (12, 2)]


def test_one_agents_absurd_figure_does_not_hide_the_others():
    spend = swarm_that_spent([("iris", "m", 0, 1), ("juno", "m", 0, 1e308), ("kay", "m", 0, 1e308)])
    assert [[one.usd for one in found] for found in spend.sums(NOON)] == [[1], [1]]
