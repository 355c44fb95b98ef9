"""What a rollout makes of its evidence."""

from datetime import UTC, datetime, timedelta

import pytest

from benchmarks.measures.rollouts import FLEETS, simulate
from swarm_controller.rollouts.evidence import EndedTask, Evidence, Group, usual_turns
from swarm_controller.rollouts.parks import Others
from swarm_controller.rollouts.steps import next_size
from swarm_controller.rollouts.verdict import judge
from swarm_wire.agent_turns import TurnRecord
from swarm_wire.swarm_rollouts import Bounds

NOW = datetime(2027, 1, 1, 12, tzinfo=UTC)


def turns(count, usd=0.1, result="done", ago=100, seconds=1, **more):
    ended = NOW - timedelta(seconds=ago)
    return [TurnRecord("", ended, seconds, result, usd=usd, **more)] * count


def verdict(new, old, earlier=None, tasks=([], []), in_a_turn=False, held_up=(), **bounds):
    new, old = (
        {name: one} if isinstance(one, list) else one for name, one in (("n", new), ("o", old))
    )
    evidence = Evidence(Group(new, tasks[0]), Group(old, tasks[1]), earlier or {}, NOW)
    found = judge(evidence, Others(in_a_turn, held_up), Bounds(**bounds), is_first_step=True)
    return f"{found.decision.name}: {found.reason}"


@pytest.mark.parametrize("fleet", [FLEETS[1], FLEETS[3]], ids=lambda one: one.name)
def test_it_seldom_rolls_back_an_equal_model_or_passes_one_that_costs_double(fleet):
    equal, double = ([simulate(fleet, by, seed)[0] for seed in range(60)] for by in (1, 2))
    assert min(equal.count("done"), double.count("rolled_back")) >= 57


@pytest.mark.parametrize(
    ("new", "old", "expected"),
    [
        (turns(20), turns(5), "GO_ON"),
        ([], [], "WAIT: too little evidence: 0 of 20 turns were done on the new"),
        (turns(19), turns(500), "WAIT: too little evidence: 19 of 20"),
        (turns(500), [], "WAIT: too little evidence: 0 of 5 turns were done on the old"),
        (turns(20, 0.2), turns(5), "GO_BACK: a turn costs 2.00 times as much"),
        (turns(20, 0.14), turns(5), "GO_ON"),
        (turns(19) + turns(1, 2), turns(20), "WAIT: too little evidence: a turn costs 1.95"),
        (turns(19, 0.05) + turns(1, 1.5), turns(20), "WAIT: too little evidence: a turn costs 1.2"),
        (turns(20, 0), turns(5, 0), "GO_ON"),
        (turns(20, 0, is_priced=False), turns(5), "WAIT: its cost is unknown"),
        (turns(20, seconds=60), turns(5, seconds=10), "GO_BACK: a turn takes 5.5"),
        (turns(3, result="failed"), [], "GO_BACK: 3 of 3 turns failed"),
        (turns(10, result="failed") + turns(10), turns(20), "GO_BACK: 10 of 20 turns failed"),
        (turns(4, result="failed") + turns(20), turns(9), "WAIT: too little evidence: 4 of 24"),
        (turns(30, result="failed"), turns(30, result="failed"), "WAIT"),
        (turns(9, result="failed", is_retry=True) + turns(20), turns(50), "GO_ON"),
        (turns(50, result="cut_short"), turns(50), "WAIT"),
        (turns(4, 5), turns(5), "GO_BACK: a turn costs 50.00 times"),
        ({"a": turns(1, 5), "b": turns(1, 5)}, turns(9), "WAIT: too little evidence: 2 of 20"),
        (turns(4, 0.16), turns(9, 0.09) + turns(9, 0.11), "WAIT: too little evidence: 4 of 20"),
        ((turns(1, result="cut_short") + turns(1)) * 20, turns(5), "GO_BACK: a turn costs 2.00"),
        (turns(20) + turns(1, 9, "failed"), turns(20), "WAIT: too little evidence: a turn costs"),
        (turns(20) + turns(1, 9, "cut_short"), turns(20), "WAIT: too little evidence: a turn co"),
        (turns(19) + turns(1, seconds=200), turns(20), "WAIT: too little evidence: a turn takes"),
    ],
)
def test_turns(new, old, expected):
    assert verdict(new, old).startswith(expected)


