"""The decisions behind budgets, parking and subagents, which are pure functions."""

from datetime import UTC, date, datetime, timedelta
from itertools import accumulate

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hive_agent.brakes import hold
from hive_agent.conversation import park_until
from hive_agent.harness import Ending
from hive_agent.harness.failures import failure
from hive_agent.harness.odometer import Odometer
from hive_agent.subagents import policy
from hive_agent.tools import ToolError
from swarm_wire import decode, encode
from swarm_wire.agent_control import AgentControl, Relation
from swarm_wire.agent_progress import KEPT_DAYS, MAX_MODELS_A_DAY, Progress, merge, with_spend

NOW = datetime(2027, 1, 4, 23, 59, tzinfo=UTC)
MODELS = st.sampled_from(["haiku", "sonnet", "opus"])
CENTS = st.integers(1, 500).map(lambda cents: cents / 100)
CHARGES = st.lists(st.tuples(st.dates(date(2027, 1, 1), date(2027, 1, 5)), MODELS, CENTS))
LABELS = st.lists(st.sampled_from(Relation), unique=True).map(tuple)


def spending(charges, progress=None, run="first"):
    progress = progress or Progress()
    for charge in charges:
        progress = with_spend(progress, *charge, run)
    return progress


@given(st.none() | MODELS, MODELS, st.lists(MODELS, unique=True))
def test_a_subagent_gets_an_allowed_model_or_a_refusal_that_names_them(named, parents, allowed):
    if allowed and (named is None or named in allowed):
        model = policy.choose_model(named, parents, allowed)
        assert model == (named or (parents if parents in allowed else allowed[0]))
    else:
        with pytest.raises(ToolError, match=", ".join(allowed) or "no model"):
            policy.choose_model(named, parents, allowed)


def test_subagents_that_each_lead_to_another_come_to_an_end():
    policy.check_start(0, None, depth=1, rounds=policy.MAX_ROUNDS)
    with pytest.raises(ToolError, match="too_many_rounds"):
        policy.check_start(0, None, depth=1, rounds=policy.MAX_ROUNDS + 1)


@given(st.sampled_from(Relation), LABELS, LABELS)
def test_a_named_relation_beats_the_wildcard_and_deny_beats_allow(to, allow, deny):
    allowed = policy.may_mail(to, AgentControl(subagent_mail_allow=allow, subagent_mail_deny=deny))
    deciding = to if to in allow + deny else "*"
    assert allowed == (deciding in allow and deciding not in deny)


def test_whoever_is_no_parent_child_or_sibling_is_only_the_wildcard():
    parents = {"root": None, "a": "root", "b": "root", "a1": "a", "b1": "b"}
    seen = {to: policy.relation("a1", "a", to, parents[to]) for to in ("a", "root", "b", "b1")}
    assert seen == {"a": "parent", "root": "*", "b": "*", "b1": "*"}
    assert policy.relation("root", None, "a1", "a") == "*"


@given(st.lists(CENTS, min_size=1), st.lists(CENTS, min_size=1), st.booleans(), st.randoms())
def test_each_cost_is_charged_once_however_readings_repeat_or_come_late(old, new, carried, random):
    odometer, start = Odometer({"m": sum(old)}), sum(old) if carried else 0
    odometer.start_at({"m": start})
    readings = [start + total for total in accumulate(new)] * 2
    random.shuffle(readings)
    charged = sum(odometer.advance({"m": total}).get("m", 0) for total in readings)
    assert charged == pytest.approx(sum(new))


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


def test_a_budget_of_nothing_holds_and_a_pause_is_shown_first():
    assert hold(AgentControl(budget_usd=None), 10**6, NOW) is None
    assert hold(AgentControl(budget_usd=1), 0.99, NOW) is None
    assert hold(AgentControl(budget_usd=0), 0, NOW).until == NOW + timedelta(minutes=1)
    assert hold(AgentControl(budget_usd=0, paused=True), 0, NOW).state == "paused"


@pytest.mark.parametrize("reset", [None, NOW - timedelta(hours=1), NOW + timedelta(days=400)])
def test_a_park_is_jittered_and_bounded_whatever_reset_the_provider_names(reset):
    ends = {park_until(NOW, 50, reset) for _ in range(20)}
    assert len(ends) > 1
    assert NOW + timedelta(minutes=3) < min(ends) <= max(ends) < NOW + timedelta(days=7, minutes=2)


@pytest.mark.parametrize(
    ("status", "text", "ending"),
    [
        (400, "prompt is too long: 9 tokens > 8 maximum", Ending.OVERFLOW),
        (400, "request (9 tokens) exceeds the available context size (8 tokens)", Ending.OVERFLOW),
        (413, "Request too large", Ending.OVERFLOW),
        (429, "This would exceed your context rate limit", Ending.OUTAGE),
        (400, "Your credit balance is too low", Ending.OUTAGE),
        (400, "messages.0: not valid", Ending.FAILED),
    ],
)
def test_an_error_is_blamed_on_the_conversation_the_provider_or_the_mail(status, text, ending):
    assert failure(text, status).ending is ending
