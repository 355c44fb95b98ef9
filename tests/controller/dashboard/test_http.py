"""The HTTP API: who may ask, what it answers, and what a client cannot do to it."""

import asyncio
import json
import re
import shutil
import socket
import stat
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

import httpx2
import jsonschema
import pytest
from prometheus_client.parser import text_string_to_metric_families

from swarm_controller.dashboard import server, stream
from tests.support.programs import until

OPEN_TO_ALL = {"/healthz"}


async def routes(http):
    """Each method and path of the OpenAPI document, with its parameters filled in."""
    document = (await http.get("/openapi.json")).json()
    return [
        (method.upper(), path.replace("{agent}", "iris").replace("{number}", "1"))
        for path, methods in document["paths"].items()
        for method in methods
    ]


@asynccontextmanager
async def streaming(http):
    """Gives a list, to which each event is added as it comes."""
    events = []

    async def read():
        async with http.stream("GET", "/api/stream") as response:
            async for line in response.aiter_lines():
                if line.startswith("event: "):
                    name = line.removeprefix("event: ")
                elif line:
                    events.append((name, json.loads(line.removeprefix("data: "))))

    reading = asyncio.create_task(read())
    try:
        yield events
    finally:
        reading.cancel()
        with suppress(asyncio.CancelledError):
            await reading


def rows(events):
    shown = {}
    for change in (data for name, data in events if name == "agents"):
        shown |= {row["agent"]: row for row in change["agents"]}
        shown = {name: row for name, row in shown.items() if name not in change["removed"]}
    return shown


def last(events, kind):
    return next((data for name, data in reversed(events) if name == kind), {})


async def test_every_route_needs_a_token_and_the_read_only_one_changes_nothing(swarm):
    await swarm.add("iris", external=True)
    http, nobody, stranger = await swarm.serve(), await swarm.http(), await swarm.http("x" * 48)
    viewer = await swarm.http(swarm.site.tokens["viewer"])
    known = [*await routes(http), ("GET", "/openapi.json"), ("GET", "/no-such-route")]
    assert len(known) > 20
    for method, path in (route for route in known if route[1] not in OPEN_TO_ALL):
        for client in (nobody, stranger):
            assert (await client.request(method, path)).status_code == 401, path
        if method == "POST":
            assert (await viewer.post(path, json={"agents": "iris"})).status_code == 403, path
    assert not (await swarm.status("iris")).requested_pause
    assert (await viewer.get("/api/agents")).json()[0]["agent"] == "iris"
    for path in ("/healthz", "/", "/static/main.js"):
        assert (await nobody.get(path)).status_code == 200
    for path in ("/static/..%2fgate.py", "/static/%2e%2e/%2e%2e/api/agents"):
        assert (await nobody.get(path)).status_code == 404


async def test_the_link_from_info_sets_a_cookie_and_the_tokens_stay_private(swarm):
    assert (await swarm.run("info", "--json")).json["dashboard"] is None
    serve = swarm.background("serve", "--http-port", "0")
    await until(lambda: serve.out)
    info = (await swarm.run("info", "--json")).json
    landing = {"viewer": "/?as=view", "operator": "/"}
    async with httpx2.AsyncClient(trust_env=False) as browser:
        for key, role in (("dashboard_read_only", "viewer"), ("dashboard", "operator")):
            base, _, token = info[key].partition("?token=")
            login = await browser.get(info[key])
            assert (login.status_code, login.headers["location"]) == (303, landing[role])
            assert "HttpOnly" in login.headers["set-cookie"]
            assert "SameSite=strict" in login.headers["set-cookie"]
            assert (await browser.get(f"{base}api/session")).json()["role"] == role
            assert token not in serve.out + serve.err
            assert stat.S_IMODE((swarm.dir.dashboard / f"{role}.token").stat().st_mode) == 0o600
        wrong = await browser.get(f"{base}?token=é")
        assert (wrong.status_code, "set-cookie" in wrong.headers) == (401, False)
    assert "already running" in (await swarm.run("serve", "--http-port", "0")).refusal()
    await serve.kill()
    assert (await swarm.run("info", "--json")).json["dashboard"] is None


async def test_a_foreign_origin_or_host_is_refused_even_with_the_token(swarm):
    swarm.dir.config.write_text('[dashboard]\nurl = "HTTPS://Swarm.Example.org:443/"\n')
    http = await swarm.serve()
    own = f"127.0.0.1:{http.base_url.port}"

    async def status(**headers):
        return (await http.get("/api/agents", headers=headers)).status_code

    for host in (
        "evil.example",
        f"{own}.evil.example",
        f"evil.example@{own}",
        "192.0.2.1",
        "[",
        "",
    ):
        assert await status(Host=host) == 403, host
    for origin in ("http://evil.example", "null", "http://127.0.0.1:1", f"https://{own}"):
        assert await status(Origin=origin) == 403, origin
    assert (await http.get("/", headers={"Host": "evil.example"})).status_code == 403
    assert await status(Origin=f"http://{own}") == 200
    assert await status(Host="localhost:9000", Origin="http://localhost:9000") == 200
    assert await status(Host="swarm.example.org", Origin="https://swarm.example.org") == 200


