"""Tasks in the HTTP API and the metrics, and what each token reaches of them."""

import asyncio
import json

import jsonschema
from prometheus_client.parser import text_string_to_metric_families

from swarm_controller.dashboard import task_readings, waits
from swarm_wire import task_log
from tests.controller.dashboard.page.driving import tell
from tests.controller.dashboard.task_forging import CLAIM, add_many, block, say
from tests.controller.dashboard.test_http import last, streaming
from tests.support.programs import until

SECRET = "plover"


async def idle_shop(shop, **project):
    """Its worker never runs."""
    await shop.enrol("w1")
    await shop.add_project(workers="w1", **project)
    return await shop.rig.serve()


async def token(shop, scope, agents=None):
    return await shop.rig.http(await shop.rig.members.add_token(scope, scope, agents))


async def test_a_task_goes_from_added_to_landed_and_only_work_that_was_read_is_approved(shop):
    await shop.open(check="echo fine", approve=True)
    http = shop.http
    document = (await http.get("/openapi.json")).json()

    async def call(route, body=None, query=""):
        method = "get" if body is None else "post"
        response = await http.request(method, route.format(task="cart") + query, json=body)
        assert response.status_code == 200, response.text
        promised = document["paths"][route][method]["responses"]["200"]["content"]
        jsonschema.validate(response.json(), promised["application/json"]["schema"] | document)
        return response.json()

    async def work_in_review():
        (status,) = await call("/api/tasks/wait", {"ids": ["cart"]})
        assert status["alert"]["code"] == "task_approval"
        return await call("/api/tasks/{task}/diff")

    wanted = {"project": "shop", "title": "A cart", "body": "$ echo wheel >>cart", "id": "cart"}
    for _ in "12":
        await call("/api/tasks", wanted)
    first = await work_in_review()
    assert "+wheel" in first["text"]
    assert (await call("/api/tasks/{task}/diff", query="?max_bytes=9"))["truncated"]
    await call("/api/tasks/{task}/reject", {"reason": "One more", "work": first["commit"]})
    second = await work_in_review()
    for action, body, status in [
        ("approve", {"work": first["commit"]}, 409),
        ("reject", {"work": first["commit"]}, 409),
        ("approve", {"work": ""}, 400),
        ("approve", {}, 400),
    ]:
        assert (await http.post(f"/api/tasks/cart/{action}", json=body)).status_code == status
    await call("/api/tasks/{task}/cancel", {})
    retried = await call("/api/tasks/{task}/retry", {"note": "Go on", "budget_usd": 3})
    assert retried["budget_usd"] == 3
    third = await work_in_review()
    assert len({first["commit"], second["commit"], third["commit"]}) == 3
    await call("/api/tasks/{task}/approve", {"work": third["commit"]})
    await shop.lands("cart")

    assert await call("/api/tasks") == (await shop.rig.run("task", "list", "--json")).json
    history = (await call("/api/tasks/{task}"))["history"]
    assert {"Go on", "fine"} <= {one["detail"] for one in history}
    assert [one["name"] for one in await call("/api/board") if one["count"]] == ["landed"]
    assert (await call("/api/projects"))[0]["tasks"]["landed"] == 1
    (turns,) = await until(lambda: call("/api/tasks/{task}/transcript"))
    assert (turns["agent"], "A cart" in json.dumps(turns)) == ("w1", True)
    backlog = {"project": "shop", "text": "- [x] Done\n- [ ] A till\n"}
    imports = [await call("/api/tasks/import", backlog) for _ in "12"]
    counts = [(len(one["added"]), len(one["known"]), one["skipped"]) for one in imports]
    assert counts == [(1, 0, 1), (0, 1, 1)]


async def test_bad_input_about_tasks_gets_one_line_and_adds_nothing(shop):
    http, task = await idle_shop(shop), await shop.add()
    for path, body, status, says in [
        ("", '{"project":"shp","title":"a"}', 404, "did you mean shop"),
        ("", '{"project":"shop","title":" "}', 400, "blank"),
        ("", '{"project":"shop","title":"\\ud800"}', 400, "not text"),
        ("", '{"project":"shop","title":"a","after":["x"]}', 404, "no task"),
        ("", '{"project":"shop","title":"a","budget_usd":NaN}', 400, "a budget is"),
        ("/import", '{"project":"shop","text":""}', 400, "no tasks"),
        ("/wait", '{"ids":[]}', 400, "body.ids"),
        ("/wait", '{"timeout":1e9}', 400, "body.timeout"),
        ("/x/cancel", "{}", 404, "no task"),
        ("/shop-1/retry", "{}", 409, "shop-1 is ready"),
    ]:
        headers = {"Content-Type": "application/json"}
        response = await http.post(f"/api/tasks{path}", content=body, headers=headers)
        assert (response.status_code, says in response.json()["error"]) == (status, True), body
    for path, status in [("tasks/x", 404), ("tasks/shop-1/diff", 409), ("board?most=501", 400)]:
        assert (await http.get(f"/api/{path}")).status_code == status, path
    assert [one.id for one in await shop.tasks.list()] == [task]


