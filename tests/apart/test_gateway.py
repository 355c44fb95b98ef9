"""Every call of the model gets its key, and its price, from the gateway."""

import json
import socket
import ssl
import subprocess
import threading
from contextlib import suppress

import pytest

from swarm_offline import Request, Response
from swarm_offline.messages_api import Messages
from tests.apart.decoys import REAL_KEY, Page, Site, execs, key_in, shell
from tests.support.claude_rig import alerted, put
from tests.support.programs import until
from tests.support.scripts import Gate, Steps, bash, costing, run

SONNET = "claude-sonnet-5-6"


def calling(stream=False, model=SONNET, path="/v1/messages"):
    body = {"model": model, "stream": stream, "messages": [{"role": "user", "content": "SCRIPT"}]}
    key = '-H "x-api-key: $ANTHROPIC_API_KEY"'
    return f"curl -sS --path-as-is {key} -d '{json.dumps(body)}' \"$ANTHROPIC_BASE_URL\"{path}"


def streamed(response):
    return Messages().stream(Request({"model": SONNET}), response)


def from_scripts(swarm):
    return [one for one in swarm.model.requests if one.prompt == "SCRIPT"]


@pytest.mark.parametrize("stream", [False, True])
async def test_a_loop_in_the_shell_is_counted_and_stopped_at_the_budget(swarm, stream):
    await swarm.claude("iris")
    await swarm.controller.set_budget("iris", 1)
    loop = f"for n in $(seq 9); do {calling(stream)}; done > out"
    steps = Steps(costing(0.1, bash(loop)))
    swarm.model.script = lambda r: costing(0.25) if r.prompt == "SCRIPT" else steps(r)
    await swarm.controller.send("iris", "go")
    await swarm.shows("iris", turn_state="parked", spend_today_usd=1.1)
    assert [one.headers["x-api-key"] for one in from_scripts(swarm)] == [REAL_KEY] * 4
    assert (swarm.dir.workdir("iris") / "out").read_text().count("budget of $1.00 is spent") == 5
    assert (await swarm.status("iris")).pending == 1


async def test_many_calls_at_once_pass_the_budget_by_those_in_flight_and_no_more(swarm):
    many = f"for n in $(seq 40); do {calling()} -f & done; wait; exit 1"
    await swarm.add("iris", command=["sh", "-c", many])
    await swarm.controller.set_budget("iris", 0.5)
    await swarm.start("iris")
    gate = swarm.model.script = Gate(costing(1))
    await swarm.controller.send("iris", "go")
    await until(lambda: len(swarm.model.requests) == 16)
    gate.open()
    assert (await swarm.at_least(1, "turn_ended"))[0].code == "halted"
    await swarm.shows("iris", turn_state="parked", spend_today_usd=16)
    assert len(swarm.model.requests) == 16


async def test_only_the_models_routes_are_forwarded_and_only_in_a_turn(swarm):
    await swarm.claude("iris")
    paths = ("/v1/files", "/v1/messages/batches", "/v1/models/../files", "/../v1/messages")
    *refused, stranger, _ = await shell(
        swarm,
        *(calling(path=path) for path in paths),
        calling().replace('"$ANTHROPIC_BASE_URL"', '"${ANTHROPIC_BASE_URL%/*}"'),
        f"(until [ -e go ]; do sleep .1; done; {calling()} > part; mv part late) >/dev/null 2>&1 &",
    )
    assert all("forwards only the model's calls" in one for one in refused)
    assert "has no model for this program" in stranger
    (swarm.dir.workdir("iris") / "go").touch()
    await until((late := swarm.dir.workdir("iris") / "late").exists)
    assert ("is not in a turn" in late.read_text(), from_scripts(swarm)) == (True, [])


async def test_a_programs_own_key_does_not_reach_the_provider(swarm):
    await swarm.add("iris", command=["sh", "-c", calling().replace("$ANTHROPIC_API_KEY", "mine")])
    await swarm.start("iris")
    await swarm.ask("iris", "go")
    assert "x-api-key" not in swarm.model.requests[0].headers