async def test_each_route_does_what_its_command_does_and_fits_the_openapi_document(swarm):
    await swarm.worker("iris", tags=["builders"])
    await swarm.add("atlas", external=True)
    await swarm.controller.add_schedule("iris", "tidy up", cron="0 0 29 2 *")
    await swarm.controller.send("iris", "POISON")
    await until(swarm.controller.dead_letters)
    asked = {"id": "atlas:1", "kind": "question", "text": "why?", "asked_at": datetime.now(UTC)}
    progress = {
        "questions": [asked | {"deadline": "2100-01-01T00:00:00Z"}],
        "spend": {str(datetime.now(UTC).date()): {"opus": 1.5}},
    }
    await swarm.forge("agent-progress.atlas", progress)
    http = await swarm.serve()
    document = (await http.get("/openapi.json")).json()

    async def call(route, body=None, **parameters):
        method = "get" if body is None else "post"
        response = await http.request(method, route.format(**parameters), json=body)
        promised = document["paths"][route][method]["responses"]["200"]["content"]
        assert response.status_code == 200, response.text
        jsonschema.validate(response.json(), promised["application/json"]["schema"] | document)
        return response.json()

    def steady(statuses):
        return [status | {"uptime_seconds": None} for status in statuses]

    await swarm.drained("iris")
    assert steady(await call("/api/agents")) == steady((await swarm.run("status", "--json")).json)
    assert (await call("/api/spend"))[0]["usd"] == 1.5
    assert (await call("/api/schedules"))[0]["text"] == "tidy up"
    assert (await call("/api/questions"))[0]["text"] == "why?"
    await call("/api/answer", {"id": "atlas:1", "text": "because"})
    assert (await swarm.controller.limits("atlas")).answers == {"atlas:1": "because"}

    await call("/api/set-model", {"agents": "@builders", "model": " Opus"})
    await call("/api/set-effort", {"agents": ["iris"], "effort": "High"})
    await swarm.shows("iris", model="opus", effort="high")
    await call("/api/unset", {"agents": "iris", "fields": ["model"]})
    await swarm.shows("iris", model="sonnet")
    await call("/api/rollback", {"agent": "iris"})
    await call("/api/set-budget", {"agents": "iris", "usd": 2})
    await call("/api/pause", {"agents": "iris", "reason": "lunch"})
    await swarm.shows("iris", model="opus", budget_usd=2, reason="lunch")
    assert (await call("/api/agents/{agent}", agent="iris"))["turn_state"] == "paused"
    assert len(await call("/api/agents/{agent}/history", agent="iris")) == 4
    await call("/api/resume", {"agents": "iris"})
    sent = [await call("/api/send", {"agents": "iris", "text": "HOLD", "id": "a"}) for _ in "12"]
    assert [one["duplicate"] for (one,) in sent] == [False, True]
    await swarm.shows("iris", turn_state="thinking")
    assert (await call("/api/interrupt", {"agents": "iris"}))[0]["needed"]
    assert (await call("/api/agents/{agent}/transcript", agent="iris"))["events"]

    (dead,) = await call("/api/dead-letters")
    await call("/api/dead-letters/{number}/replay", {}, number=dead["id"])
    (again,) = await until(lambda: call("/api/dead-letters"))
    await call("/api/dead-letters/{number}/drop", {}, number=again["id"])
    assert (again["id"] > dead["id"], await call("/api/dead-letters")) == (True, [])