async def test_a_wait_ends_with_its_time_or_its_token_and_counts_against_the_bound(
    shop, monkeypatch
):
    monkeypatch.setattr(waits, "MAX_WAITS", 1)
    await idle_shop(shop)
    job, body = await token(shop, "tasks"), {"ids": [await shop.add()]}
    timed_out = await job.post("/api/tasks/wait", json=body | {"timeout": 0.05})
    assert timed_out.json()[0]["state"] == "ready"
    both = [asyncio.create_task(job.post("/api/tasks/wait", json=body)) for _ in "12"]
    await until(lambda: any(one.done() for one in both))
    await shop.rig.members.remove_token("tasks")
    assert sorted([(await one).status_code for one in both]) == [401, 503]


async def test_a_transcript_keeps_only_its_latest_events(shop, monkeypatch):
    http, task = await idle_shop(shop), await shop.add()
    await block(shop, task, "w1", "stuck")
    await tell(shop.rig, "w1", *({"event": "said", "text": one * 4, "task": task} for one in "abc"))

    async def read(query=""):
        (turns,) = (await http.get(f"/api/tasks/{task}/transcript{query}")).json()
        return turns["left_out"], [one["text"] for one in turns["events"]]

    assert await read("?most=2") == (1, ["bbbb", "cccc"])
    monkeypatch.setattr(task_readings, "MAX_TRANSCRIPT_CHARS", 3)
    assert await read() == (2, ["cccc"])


async def test_the_view_token_sees_no_text_of_a_task_and_a_read_token_does(shop):
    await shop.enrol("w1")
    await shop.add_project()
    task, _ = await shop.add(SECRET, title=SECRET), await shop.add(title=SECRET)
    await block(shop, task, "w1", SECRET)
    await tell(shop.rig, "w1", {"event": "said", "text": SECRET, "task": task})
    shop.repo.path.rename(shop.repo.path.with_name("gone"))
    await shop.rig.serve()
    await shop.alerts("task_blocked")
    assert (await shop.alerts("project_trouble"))[0].mend
    wall, reader = await token(shop, "view"), await token(shop, "read")
    routes = (await wall.get("/openapi.json")).json()["paths"]
    paths = [one for one in routes if "get" in routes[one] and one != "/api/stream"]

    async def seen_by(http):
        found = {one: await http.get(one.format(agent="w1", task=task)) for one in paths}
        return {path for path, response in found.items() if SECRET in response.text}

    assert await seen_by(wall) == set()
    assert await seen_by(reader) >= {
        *("/api/agents", "/api/board", "/api/tasks"),
        *("/api/tasks/{task}", "/api/tasks/{task}/transcript"),
    }
    assert (await wall.get(f"/api/tasks/{task}/diff")).status_code == 403
    assert (await wall.get(f"/api/tasks/{task}")).json()["state"] == "blocked"
    alerts = (await wall.get("/api/agents/w1")).json()["alerts"]
    assert {one["mend"] for one in alerts if one["code"] == "project_trouble"} == {""}
    for http, count in ((wall, 0), (reader, 2)):
        columns = (await http.get(f"/api/board?find={SECRET}")).json()
        assert sum(one["count"] for one in columns) == count


async def test_a_tasks_token_adds_and_follows_tasks_and_can_do_nothing_else(shop):
    await idle_shop(shop)
    job = await token(shop, "tasks")
    added = await job.post("/api/tasks", json={"project": "shop", "title": "A cart"})
    routes, allowed = (await job.get("/openapi.json")).json()["paths"], set()
    for path, method in [(one, verb) for one in routes for verb in routes[one]]:
        url = path.format(agent="w1", number=1, rollout="none", task=added.json()["id"])
        async with job.stream(method, url) as response:
            allowed |= {path} if response.status_code != 403 else set()
    assert {one.removeprefix("/api/").removeprefix("tasks/") for one in allowed} == {
        *("/healthz", "session", "projects", "board", "tasks", "import", "wait"),
        *("{task}", "{task}/diff", "{task}/retry", "{task}/cancel"),
    }