class BreaksOff(Page):
    """Begins a response of 1,000 tokens in and 3,000 characters out, and never ends it."""

    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        whole = streamed(Response("x" * 2989, input_tokens=1000, output_tokens=1))
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        self.wfile.write(whole.partition(b"event: content_block_stop")[0])
        self.server.left = self.rfile.read(1) == b""


async def test_a_call_that_is_cut_off_is_counted_and_ended_upstream(swarm):
    with Site(BreaksOff) as provider:
        provider.left = False
        call = f"{calling(stream=True)} -N -m 3; true"
        url = f"http://127.0.0.1:{provider.port}"
        await swarm.add("iris", command=["sh", "-c", call], env={"ANTHROPIC_BASE_URL": url})
        await swarm.start("iris")
        assert "xxx" in await swarm.ask("iris", "go")
        assert await swarm.spent("iris") == (1000 * 2 + 1000 * 10) / 1e6
        await until(lambda: provider.left)


async def test_a_call_that_is_cut_off_before_its_first_byte_is_counted_by_its_size(swarm):
    await swarm.claude("iris")
    gate = swarm.model.script = Gate()
    await swarm.controller.send("iris", "go")
    await gate.reached()
    await swarm.controller.pause("iris")
    await swarm.shows("iris", turn_state="paused")
    size = int(swarm.model.requests[0].headers["content-length"])
    assert await swarm.spent("iris") == size // 3 * 2 / 1e6


async def test_a_model_with_no_price_is_an_alert_until_it_is_given_one(swarm):
    agent = await swarm.claude("iris", model="local-1")
    swarm.model.script = lambda _: Response("ok", input_tokens=0, output_tokens=1_000_000)
    await swarm.ask("iris", "go")
    await alerted(swarm, "budget_unbound", "local-1 was not counted")
    await agent.stop()
    with swarm.dir.config.open("a") as config:
        config.write("prices.local-1 = { input = 0, output = 3 }\n")
    await swarm.start("iris")
    await swarm.ask("iris", "go")
    await swarm.shows("iris", spend_today_usd=3, alerts=())


@pytest.mark.parametrize("variable", ["CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_AUTH_TOKEN"])
async def test_a_token_and_custom_headers_reach_the_provider_and_not_the_shell(swarm, variable):
    del swarm.environment["ANTHROPIC_API_KEY"]
    secrets = {variable: "DECOY-1", "ANTHROPIC_CUSTOM_HEADERS": "X-Team: DECOY-2"}
    await swarm.add("iris")
    await swarm.start("iris", **secrets, ANTHROPIC_ADMIN_KEY="DECOY-3")
    assert "DECOY" not in (await shell(swarm, "cat /proc/*/environ | tr '\\0' ' '"))[0]
    headers = swarm.model.requests[-1].headers
    assert (headers["authorization"], headers["x-team"]) == ("Bearer DECOY-1", "DECOY-2")
    assert ("oauth" in headers["anthropic-beta"]) == ("OAUTH" in variable)
    assert (await swarm.status("iris")).spend_today_usd > 0
    assert await swarm.controller.questions() == []


async def test_a_stored_login_is_never_used_in_the_sandbox_and_up_gives_the_mend(rig):
    del rig.environment["ANTHROPIC_API_KEY"]
    login = {"accessToken": "DECOY", "refreshToken": "DECOY", "expiresAt": 4 * 10**12}
    put(
        rig.root / "home/.claude",
        {".credentials.json": {"claudeAiOauth": login | {"scopes": ["user:inference"]}}},
    )
    up = await rig.up()
    assert "run `claude setup-token`" in up.err
    await rig.add("iris")
    await rig.controller.send("iris", "go")
    assert "claude setup-token" in (await rig.shows("iris", turn_state="parked")).alerts[0].mend
    assert rig.model.requests == []
    assert not list(rig.dir.root.rglob(".credentials.json"))

    await rig.add("free", sandbox=False)
    await rig.ask("free", "go")
    assert rig.model.requests[-1].headers["authorization"] == "Bearer DECOY"
    assert (await rig.status("free")).spend_today_usd > 0