async def test_bad_input_gets_one_line_and_changes_nothing(swarm):
    await swarm.add("iris", "atlas", external=True)
    http = await swarm.serve()
    for path, body, status, says in [
        ("set-model", '{"agents":"iris,irs","model":"opus"}', 404, "did you mean iris"),
        ("set-model", '{"agents":"iris","model":"--x"}', 400, "is not a model"),
        ("set-model", '{"agents":"iris","modle":"opus"}', 400, "body.model"),
        ("set-model", '{"agents":', 400, "JSON"),
        ("set-effort", '{"agents":[],"effort":"low"}', 400, "no agent was named"),
        ("set-budget", '{"agents":"iris"}', 400, "body.usd"),
        ("set-budget", '{"agents":"iris","usd":NaN}', 400, "a budget is"),
        ("set-budget", '{"agents":"iris","usd":true}', 400, "body.usd"),
        ("send", '{"agents":"iris","text":"\\ud800"}', 400, "not text"),
        ("send", '{"agents":"iris","text":"hi","mode":"shout"}', 400, "is not a mode"),
        ("answer", '{"id":"iris:1","text":"yes"}', 409, "no question"),
        ("dead-letters/99999999999999999999/replay", "{}", 409, "no dead letter"),
    ]:
        headers = {"Content-Type": "application/json"}
        response = await http.post(f"/api/{path}", content=body, headers=headers)
        assert (response.status_code, says in response.json()["error"]) == (status, True), body
    for query in ("after=-1", "before=1&after=1", f"after={2**64}"):
        assert (await http.get(f"/api/agents/iris/transcript?{query}")).status_code == 400
    status = await swarm.status("iris")
    assert (status.pending, status.requested.model, status.requested_budget_usd) == (0, None, 25)

    await swarm.controller.set_limits("iris", max_pending=1)
    await swarm.controller.send("iris", "first")
    partly = await http.post("/api/send", json={"agents": "iris,atlas", "text": "hi"})
    assert partly.status_code == 207
    assert [one.get("code") for one in partly.json()] == ["inbox_full", None]


async def test_a_body_is_bounded_whether_or_not_it_says_its_length(swarm):
    await swarm.add("iris", external=True)
    http = await swarm.serve()
    body = b'{"agents":"iris"' + b" " * 2 * 2**20 + b"}"

    async def in_chunks():
        yield body

    for content in (body, in_chunks()):
        headers = {"Content-Type": "application/json"}
        assert (await http.post("/api/pause", content=content, headers=headers)).status_code == 413
    assert not (await swarm.status("iris")).requested_pause


async def test_a_body_of_very_many_parts_is_refused_with_little_memory(swarm):
    await swarm.add("iris")
    serve = swarm.background("serve", "--http-port", "0", "--json")
    address, _, token = json.loads(await until(lambda: serve.out))["dashboard"].partition("?token=")
    http = await swarm.http(token, address)

    def peak_mib():
        status = Path(f"/proc/{serve.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024

    await http.post("/api/pause", json={})
    before = peak_mib()
    for route, body in [
        ("pause", {"agents": [1] * 900_000}),
        ("pause", {"agents": [1] * 20_000}),
        ("pause", {"agents": ["@all"] * 200_000}),
        ("pause", {"agents": "@all," * 300_000}),
        ("pause", {"agents": "iris"} | dict.fromkeys(map(str, range(100_000)), 1)),
        ("unset", {"agents": "iris", "fields": [1] * 900_000}),
        ("unset", {"agents": "iris", "fields": ["model"] * 10_000}),
    ]:
        response = await http.post(f"/api/{route}", json=body)
        assert response.status_code == 400
        assert peak_mib() - before < 60, response.text
        assert len(response.content) < 300
    assert not (await swarm.status("iris")).requested_pause


async def test_the_stream_follows_members_settings_mail_and_the_broker(swarm):
    await swarm.add("iris", "atlas", external=True)
    http = await swarm.serve()
    async with streaming(http) as events:
        await until(lambda: rows(events).keys() == {"iris", "atlas"})
        # The first write makes the bucket, which a listener on its subjects would prevent.
        await swarm.controller.set_model("iris", "opus")
        await until(lambda: rows(events)["iris"]["not_in_effect"] == ["model"])
        await (await swarm.client("atlas")).send("iris", "hi")
        await until(lambda: rows(events)["iris"]["pending"] == 1)
        pairs = await until(lambda: last(events, "activity")["mail_last_hour"])
        assert pairs == [{"sender": "atlas", "to": "iris", "count": 1}]
        await swarm.add("juno", external=True, tags=["new"])
        await swarm.members.remove_agent("iris", drop_mail=True)
        await until(lambda: rows(events).keys() == {"atlas", "juno"})

        await swarm.broker.kill()
        await until(lambda: last(events, "pulse")["problem"])
        assert (await http.get("/healthz")).status_code == 503
        assert (await http.get("/api/agents")).status_code == 503
        assert "hive_swarm_broker_up 0.0" in (await http.get("/metrics")).text
        await swarm.start_broker()
        await until(lambda: last(events, "pulse")["problem"] is None)
        await swarm.forge("agent-state.juno", {"agent": "atlas", "turn_state": "dreaming"})
        await until(lambda: rows(events)["juno"]["turn_state"] == "dreaming")
        assert rows(events)["atlas"]["turn_state"] == "offline"


async def test_a_client_that_reads_nothing_is_cut_and_holds_up_nobody(swarm, monkeypatch):
    monkeypatch.setattr(server, "PATIENCE_SECONDS", 2)
    monkeypatch.setattr(stream, "MAX_STREAMS", 1)
    await swarm.add("iris", external=True)
    http = await swarm.serve()
    token = swarm.site.tokens["viewer"]
    viewer = await swarm.http(token)
    swarm.site.listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096)

    async def stream_status():
        async with viewer.stream("GET", "/api/stream") as response:
            return response.status_code

    with socket.socket() as stalled:
        stalled.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        stalled.connect(("127.0.0.1", http.base_url.port))
        head = f"GET /api/stream HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {token}"
        stalled.sendall(f"{head}\r\n\r\n".encode())
        await asyncio.to_thread(stalled.recv, 1)
        await asyncio.sleep(2.2)  # A stream that is being read may outlast the patience.
        assert await stream_status() == 503
        async with streaming(http) as events:
            step = 0

            async def its_place_is_free():
                nonlocal step
                notice = f"{(step := step + 1)} " + "x" * 15_000
                header = {"agent": "iris", "turn_state": "idle", "notice": notice}
                await swarm.forge("agent-state.iris", header)
                await until(lambda: rows(events).get("iris", {}).get("notice") == notice)
                return await stream_status() == 200

            await until(its_place_is_free)


