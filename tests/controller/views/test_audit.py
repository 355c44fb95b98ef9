"""The record of who changed what."""

import getpass
import json
import shutil
import socket
from datetime import timedelta

import pytest

from swarm_controller.members import membership
from swarm_host.files import write_text
from swarm_wire import SwarmError
from tests.support.mishaps import Killed, doomed
from tests.support.programs import until
from tests.support.scripts import Steps, call

ME = f"{getpass.getuser()}@{socket.gethostname()}"


async def records(swarm, *actions):
    return [one async for one in swarm.controller.audit() if one.action in actions or not actions]


async def test_each_change_of_a_setting_or_a_limit_has_its_before_and_after(swarm):
    await swarm.add("iris", "atlas")
    controller, earlier = swarm.controller, len(await records(swarm))
    await controller.set_model("iris", "haiku")
    await controller.set_model("@all", "opus")
    await controller.set_model("@all", "opus")
    await controller.rollback("iris")
    await controller.unset("atlas", "model")
    await swarm.run("set-budget", "@all", "none")
    await controller.budgets.share("@all", 5)
    await controller.budgets.lift("@all")
    await controller.set_limits("iris", max_pending=7)
    await controller.pause("iris", "why not")
    await controller.resume("iris")
    lines = (await swarm.run("audit", "--json")).json_lines[earlier:]
    both, paused = ["atlas", "iris"], {"paused": True, "pause_reason": "why not"}
    running = {"paused": False, "pause_reason": None}
    assert [(one["action"], one["agents"], one["before"], one["after"]) for one in lines] == [
        ("set-model", ["iris"], {"model": None}, {"model": "haiku"}),
        ("set-model", ["atlas"], {"model": None}, {"model": "opus"}),
        ("set-model", ["iris"], {"model": "haiku"}, {"model": "opus"}),
        ("rollback", ["iris"], {"model": "opus"}, {"model": "haiku"}),
        ("unset", ["atlas"], {"model": "opus"}, {"model": None}),
        ("set-budget", [], {"budget_usd": 25}, {"budget_usd": None}),
        ("set-budget", both, {"budget_usd": 25}, {"budget_usd": None}),
        ("set-budget", both, {"budget_usd": None}, {"budget_usd": 5}),
        ("set-budget", both, {"budget_usd": 5}, {"budget_usd": None}),
        ("set-limits", ["iris"], {"max_pending": 128}, {"max_pending": 7}),
        ("pause", ["iris"], running, paused),
        ("resume", ["iris"], paused, running),
    ]
    assert {one["by"] for one in lines} == {ME}
    shown = (await swarm.run("audit", "atlas", "--since", "1h")).out
    assert f"{ME}  set-budget  atlas, iris: budget_usd 25.0 -> none\n" in shown
    assert "pause" not in shown
    assert (await swarm.run("audit", "irsi")).err == "no record names irsi\n"


async def test_members_keys_tokens_and_edits_by_hand_are_recorded_with_no_secret(swarm):
    members, secret = swarm.members, "hunter2-plover"
    await swarm.add("iris", env={"DB": secret}, prompt=secret, tags=["ops"])
    seed = swarm.dir.agent_key("iris").read_text().strip()
    token = await members.add_token("ci", "tasks")
    await members.rotate_key("iris")
    edited = swarm.dir.config.read_text().replace(secret, f"{secret}-2", 1).replace("ops", "dev")
    write_text(
        swarm.dir.config, f'{edited}\n[notify.it]\nwebhook = "http://127.0.0.1:9/{secret}"\n'
    )
    await members.apply()
    await swarm.controller.pause("iris", f"{token} {seed} sk-ant-{'x' * 30}")
    await swarm.controller.add_schedule("iris", f"use {secret}", every=timedelta(days=1))
    await members.remove_token("ci")
    await members.remove_agent("iris")

    whole = (await swarm.run("audit", "--json")).out
    assert not any(one in whole for one in (secret, token, seed, "sk-ant"))
    found = {(one.action, one.about): one for one in await records(swarm)}
    added = {"prompt": "[hidden]", "env": "[hidden]", "tags": ["ops"]}
    assert (found["add-agent", None].before, found["add-agent", None].after) == (None, added)
    assert (found["remove-agent", None].agents, found["remove-agent", None].after) == (
        ("iris",),
        None,
    )
    assert (found["apply", None].after["tags"], len(found["apply", None].after)) == (["dev"], 2)
    assert found["apply", "receiver it"].after == {"webhook": "[hidden]"}
    assert found["rotate-key", "keys"].before == found["add-agent", "keys"].after
    assert found["rotate-key", "keys"].agents == ("iris",)
    assert found["add-token", "token ci"].after == found["remove-token", "token ci"].before
    assert ("schedule add", None) in found


