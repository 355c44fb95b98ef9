"""More agents have work than fit on their hive."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hive_agent.core.hive_queue import Ticket, who_waits
from tests.support.programs import until
from tests.support.rig import WORKER
from tests.support.scripts import Gate, Steps, ask_peer, cast, spawn, speaker

TICKETS = st.builds(Ticket, st.integers(0, 50), st.integers(1, 9), st.booleans(), st.just("a1"))


@given(st.sets(TICKETS), st.integers(0, 30))
def test_the_earliest_that_fit_may_run_and_something_always_does(tickets, limit):
    waiting = who_waits(tickets, limit)
    running = {one for one in tickets - waiting if not one.skips}
    used = sum(one.mb for one in tickets - waiting)
    assert not running or len(tickets - waiting) == 1 or used <= limit
    assert {Ticket.parse(str(one)) for one in tickets} == tickets
    if waiting:
        assert used > 0
        assert all(one < min(waiting) for one in running)
        assert used + min(waiting).mb > limit


async def test_agents_of_several_processes_take_turns_and_a_dead_ones_slot_is_freed(swarm):
    swarm.environment["SWARM_HARNESS_MB"] = "100"
    await swarm.add("a", "b", "c", "d", "e", command=WORKER)
    dying, _ = await swarm.start("a"), swarm.launch("b", "c")
    swarm.launch("d", "e")
    for name in "ab":
        await swarm.hold(name)
    again = await swarm.controller.send("b", "again", mode="queue")
    for name in "edc":
        await swarm.controller.send(name, "HOLD")
        await swarm.shows(name, turn_state="queued")
    assert "queued" in (await swarm.run("status", "c")).out

    await dying.kill()
    await until(lambda: swarm.turns("e"))
    swarm.release("b")
    await until(lambda: swarm.turns("d"))
    await swarm.shows("b", turn_state="queued")
    await swarm.controller.pause("c")
    await swarm.shows("c", turn_state="paused")
    swarm.release("e")
    await swarm.answer("b", again)
    assert swarm.turns("c") == []
    swarm.release("d")
    await until(lambda: not any(swarm.dir.hive_queue.iterdir()))


async def test_a_warm_process_gives_way_and_its_conversation_goes_on(swarm):
    swarm.environment["SWARM_HARNESS_MB"] = "400"
    iris, _ = await swarm.claude("iris"), await swarm.claude("atlas")
    await swarm.ask("iris", "remember the tide")
    assert iris.named("claude")
    await swarm.ask("atlas", "hi")
    assert not iris.named("claude")
    await swarm.ask("iris", "and now?")
    assert "remember the tide" in swarm.model.requests[-1].conversation


async def test_on_a_full_hive_an_ask_is_answered_and_one_subagent_at_a_time_runs(swarm):
    swarm.environment["SWARM_HARNESS_MB"] = "0"
    own, first = Gate(), Gate()
    iris = Steps(ask_peer("atlas"), spawn("one"), spawn("two"), own)
    swarm.model.script = cast(iris=iris, iris_1=first, iris_2=Steps(), side=lambda _: "Because.")
    await swarm.claude("iris")
    await swarm.claude("atlas")
    await swarm.controller.send("iris", "go")
    await own.reached()
    await first.reached()
    assert "Because." in iris.results[0]
    queued = [Ticket.parse(one.name) for one in swarm.dir.hive_queue.glob("*-*")]
    assert [one.skips for one in sorted(queued)] == [False, True, False]
    first.open()
    await until(lambda: "iris/2" in map(speaker, swarm.model.requests))
    own.open()


async def test_a_worker_claims_no_task_until_it_has_a_slot(swarm, shop):
    swarm.environment["SWARM_HARNESS_MB"] = "0"
    await swarm.worker("busy")
    await swarm.hold("busy")
    await shop.open("w1", workers="w1")
    task = await shop.add("echo done >done")
    await swarm.shows("w1", turn_state="queued")
    assert (await shop.status(task)).state == "ready"
    swarm.release("busy")
    await shop.reaches(task, state="landed")


@pytest.mark.parametrize("typed", ["8 GB", "-1"])
async def test_a_limit_that_is_no_number_is_refused(swarm, typed):
    await swarm.add("iris")
    ran = await swarm.run("run", "iris", program="hive-agent", SWARM_HARNESS_MB=typed)
    assert "give a number of MiB" in ran.refusal()