@pytest.mark.parametrize("bound", [{"MAX_CONNECTIONS": 4}, {"PATIENCE_SECONDS": 0.5}])
async def test_connections_that_never_finish_a_request_are_cut(swarm, monkeypatch, bound):
    for name, value in ({"PATIENCE_SECONDS": 600} | bound).items():
        monkeypatch.setattr(server, name, value)
    http = await swarm.serve()
    idlers = [await asyncio.open_connection("127.0.0.1", http.base_url.port) for _ in range(8)]
    for _, writer in idlers:
        writer.write(b"GET /healthz HTTP/1.1\r\nX-")
    assert (await http.get("/healthz")).status_code == 200
    await until(lambda: idlers[0][0].at_eof() or idlers[0][0].exception())
    for _, writer in idlers:
        writer.close()


async def test_metrics_are_in_prometheus_format_whatever_an_agent_says(swarm):
    await swarm.add("iris", "atlas", external=True)
    await swarm.controller.set_budget("iris", 5)
    await swarm.controller.set_model("iris", "opus")
    await swarm.controller.send("iris", "hi")
    hive = 'x"} 1\nforged 1'
    header = {"agent": "iris", "turn_state": "thinking", "hive": hive, "subagents": 10**400}
    await swarm.forge("agent-state.iris", header)
    response = await (await swarm.serve()).get("/metrics")
    samples = [s for f in text_string_to_metric_families(response.text) for s in f.samples]

    def value(name, **labels):
        name = f"hive_swarm_{name}"
        return [s.value for s in samples if s.name == name and labels.items() <= s.labels.items()]

    assert value("broker_up") == value("agent_info", hive=hive) == [1]
    assert value("agent_state", state="thinking") == value("agent_mail_pending") == [0, 1]
    assert value("agent_state", state="offline") == [1, 0]
    assert (value("agent_budget_usd"), value("agent_settings_pending")) == ([25, 5], [0, 1])
    assert all(sample.name.startswith("hive_swarm_") for sample in samples)


async def test_the_stream_outlives_nonsense_a_namesake_and_a_new_store(swarm):
    await swarm.add("iris", external=True)
    http = await swarm.serve()
    said = {"events": [{"at": datetime.now(UTC), "event": "said"}]}
    await swarm.forge("agent-events.iris", *[said] * 5)
    await swarm.forge("agent-state.iris", {"agent": "iris", "turn_state": "offline", "hive": "old"})
    async with streaming(http) as events:
        await until(lambda: rows(events).get("iris", {}).get("hive") == "old")
        raw = await swarm.raw_controller()
        await raw.request("$JS.API.STREAM.PURGE.AGENT_STATE")  # As removing the agent does.
        await until(lambda: "hive" not in rows(events)["iris"])

        await swarm.forge("$KV.swarm-directory.agents", {"agents": 3})
        await until(lambda: last(events, "pulse")["problem"])
        epoch = (await raw.jsm().stream_info("AGENT_EVENTS")).created
        await swarm.broker.kill()
        shutil.rmtree(swarm.dir.broker / "data")
        await swarm.start_broker()
        await swarm.members.apply()
        await until(lambda: last(events, "pulse")["problem"] is None)
        logged = rows(events)["iris"]["logged"]
        await swarm.forge("agent-events.iris", said)
        await until(lambda: rows(events)["iris"]["logged"] > logged)
        assert (await until(lambda: swarm.controller.transcript("iris"))).epoch > epoch