async def test_answers_grants_and_tasks_are_recorded_by_the_token_that_made_them(swarm, shop):
    await swarm.api("iris")
    await shop.enrol("w1")
    await shop.add_project(workers="w1")
    operator = await swarm.serve()
    swarm.model.script = Steps(call("ask_operator", question="Which colour?"))
    await swarm.controller.send("iris", "go")
    question = await swarm.question("iris")
    await operator.post("/api/answer", json={"id": question.id, "text": "blue"})
    (answer,) = await records(swarm, "answer")
    assert (answer.by, answer.agents) == ("token _operator", ("iris",))
    assert (answer.about, answer.after) == (f"question {question.id}", {"answer": "blue"})

    hub = await swarm.raw_controller()
    await hub.request("$KV.agent-control.w1", b'{"granted_hosts":["a.example"]}')
    await swarm.controller.revoke("w1", "a.example")
    (revoked,) = await records(swarm, "grants revoke")
    assert (revoked.before, revoked.after) == (
        {"granted_hosts": ["a.example"]},
        {"granted_hosts": []},
    )

    ci = await swarm.http(await swarm.members.add_token("ci", "tasks"))
    task = (await ci.post("/api/tasks", json={"project": "shop", "title": "Do it"})).json()
    await ci.post(f"/api/tasks/{task['id']}/cancel", json={})
    await ci.post(f"/api/tasks/{task['id']}/cancel", json={})  # Which is refused.
    await shop.tasks.set_budget(task["id"], 2)
    added, cancelled, budgeted = await records(swarm, "task add", "task cancel", "task set-budget")
    assert (added.by, added.after["tasks"][0]["title"]) == ("token ci", "Do it")
    assert (cancelled.before, cancelled.after) == ({"state": "ready"}, {"state": "cancelled"})
    assert (budgeted.by, budgeted.after) == (ME, {"budget_usd": 2})

    assert (await operator.get("/api/audit", params={"most": 1})).json()[0]["id"] == budgeted.id
    for scope, agents in (("view", None), ("read", "iris")):
        lesser = await swarm.http(await swarm.members.add_token(scope, scope, agents))
        assert (await lesser.get("/api/audit")).status_code == 403


async def test_killed_at_any_write_no_change_is_without_its_record(swarm):
    await swarm.add("iris", "atlas")
    async with doomed(swarm) as one:
        for writes in range(100):
            survived = await one.survives(writes, lambda it, n=writes: it.set_budget("@all", n))
            recorded = await records(swarm, "set-budget")
            for name in ("iris", "atlas"):
                usd = (await swarm.controller.limits(name)).budget_usd
                values = [it.after["budget_usd"] for it in recorded if name in it.agents]
                assert usd in (25, *values)
            if survived:
                break
    assert 3 < writes < 99


async def test_a_change_made_with_the_broker_away_or_cut_short_is_recorded_later(
    swarm, monkeypatch
):
    await swarm.broker.kill()
    await swarm.members.add_token("ci", "send")

    def save_and_die(path, text):
        write_text(path, text)
        raise Killed

    monkeypatch.setattr(membership, "save", save_and_die)
    with pytest.raises(Killed):
        await swarm.members.add_agent("iris")
    await swarm.start_broker()
    await swarm.serve()
    found = await until(lambda: records(swarm, "add-token"))
    assert found[0].about == "token ci"
    assert (await until(lambda: records(swarm, "add-agent")))[0].agents == ("iris",)


async def test_a_change_that_cannot_be_recorded_is_not_made(swarm):
    await swarm.add("iris")
    hub = await swarm.raw_controller()
    config = json.loads((await hub.request("$JS.API.STREAM.INFO.AUDIT")).data)["config"]
    await hub.request(
        "$JS.API.STREAM.UPDATE.AUDIT", json.dumps(config | {"max_msg_size": 1}).encode()
    )
    with pytest.raises(SwarmError, match="the broker refused"):
        await swarm.controller.set_budget("iris", None)
    assert (await swarm.controller.limits("iris")).budget_usd == 25


async def test_no_key_erases_a_record_and_a_backup_brings_them_back(swarm):
    await swarm.add("iris")
    await swarm.controller.set_budget("iris", None)
    hub, before = await swarm.raw_controller(), await records(swarm)
    assert b"error" in (await hub.request("$JS.API.STREAM.PURGE.AUDIT")).data
    assert b"error" in (await hub.request("$JS.API.STREAM.MSG.DELETE.AUDIT", b'{"seq":1}')).data
    await swarm.members.backup(backup := swarm.root / "backup")
    await swarm.broker.kill()
    shutil.rmtree(swarm.dir.broker / "data")
    await swarm.start_broker()
    for _ in range(2):
        await swarm.members.restore(backup, overwrite=True)
    await until(swarm.controller.status)
    after = await records(swarm)
    assert [one for one in after if one.action != "restore"] == before
    changes = [(one.agents, one.before, one.after) for one in after if one.before]
    assert changes.count((("iris",), {"budget_usd": 25}, {"budget_usd": None})) == 2
    assert len(after) == len(before) + 3
