"""What each token reaches."""

import asyncio
import json

from swarm_controller.store.secrets_in_text import without_tokens
from tests.support.scripts import Steps, report, tool

SECRET = "plover"


async def token(swarm, name, scope, *agents):
    made = await swarm.run(
        "add-token", name, "--scope", scope, *["--agents", *agents] * len(agents)
    )
    assert made.code == 0, made.err
    return await swarm.http(made.out.strip())


async def first_agents_event(http):
    async with http.stream("GET", "/api/stream") as stream:
        async for line in stream.aiter_lines():
            if line.startswith('data: {"whole"'):
                return line
    return None


async def test_the_read_only_token_sees_no_text_anywhere_and_a_read_token_does(swarm):
    await swarm.api("iris")
    await swarm.claude("atlas")
    swarm.model.script = Steps(
        report(SECRET), tool("ask_operator", question=SECRET, options=[SECRET])
    )
    await swarm.ask("iris", SECRET)
    await swarm.controller.send("atlas", SECRET)
    await swarm.question("atlas")
    await swarm.controller.add_schedule("iris", SECRET, cron="0 0 29 2 *")
    await swarm.add("idle", harness="api")
    await swarm.start("idle")
    await swarm.controller.pause("idle", SECRET)
    await swarm.shows("idle", turn_state="paused")
    operator = await swarm.serve()
    routes = (await operator.get("/openapi.json")).json()["paths"]
    paths = [one.replace("{agent}", "iris") for one in routes if "get" in routes[one]]

    async def seen_by(http):
        found = {one: (await http.get(one)).text for one in paths if one != "/api/stream"}
        found["/api/stream"] = await first_agents_event(http)
        return {path.rpartition("/")[2] for path, text in found.items() if SECRET in text}

    viewer, reader = await swarm.http(swarm.site.tokens["viewer"]), await token(swarm, "r", "read")
    assert await seen_by(viewer) == await seen_by(await token(swarm, "wall", "view")) == set()
    assert await seen_by(reader) == {
        *("agents", "iris", "transcript", "answers", "mail", "schedules", "questions", "stream"),
        "audit",
    }
    assert (await viewer.get("/api/agents/iris")).json()["turn_state"] == "done"
    assert (await reader.post("/api/pause", json={"agents": "iris"})).status_code == 403


async def test_a_ci_job_sends_to_its_agents_gets_its_own_answer_and_can_do_nothing_else(swarm):
    await swarm.worker("bot", tags=["ci"])
    await swarm.add("vault", external=True)
    operator, job = await swarm.serve(), await token(swarm, "ci", "send", "@ci")
    await swarm.ask("bot", "the operator's secret", key="build-1")
    await swarm.hold("bot")
    await swarm.controller.send("bot", "the operator's other secret")
    body = {"agents": "@all", "text": "review it", "id": "build-1"}
    assert "has not answered" in (await job.post("/api/send", json=body | {"timeout": 0.1})).text
    waiting = asyncio.create_task(job.post("/api/send", json=body | {"wait": True}))
    swarm.release("bot")
    (sent,) = (await waiting).json()
    assert (sent["agent"], sent["duplicate"]) == ("bot", True)
    assert ("review it" in sent["answer"], "secret" in sent["answer"]) == (True, False)

    for more in (
        {"agents": "vault"},
        {"agents": "bot,vault"},
        {"agents": "vaul"},
        {"mode": "steer"},
    ):
        refused = await job.post("/api/send", json=body | more)
        assert (refused.status_code, "did you mean" in refused.text) == (403, False)
    assert (await swarm.status("vault")).pending == 0
    routes = (await operator.get("/openapi.json")).json()["paths"]
    for path in routes.keys() - {"/api/send", "/api/session", "/healthz"}:
        for method in routes[path]:
            url = path.replace("{agent}", "bot").replace("{number}", "1")
            assert (await job.request(method, url)).status_code == 403, path

    secret = job.headers["authorization"].split()[1]
    assert not any(secret.encode() in one.read_bytes() for one in swarm.dir.dashboard.iterdir())
    assert without_tokens(f"it is {secret}.") == "it is [hidden]."
    assert "ci    send   @ci" in (await swarm.run("tokens")).out
    assert (await swarm.run("remove-token", "ci")).code == 0
    assert (await job.post("/api/send", json=body)).status_code == 401


async def test_a_token_for_some_agents_reads_only_those_and_its_stream_ends_with_it(swarm):
    await swarm.add("iris", "vault", external=True)
    await swarm.controller.send("vault", SECRET)
    operator, reader = await swarm.serve(), await token(swarm, "r", "read", "iris")
    routes = (await operator.get("/openapi.json")).json()["paths"]
    for path in (one for one in routes if "get" in routes[one] and one != "/api/stream"):
        assert "vault" not in (await reader.get(path.replace("{agent}", "iris"))).text, path
        if "{agent}" in path:
            assert (await reader.get(path.replace("{agent}", "vault"))).status_code == 403
    assert (await reader.get("/api/mail?agents=vault")).status_code == 403
    lines = []
    async with reader.stream("GET", "/api/stream") as stream:
        async for line in stream.aiter_lines():
            lines.append(line)
            if line.startswith('data: {"whole":true'):
                await swarm.members.remove_token("r")
    assert ("iris" in json.dumps(lines), "vault" in json.dumps(lines)) == (True, False)


async def test_a_mistake_in_add_token_is_named(swarm):
    await swarm.add("iris", external=True)
    await swarm.members.add_token("ci", "send")
    for words, says, code in (
        (["ci", "--scope", "send"], "there is a token named ci", 1),
        (["x", "--scope", "operator"], "is no scope", 2),
        (["x", "--scope", "send", "--agents", "irsi"], "did you mean iris", 1),
    ):
        assert says in (await swarm.run("add-token", *words)).refusal(code)
