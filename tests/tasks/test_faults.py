"""A task lands once, and no work is lost, whatever is killed and whenever."""

import asyncio
import shutil
from contextlib import AsyncExitStack
from dataclasses import replace
from signal import SIGCONT, SIGSTOP

import hive_agent
from swarm_controller.landing import cleanup
from swarm_controller.store import jetstream
from swarm_controller.store.access import Access
from swarm_wire import project_state, task_log, task_work
from swarm_wire.client.background import in_background
from swarm_wire.client.live_board import LiveBoard
from swarm_wire.client.turnstile import AT_ONCE, turnstile
from tests.support.programs import until


async def silence(shop, agent):
    """As its header will be once three heartbeats are missed."""
    header = {"agent": agent, "turn_state": "offline", "reason": "its heartbeat stopped"}
    await shop.rig.forge(f"agent-state.{agent}", header)


async def test_each_task_has_one_worker_however_many_want_it(shop):
    await shop.open("w1", "w2", "w3", "w4")
    tasks = await asyncio.gather(*(shop.add(f"touch {number}") for number in range(12)))

    await shop.lands(*tasks)

    assert sorted(turn[0].split()[2] for turn in shop.turns()) == sorted(tasks)
    assert sorted(shop.repo.landed()) == sorted(tasks)


async def test_workers_claim_work_and_check_with_the_controller_off(shop):
    await shop.open(lander=False, check="! grep bug code")
    task = await shop.add("if [ -f code ]; then echo fine >code; else echo bug >code; fi")
    await shop.reaches(task, state="landing", rounds=1)
    assert "no lander is running" in (await shop.tasks.list())[0].reason
    shop.start_lander()
    await shop.lands(task)


async def test_a_worker_that_is_killed_goes_on_from_what_it_had_not_even_committed(shop):
    await shop.open()
    task = await shop.add("[ -f half ] || { echo mine >half; hold half; }; touch rest")
    await shop.held("half")
    await shop.agents["w1"].kill()
    await shop.start("w1")

    assert (await shop.lands(task))[0].rounds == 0

    assert (shop.repo.read("half"), "rest" in shop.repo.files()) == ("mine", True)


async def test_a_worker_with_a_task_comes_back_ahead_of_the_crowd_in_its_process(shop, caplog):
    caplog.set_level("INFO")
    await shop.enrol("w1")
    await shop.add_project()
    shop.start_lander()
    async with in_background(lambda: hive_agent.run("w1", swarm_dir=shop.rig.dir.root)):
        task = await shop.add("hold half; touch done")
        await shop.held("half")
        async with AsyncExitStack() as crowd:
            for _ in range(AT_ONCE):
                await crowd.enter_async_context(turnstile().turn(shop.rig.dir.url()))
            pausing = (lambda: turnstile().pause(1000) for _ in range(AT_ONCE))
            await crowd.enter_async_context(in_background(*pausing))
            await shop.rig.broker.kill()
            await until(lambda: "w1: still trying" in caplog.text)
            caplog.clear()
            await shop.rig.start_broker()
            await until(lambda: "w1: connected" in caplog.text)
        shop.release("half")
        await shop.lands(task)


async def test_a_dead_workers_task_moves_to_another_hive_which_goes_on_from_its_last_commit(shop):
    await shop.enrol("w2")
    await shop.open("w1")
    task = await shop.add(
        "[ -f half ] || { touch half; git add half; git commit -qm half; hold half; }",
        "touch $HIVE_AGENT",
    )
    await shop.held("half")
    await until(lambda: _work_of(shop, task))
    await shop.agents["w1"].kill()
    await silence(shop, "w1")

    hive = shop.rig.root / "far"
    shutil.move(shop.rig.dir.agent_key("w2"), key := shop.rig.root / "w2.key")
    (hive / "swarm").mkdir(parents=True)
    shutil.copy(shop.rig.dir.config, hive / "swarm/swarm.toml")
    shutil.move(shop.repo.path, hidden := shop.rig.root / "out-of-reach")
    shop.rig.launch("w2", "--dir", hive / "swarm", "--url", shop.rig.dir.url(), "--key-file", key)
    await shop.reaches(task, state="landing", agent="w2", rounds=0)
    shutil.move(hidden, shop.repo.path)

    await shop.lands(task)
    assert shop.repo.files() == [".gitignore", "README", "half", "w2"]


async def _work_of(shop, task):
    return (await shop.status(task)).work


async def test_a_frozen_worker_that_comes_back_lands_and_overwrites_nothing(shop):
    await shop.enrol("w2")
    await shop.open("w1")
    task = await shop.add("hold $HIVE_AGENT; echo $HIVE_AGENT >author")
    await shop.held("w1")
    shop.agents["w1"].signal(SIGSTOP)
    shop.release("w1")
    await silence(shop, "w1")
    await shop.start("w2")
    await shop.held("w2")

    shop.agents["w1"].signal(SIGCONT)
    await shop.rig.shows("w1", task=None, turn_state="idle")
    await shop.reaches(task, state="working", agent="w2", work=None)
    shop.release("w2")

    await shop.lands(task)
    assert (shop.repo.read("author"), shop.repo.landed()) == ("w2", [task])