async def test_a_token_for_some_agents_reaches_only_projects_that_have_no_others(shop):
    await shop.enrol("w1", "vault")
    await shop.add_project(workers="w1")
    for name, members in {"bank": {"reviewers": "vault"}, "mint": {"leads": "vault"}}.items():
        await shop.rig.members.add_project(
            name, shop.repo.path, branch=name, workers="w1", **members
        )
    await shop.rig.members.add_project("void", shop.repo.path, branch="void", workers=[])
    own, other = await shop.add(), (await shop.tasks.add("bank", SECRET, id="safe")).id
    await shop.rig.serve()
    job, reader = await token(shop, "tasks", "w1"), await token(shop, "read", "w1")

    for path in ("/api/tasks", "/api/board", "/api/projects", "/metrics"):
        text = (await reader.get(path)).text
        assert [one for one in ("shop", "bank", "mint", "void") if one in text] == ["shop"], path
    of_a_task = [f"tasks/{other}{part}" for part in ("", "/diff", "/transcript")]
    for path in (*of_a_task, "tasks/none", "tasks?project=bank", "board?project=bnak"):
        assert (await reader.get(f"/api/{path}")).status_code == 403, path
    new = {"project": "shop", "title": "a"}
    for path, body, status in [
        ("", new | {"project": "bank"}, 403),
        ("", new | {"after": [other]}, 403),
        ("", new | {"id": other}, 409),
        ("/import", {"project": "bank", "text": "- a"}, 403),
        ("/import", {"project": "shop", "text": f"title,after\na,{other}"}, 403),
        ("/wait", {"ids": [other], "timeout": 0}, 403),
        ("/wait", {"timeout": 0}, 403),
        (f"/{other}/cancel", {}, 403),
        (f"/{other}/retry", {}, 403),
        ("", new | {"after": [own]}, 200),
        ("/import", {"project": "shop", "text": "id,title,after\nx,b,\ny,c,x"}, 200),
    ]:
        response = await job.post(f"/api/tasks{path}", json=body)
        assert (response.status_code, SECRET in response.text) == (status, False), (path, body)


async def test_a_token_for_some_agents_does_not_read_the_turns_of_a_former_worker(shop):
    await shop.enrol("w1", "vault")
    await shop.add_project(workers="w1,vault")
    await block(shop, task := await shop.add(), "vault", "stuck")
    await tell(shop.rig, "vault", {"event": "said", "text": SECRET, "task": task})
    config = shop.rig.dir.config
    config.write_text(config.read_text().replace('"w1", "vault"', '"w1"'))
    await shop.rig.members.apply()
    operator, reader = await shop.rig.serve(), await token(shop, "read", "w1")
    assert SECRET in (await operator.get(f"/api/tasks/{task}/transcript")).text
    assert (await reader.get(f"/api/tasks/{task}/transcript")).json() == []


async def test_the_metrics_the_board_and_the_stream_follow_the_tasks(shop):
    await shop.enrol("w1")
    http = await shop.rig.serve()
    assert "hive_swarm_project" not in (await http.get("/metrics")).text
    await shop.add_project()
    async with streaming(http) as events:
        before = (await until(lambda: last(events, "agents") and last(events, "pulse")))["tasks"]
        await add_many(shop, 5)
        await until(lambda: last(events, "pulse")["tasks"] != before)
    await block(shop, "shop-4", "w1", "stuck", usd=1.5)
    await say(shop, "w1", "shop-1", task_log.Claimed(claim=CLAIM, usd=0.25))

    families = text_string_to_metric_families((await http.get("/metrics")).text)
    samples = {
        (one.name.removeprefix("hive_swarm_project_"), *one.labels.values()): one.value
        for family in families
        for one in family.samples
        if "project" in one.name and one.value
    }
    assert samples == {
        ("tasks", "shop", "ready"): 3,
        ("tasks", "shop", "working"): 1,
        ("tasks", "shop", "blocked"): 1,
        ("tasks_needing_a_person", "shop"): 1,
        ("cost_usd", "shop"): 1.75,
    }
    columns = (await http.get("/api/board?most=2")).json()
    assert [(one["count"], [task["id"] for task in one["tasks"]]) for one in columns[:3]] == [
        (1, ["shop-4"]),
        (3, ["shop-2", "shop-3"]),
        (1, ["shop-1"]),
    ]