def test_the_bounds_are_the_operators():
    assert verdict(turns(3, 0.2), turns(3), turns=3, max_cost_ratio=2.5).startswith("GO_ON")
    flaky = turns(10, result="failed") + turns(20)
    assert verdict(flaky, turns(50), max_failure_rate=0.5).startswith("GO_ON")


def test_an_agent_that_always_was_dear_is_measured_against_itself():
    old = {"o1": turns(10), "o2": turns(10, 0.3), "o3": turns(10, 0.05)}
    assert verdict(turns(20, 0.5), old).startswith("WAIT")
    assert verdict(turns(20, 0.5), old, old | {"n": turns(10, 0.5)}).startswith("GO_ON")
    assert verdict(turns(20), old, old | {"n": turns(10, 0.05)}).startswith("GO_BACK")


def test_tasks_count_by_the_share_that_lands_and_by_their_cost():
    def tasks(landed, lost, usd=1):
        return [EndedTask("a", number < landed, usd) for number in range(landed + lost)]

    for new, expected in (
        (tasks(1, 7), "GO_BACK: 1 of 8 tasks landed, against 19 of 20"),
        (tasks(8, 0, usd=3), "GO_BACK: a task costs 3.00 times"),
        (tasks(7, 1), "GO_ON"),
        (tasks(2, 2), "WAIT: too little evidence: 2 of 4 tasks landed"),
        (tasks(4, 0, usd=10), "WAIT: too little evidence: a task costs 10.00 times"),
        ([], "WAIT: too little evidence: no task has ended on the new settings"),
    ):
        at_work = turns(20, task="fix")
        assert verdict(at_work, at_work, tasks=(new, tasks(19, 1))).startswith(expected)
    assert verdict(turns(20), turns(20), tasks=([], tasks(19, 1))).startswith("GO_ON")


def parked(ago):
    return turns(1, result="parked", ago=ago)


@pytest.mark.parametrize(
    ("new", "old", "in_a_turn", "expected"),
    [
        (turns(1, result="no_such_model", ago=0), [], True, "GO_BACK: n was parked, since"),
        (parked(1), [], False, "WAIT: n was parked; it waits"),
        (parked(6), [], False, "GO_BACK: the model parked n, and no other agent was"),
        (parked(6), [], True, "WAIT: n was parked; it waits"),
        (parked(31), [], True, "GO_BACK"),
        (parked(6), turns(1, ago=3), True, "GO_BACK: the model parked n, and the others worked"),
        (parked(60), parked(50), False, "WAIT: an outage has hit both groups"),
        (parked(60), parked(200), False, "WAIT: an outage"),
        (parked(60), parked(50) + turns(9, ago=40), False, "WAIT: an outage"),
        (parked(60), parked(200) + turns(1, ago=100), False, "GO_BACK"),
        (parked(60) + turns(20, ago=9), parked(50) + turns(9, ago=9), False, "GO_ON"),
        (parked(60), {"a": parked(61), "b": turns(1, ago=58), "c": turns(1, ago=57)}, 0, "GO_BACK"),
    ],
)
def test_parks(new, old, in_a_turn, expected):
    assert verdict(new, old, in_a_turn=in_a_turn).startswith(expected)


def test_an_old_park_is_an_outage_only_if_it_has_held_its_agent_since():
    assert verdict(parked(60), parked(5000), held_up={"o"}).startswith("WAIT: an outage")
    assert verdict(parked(60), parked(5000)).startswith("GO_BACK")
    assert verdict(parked(60), parked(5000) + turns(1, ago=58)).startswith("GO_BACK")
    assert verdict(parked(60) + turns(20, ago=9), parked(5000) + turns(9, ago=9)).startswith(
        "GO_ON"
    )


def test_each_step_but_the_last_leaves_half_to_compare_with():
    sizes = [2]
    while sizes[-1] < 1000:
        sizes.append(next_size(sizes[-1], 1000))
    assert sizes == [2, 10, 50, 250, 500, 1000]


@pytest.mark.parametrize("old", ["blue", None])
@pytest.mark.parametrize("tried", ["dear", "dearer"])
def test_turns_of_an_earlier_rollout_are_not_what_an_agent_usually_costs(old, tried):
    usual = turns(6, 1, model="blue")
    history = usual + turns(30 if old or tried == "dear" else 5, 5, model=tried)
    assert usual_turns(history, {"model": old}, {"model": "dear"}) == usual