async def test_a_reviewer_that_is_killed_reviews_again(shop):
    await shop.open("w1", "rev", reviewers="rev")
    task = await shop.add("touch a", review=["hold review"])
    await shop.held("review")
    await shop.agents["rev"].kill()
    shop.release("review")
    await shop.start("rev")
    assert (await shop.lands(task))[0].rounds == 0
    assert [turn[0].split()[1] for turn in shop.turns()] == ["task", "review", "review"]


async def test_a_lander_that_dies_between_moving_the_branch_and_recording_it_lands_once(shop):
    hook = shop.repo.path / ".git/hooks/post-receive"
    hook.write_text(
        f"#!/bin/sh\ntouch {shop.shared}/at.pushed\n"
        f"until [ -e {shop.shared}/go.pushed ]; do sleep 0.05; done\n"
    )
    hook.chmod(0o755)
    await shop.open(lander=False, check="true")
    lander = shop.start_lander()
    task = await shop.add("echo once >>README")
    await shop.held("pushed")
    await lander.kill()
    shop.release("pushed")
    assert ((await shop.status(task)).state, shop.repo.landed()) == ("landing", [task])

    shop.start_lander()

    (status,) = await shop.lands(task)
    assert shop.repo.git("rev-list", "swarm").split() == [status.commit, shop.first]


async def test_the_broker_may_be_killed_at_any_step(shop):
    await shop.open(lander=False, check="true")
    shop.start_lander()
    task = await shop.add("hold a; touch a")
    await shop.held("a")
    await shop.rig.broker.kill()
    shop.release("a")
    await asyncio.sleep(1)  # So that the turn ends while it is away.
    await shop.rig.restart_broker()

    assert (await shop.lands(task))[0].rounds == 0
    assert (shop.repo.landed(), len(shop.turns())) == ([task], 1)


async def test_a_stopped_worker_hands_its_task_on_with_its_work(shop):
    await shop.enrol("w1", grace_seconds=0)
    await shop.open("w2", lander=False)
    await shop.rig.controller.pause("w2")
    await shop.rig.shows("w2", turn_state="paused")
    await shop.start("w1")
    task = await shop.add("[ -f half ] || { touch half; hold half; }")
    await shop.held("half")

    assert await shop.agents["w1"].stop() == 0

    await shop.reaches(task, state="ready", rounds=0)
    await shop.rig.controller.resume("w2")
    await shop.reaches(task, state="landing", agent="w2")
    assert "b/half" in (await shop.tasks.diff(task)).text


async def test_a_pause_uses_up_no_round_and_keeps_the_clone(shop):
    await shop.open()
    task = await shop.add("echo try >>tries; hold a")
    await shop.held("a")
    await shop.rig.controller.pause("w1")
    await shop.rig.shows("w1", turn_state="paused", turn=None, task=task)
    shop.release("a")
    await shop.rig.controller.resume("w1")
    assert (await shop.lands(task))[0].rounds == 0
    assert shop.repo.read("tries") == "try\ntry"


async def test_a_backup_has_the_tasks_and_the_work_that_has_not_landed(shop, tmp_path):
    rig = shop.rig
    await shop.open(lander=False, approve=True)
    kept = await shop.add("echo precious >a")
    later = await shop.add("cp a b", after=[kept])
    await shop.reaches(kept, state="review")
    before = await _without_times(shop)
    await rig.members.backup(file := tmp_path / "backup.gz")
    await shop.agents["w1"].stop()
    await rig.broker.kill()
    for folder in (rig.dir.broker / "data", rig.dir.project("shop"), rig.dir.harness_dir("w1")):
        shutil.rmtree(folder)
    await rig.start_broker()

    await rig.members.restore(file, overwrite=True)
    again = await rig.members.restore(file, overwrite=True)

    assert (again.messages["tasks"], again.messages["task_work"]) == (0, 0)
    await until(lambda: rig.controller._link.connected)
    assert await _without_times(shop) == before
    await rig.serve()
    await shop.tasks.approve(kept)
    await shop.lands(kept)
    await shop.start("w1")
    await shop.reaches(later, state="review")
    assert "+precious" in (await shop.tasks.diff(later)).text


async def test_a_restored_task_is_not_mixed_up_with_a_new_one_that_has_taken_its_id(shop, tmp_path):
    rig = shop.rig
    await shop.add_project()
    old = await shop.add(title="Old")
    await shop.add(title="After the old", after=[old])
    await shop.tasks.cancel(old)
    await rig.members.backup(file := tmp_path / "backup.gz")
    await rig.broker.kill()
    shutil.rmtree(rig.dir.broker / "data")
    await rig.start_broker()
    await rig.members.apply()
    await until(lambda: rig.controller._link.connected)
    assert await shop.add(title="New") == old

    for _ in range(2):
        await rig.members.restore(file, overwrite=True)

    new, restored, later = await shop.tasks.list()
    assert [(one.title, one.state) for one in (new, restored)] == [
        ("New", "ready"),
        ("Old", "cancelled"),
    ]
    assert (later.id, later.after) == ("shop-2", [restored.id])


