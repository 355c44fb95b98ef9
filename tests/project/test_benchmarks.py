"""That the benchmark runs and counts honestly. No test looks at how long anything took."""

import json
import sys

import pytest

from benchmarks.contenders import mail_ends
from benchmarks.figures import Figure, interleaved
from tests.support import ROOT


@pytest.mark.timeout(420)
async def test_it_reports_rounds_and_ratios_whatever_swarm_the_shell_points_at(rig):
    command = (sys.executable, "-m", "benchmarks", "settings", "turns", "soak", "--quick", "--json")
    elsewhere = {"SWARM_URL": "nats://127.0.0.1:1", "PYTHONPATH": str(ROOT)}
    ran = rig.spawn(*command, "--nats-server", rig.nats_server, **elsewhere)
    assert await ran.ended(timeout=400) == 0, ran.err
    report = json.loads(ran.out)
    assert (report["quick"], len(report["figures"])) == (True, 5)
    for figure in report["figures"]:
        assert len(figure["rounds"]) == len(figure["their_rounds"]) > 0
        assert figure["ratio"] > 0
    assert rig.model.requests == []
    assert not rig.dir.root.exists()


@pytest.mark.timeout(420)
async def test_tasks_are_measured_and_a_second_one_is_not_sent_the_history_again(rig):
    command = (sys.executable, "-m", "benchmarks", "tasks", "--quick", "--json")
    ran = rig.spawn(*command, "--nats-server", rig.nats_server, PYTHONPATH=str(ROOT))
    assert await ran.ended(timeout=400) == 0, ran.err
    figures = json.loads(ran.out)["figures"]
    assert len(figures) == 7
    for figure in figures:
        assert len(figure["rounds"]) == len(figure["their_rounds"]) > 0
        assert figure["ratio"] > 0
        assert figure["met"] is not None
    (from_the_broker,) = (one for one in figures if "the broker sends" in one["name"])
    assert from_the_broker["ratio"] < 0.5


async def test_a_repeated_message_does_not_make_up_for_a_lost_one(monkeypatch):
    monkeypatch.setattr(mail_ends, "_SILENCE_SECONDS", 0.01)
    receiving, bodies = mail_ends.Receiving(), []

    async def carry(body):
        bodies.append(body)

    await receiving.expect(3, paced=False)
    await mail_ends.Sending(carry).send(3, in_flight=2)
    assert list(map(len, bodies)) == [1024] * 3
    for body in (bodies[0], bodies[1], bodies[1]):
        receiving.take(body)
    with pytest.raises(RuntimeError, match="1 of 3 never arrived"):
        await receiving.outcome()


async def test_a_repeat_is_seen_even_if_it_comes_in_the_next_round():
    receiving, bodies = mail_ends.Receiving(), []

    async def carry(body):
        bodies.append(body)
        receiving.take(body)

    sending = mail_ends.Sending(carry)
    await receiving.expect(2, paced=False)
    await sending.send(2)
    await receiving.outcome()
    await receiving.expect(2, paced=False)
    await sending.send(2)
    receiving.take(bodies[0])
    receiving.take(bodies[2])
    with pytest.raises(RuntimeError, match="2 arrived a second time"):
        await receiving.outcome()


async def test_contenders_take_turns_to_go_first_and_the_warm_up_does_not_count():
    order = []

    def contender(name):
        async def run():
            order.append(name)
            return len(order)

        return run

    samples = await interleaved(2, {name: contender(name) for name in "ab"})
    assert ("".join(order), samples) == ("baabba", {"a": [3, 6], "b": [4, 5]})


def test_a_target_bounds_the_median_ratio_or_else_the_figure():
    ours, theirs = [1, 30, 8], [2, 10, 10]
    assert Figure("", "", ours, "them", theirs, at_least=0.8).met is True
    assert Figure("", "", ours, "them", theirs, at_most=0.7).met is False
    assert Figure("", "", ours, at_most=7).met is False
    assert Figure("", "", ours, "them", [0, 0, 0], at_most=7).met is None