class Provider(Page):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        self.wfile.write(streamed(self.server.replies.pop(0)))


class CorporateProxy(Page):
    """It alone knows where its names lead."""

    def do_CONNECT(self):
        with socket.create_connection(("127.0.0.1", self.server.leads_to)) as server:
            self.send_response(200)
            self.end_headers()
            threading.Thread(target=self.copy, args=(self.connection, server), daemon=True).start()
            self.copy(server, self.connection)

    def copy(self, source, target):
        with suppress(OSError):
            while chunk := source.recv(65536):
                target.sendall(chunk)


@pytest.mark.parametrize("harness", ["claude", "api"])
async def test_the_default_endpoint_is_reached_through_a_corporate_proxy_and_its_ca(swarm, harness):
    ca, key = swarm.root / "home/ca.crt", swarm.root / "ca.key"
    names = "subjectAltName=DNS:api.anthropic.com,DNS:wiki.corp"
    new = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=corp", "-addext", names]
    subprocess.run(["openssl", *new, "-keyout", key, "-out", ca], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(ca, key)
    fetch = "curl -sS https://wiki.corp/ && curl -sS http://wiki.corp/"
    with Site(Provider, tls) as provider, Site(CorporateProxy) as proxy:
        tool = bash(f"({fetch}) > got") if harness == "claude" else run(f"({fetch}) > got")
        provider.replies, proxy.leads_to = [costing(1, tool), costing(2)], provider.port
        del swarm.environment["ANTHROPIC_BASE_URL"]
        table = {"harness": "api", "api": {"exec": True}} if harness == "api" else {}
        await swarm.add("iris", allow_hosts=["wiki.corp"], **table)
        url = f"http://me:pass@127.0.0.1:{proxy.port}"
        cas = {"NODE_EXTRA_CA_CERTS": str(ca), "CURL_CA_BUNDLE": str(ca)}
        await swarm.start("iris", HTTPS_PROXY=url, http_proxy=url, **cas)
        await swarm.ask("iris", "go")
    assert (swarm.dir.workdir("iris") / "got").read_text() == "the page" * 2
    assert (await swarm.spent("iris"), key_in(provider.seen[0][1])) == (3, REAL_KEY)
    assert {one["proxy-authorization"] for _, one in proxy.seen} == {"Basic bWU6cGFzcw=="}
    targets = {line.split()[1] for line, _ in proxy.seen}
    assert targets == {"api.anthropic.com:443", "wiki.corp:443", "http://wiki.corp/"}


async def test_a_cloud_is_counted_by_the_harnesss_report_and_is_an_alert(swarm):
    with Site(Provider) as provider:
        provider.replies = [costing(1, bash("env")), costing(2)]
        cloud = {"CLAUDE_CODE_USE_FOUNDRY": "1", "ANTHROPIC_FOUNDRY_API_KEY": "cloud-key"}
        url = f"http://127.0.0.1:{provider.port}"
        await swarm.claude("iris", env=cloud | {"ANTHROPIC_FOUNDRY_BASE_URL": url})
        await swarm.ask("iris", "go")
    assert (await swarm.spent("iris"), provider.seen[-1][1]["x-api-key"]) == (3, "cloud-key")
    await alerted(swarm, "gateway_bypassed")


async def test_exec_has_no_way_to_the_model(swarm):
    await swarm.api("iris", exec=True)
    (said,) = await execs(swarm, 'env | grep -c ANTHROPIC; curl -s -d {} "$HTTP_PROXY/v1/messages"')
    assert (said.split()[2], "has no model for this program" in said) == ("0", True)


async def test_a_configured_price_beats_the_list_price_of_the_model_that_answers(swarm):
    with Site(Provider) as provider:
        provider.replies = [costing(1)]
        url, price = f"http://127.0.0.1:{provider.port}", {"corp": {"input": 0, "output": 50}}
        await swarm.claude("iris", model="corp", prices=price, env={"ANTHROPIC_BASE_URL": url})
        await swarm.ask("iris", "go")
    assert await swarm.spent("iris") == 5