async def _without_times(shop):
    return [replace(one, added_at=None, changed_at=None) for one in await shop.tasks.list()]


async def test_bundles_and_packs_go_once_nothing_names_them(shop, monkeypatch):
    monkeypatch.setattr("swarm_controller.landing.history._MAX_PACKS", 3)
    await shop.enrol("late")
    await shop.open("w1", check="test ! -f bad")
    failed = await shop.add("date +%N >bad")
    await shop.reaches(failed, state="failed")
    for name in "abcd":
        await shop.lands(await shop.add(f"touch {name}"))

    async with Access.local(shop.rig.dir).connect() as link:

        async def files(stream):
            subjects = (await jetstream.stream_info(link, stream, by_subject=True)).state.subjects
            return sum(one.count(".") == 4 for one in subjects)

        live = LiveBoard(link, "operator")
        unnamed = await cleanup.sweep(link, live, set())
        assert await files(task_work.STREAM) >= 7
        await cleanup.sweep(link, live, unnamed)
        assert (await files(task_work.STREAM), await files(project_state.STREAM)) == (1, 3)

    await shop.agents["w1"].stop()
    await shop.start("late")
    await shop.tasks.retry(failed)
    await shop.reaches(failed, state="failed", agent="late")
    assert "+++ b/bad" in (await shop.tasks.diff(failed)).text


async def test_tasks_that_have_long_ended_are_forgotten(shop, monkeypatch):
    await shop.open()
    old = await shop.add("touch a")
    await shop.lands(old)
    kept = await shop.add("true")
    await shop.reaches(kept, state="blocked")
    monkeypatch.setattr(cleanup, "_KEPT", cleanup._KEPT * 0)

    async with Access.local(shop.rig.dir).connect() as link:
        await cleanup.sweep(link, LiveBoard(link, "operator"), set())
        assert list((await LiveBoard(link, "operator").catch_up()).tasks) == [kept]
        assert not await jetstream.get(link, "TASKS", last_by_subj=f"task.*.{old}")

    assert [one.id for one in await shop.tasks.list()] == [kept]
    await shop.lands(await shop.add("touch b"))


async def test_a_worker_that_leaves_the_project_gives_its_task_up_and_takes_mail_again(shop):
    rig = shop.rig
    await shop.enrol("w2")
    await shop.open("w1", workers="w1")
    task = await shop.add("[ $HIVE_AGENT = w2 ] || hold a; touch a")
    await shop.held("a")
    rig.dir.config.write_text(rig.dir.config.read_text().replace('["w1"]', '["w2"]'))
    await rig.members.apply()
    await shop.start("w2")

    assert (await shop.lands(task))[0].agent == "w2"
    assert await rig.ask("w1", "$ echo here") == "here"


async def test_a_log_whose_end_was_deleted_takes_entries_again(shop):
    await shop.add_project()
    await shop.add()
    connection = await shop.rig.raw_controller()
    await connection.request("$JS.API.STREAM.PURGE.TASKS", b"", 10)
    await shop.rig.members.apply()
    await shop.add(title="Afterwards")
    assert [one["title"] for one in (await shop.rig.run("task", "--json")).json] == ["Afterwards"]


async def test_work_goes_on_while_the_repository_is_out_of_reach(shop):
    await shop.open()
    await shop.lands(await shop.add("touch a"))
    shutil.move(shop.repo.path, away := shop.rig.root / "away")
    task = await shop.add("touch b")
    assert "cannot be read" in (await shop.reaches(task, state="landing")).reason
    shutil.move(away, shop.repo.path)
    await shop.lands(task)


async def test_after_a_crash_the_task_is_put_down_even_by_an_agent_that_is_paused(shop):
    await shop.open()
    task = await shop.add("hold task")
    await shop.held("task")
    await shop.rig.controller.pause("w1")
    await shop.rig.shows("w1", turn_state="paused")
    await shop.agents["w1"].kill()
    await shop.start("w1")
    await shop.reaches(task, state="ready")


async def test_a_task_that_keeps_ending_its_workers_goes_last_and_is_then_blocked(shop):
    await shop.enrol("w1")
    await shop.add_project()
    poison, other = await shop.add("true"), await shop.add("touch a")
    for number in range(11):
        await shop.rig.forge(f"task.w1.{poison}", task_log.Claimed(claim=f"{number:x}"))
    await shop.start("w1")

    status = await shop.reaches(poison, state="blocked")

    assert status.reason.startswith("11 holders in a row could not go on")
    assert (await shop.status(other)).state == "landing"
