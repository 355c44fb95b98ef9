"""A program's calls through a session's socket, to a provider that says what the test tells it."""

import asyncio
import gzip
import os
import socket
import time
from contextlib import suppress
from email.utils import formatdate
from types import SimpleNamespace
from unittest.mock import patch

import httpx2
import pytest

from hive_agent.gateway import forwarding
from hive_agent.gateway.calls import CallReport
from hive_agent.gateway.gateway import Gateway, Session
from hive_agent.gateway.listening import serve
from swarm_host.config.credentials import stand_in
from swarm_host.config.providers import ANTHROPIC, GOOGLE, OPENAI, PROVIDERS
from swarm_host.config.run_keys import Price
from tests.agent.gateway.replies import as_json, events
from tests.host.providers import config_for
from tests.support.programs import until

GEMINI = "/v1beta/models/gemini-3.5-flash"
ROUTES = {
    ANTHROPIC: "/v1/messages",
    OPENAI: "/responses",
    GOOGLE: f"{GEMINI}:streamGenerateContent?alt=sse",
}
KEY_HEADERS = {ANTHROPIC: "x-api-key", OPENAI: "authorization", GOOGLE: "x-goog-api-key"}
MILLION_OUT = {"input_tokens": 0, "output_tokens": 10**6}
CREATED = {"type": "response.created", "response": {"model": "gpt-5"}}
COMPLETED = {"type": "response.completed", "response": {"model": "gpt-5", "usage": MILLION_OUT}}
each_provider = pytest.mark.parametrize("provider", PROVIDERS, ids=lambda one: one.name)


class Meter:
    why_it_must_halt = None

    def __init__(self):
        self.spent, self.warnings = 0, []

    async def draw(self):
        pass

    def count(self, prompt_tokens, cached_tokens, *, is_priced):
        pass

    def charge(self, model, usd):
        self.spent += usd

    def warn_of_budget(self, why):
        self.warnings.append(why)


class Bench:
    """The provider's server, and the program's client."""

    def __init__(self):
        self.seen, self.reports, self.meter = [], [], Meter()
        self.hang_up = asyncio.Event()
        self.answers(b"")

    def answers(self, body, status=200, *, stays=False, **headers):
        kind = "text/event-stream" if body.startswith(b"data:") else "application/json"
        lines = (f"{name}: {one}\r\n" for name, one in ({"content-type": kind} | headers).items())
        self.reply = f"HTTP/1.1 {status} X\r\n{''.join(lines)}\r\n".encode() + body
        (self.hang_up.clear if stays else self.hang_up.set)()

    async def attend(self, reader, writer):
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            line, *rest = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
            headers = {name.lower(): one for name, one in (each.split(": ", 1) for each in rest)}
            body = await reader.readexactly(int(headers.get("content-length", 0)))
            self.seen.append(SimpleNamespace(target=line.split()[1], headers=headers, body=body))
            writer.write(self.reply)
            await self.hang_up.wait()
        writer.close()

    def declares(self, *providers, **table):
        self.session.gateway = Gateway(config_for(*providers, **table), None)

    def request(self, provider, path=None, body=b"{}", method="POST", **headers):
        key = "Bearer " * (provider is OPENAI) + stand_in(provider.key_variable)
        headers = {KEY_HEADERS[provider]: key} | headers
        url = self.session.url_of(provider) + (path or ROUTES[provider])
        given = {name: one for name, one in headers.items() if one}
        return self.client.build_request(method, url, content=body, headers=given)

    async def call(self, *args, **kwargs):
        return await self.client.send(self.request(*args, **kwargs))


@pytest.fixture
async def bench():
    bench = Bench()
    server = await asyncio.start_server(bench.attend, "127.0.0.1", 0)
    url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    machine = {one.url_variable: f"{url}/{one.name}" for one in PROVIDERS}
    machine |= {one.key_variable: f"decoy-of-{one.name}" for one in PROVIDERS}
    bench.session = session = Session(None, (), has_a_model=True, isolated=True, own_loopback=True)
    session.meter, session.on_call = bench.meter, bench.reports.append
    bench.declares(*PROVIDERS)
    with patch.dict(os.environ, machine, clear=True), socket.create_server(("127.0.0.1", 0)) as own:
        session.port = own.getsockname()[1]
        serving = asyncio.create_task(serve(session, own))
        async with httpx2.AsyncClient(transport=httpx2.AsyncHTTPTransport(False)) as bench.client:
            yield bench
        bench.hang_up.set()
        serving.cancel()
        await asyncio.gather(serving, return_exceptions=True)
        await session.gateway.close()
    server.close()


@each_provider
async def test_each_key_and_header_goes_only_to_its_own_provider(bench, provider):
    os.environ["ANTHROPIC_CUSTOM_HEADERS"] = "X-Team: ours"
    await bench.call(provider)
    for other in {*PROVIDERS} - {provider}:
        await bench.call(provider, **{KEY_HEADERS[provider]: stand_in(other.key_variable)})
    sent, *others = bench.seen
    assert sent.target == f"/{provider.name}{ROUTES[provider]}"
    assert (
        sent.headers[KEY_HEADERS[provider]].removeprefix("Bearer ") == f"decoy-of-{provider.name}"
    )
    assert ("x-team" in sent.headers) == (provider is ANTHROPIC)
    assert [KEY_HEADERS[provider] in one.headers for one in others] == [False, False]


@each_provider
async def test_claudes_client_certificate_is_only_for_anthropic(bench, provider):
    os.environ["CLAUDE_CODE_CLIENT_CERT"] = "no-such-certificate"
    with patch("ssl.SSLContext.load_cert_chain") as load:
        assert bench.session.gateway.upstream_of(provider)._tls
    assert load.called == (provider is ANTHROPIC)


async def test_a_key_under_another_name_is_sent_as_that_one_must_be(bench):
    bench.declares(*PROVIDERS, env={"CODEX_API_KEY": "alias", "ANTHROPIC_AUTH_TOKEN": "token"})
    await bench.call(OPENAI)
    await bench.call(ANTHROPIC)
    assert [one.headers["authorization"] for one in bench.seen] == ["Bearer alias", "Bearer token"]
    assert "x-api-key" not in bench.seen[1].headers


async def test_a_key_in_geminis_query_is_treated_as_one_in_its_header(bench):
    for key in (stand_in("GEMINI_API_KEY"), "mine"):
        path = f"{ROUTES[GOOGLE]}&key={key}&access_token=mine&fields=candidates"
        await bench.call(GOOGLE, path, **{"x-goog-api-key": None})
    assert {one.target for one in bench.seen} == {f"/google{ROUTES[GOOGLE]}"}
    assert [one.headers.get("x-goog-api-key") for one in bench.seen] == ["decoy-of-google", None]


async def test_what_would_not_be_counted_is_refused_in_the_apis_own_shape(bench):
    bench.declares(OPENAI, GOOGLE)
    assert (await bench.call(ANTHROPIC)).json()["error"]["type"] == "permission_error"
    for path in ("/embeddings", "/batches", "/responses/resp_1/cancel", "/responses/"):
        assert (await bench.call(OPENAI, path)).status_code == 404
    for path in (f"{GEMINI}:batchGenerateContent", "/v1beta/cachedContents"):
        error = (await bench.call(GOOGLE, path)).json()["error"]
        assert (error["code"], error["status"]) == (404, "NOT_FOUND")
    upgrade = await bench.call(OPENAI, None, b"", "GET", upgrade="WebSocket", connection="upgrade")
    assert (upgrade.status_code, bench.reports) == (426, [])
    error = (await bench.call(OPENAI, body=b'{"b\\u0061ckground": true}')).json()["error"]
    assert (error["type"], "background" in error["message"]) == ("invalid_request_error", True)
    assert (bench.seen, [one.status for one in bench.reports], bench.meter.spent) == ([], [400], 0)


async def test_a_harness_of_anthropics_alone_has_no_way_to_the_others(bench):
    bench.declares(ANTHROPIC)
    assert [(await bench.call(one)).status_code for one in (OPENAI, GOOGLE)] == [403, 403]
    assert bench.seen == []


async def test_a_free_request_needs_no_turn_and_is_not_reported(bench):
    bench.session.meter, before = None, bench.session.heard_at
    await bench.call(GOOGLE, f"{GEMINI}:countTokens")
    await bench.call(GOOGLE, "/v1beta/models", b"", "GET")
    await bench.call(OPENAI, "/models", b"", "GET")
    assert (len(bench.seen), bench.reports, bench.session.heard_at) == (3, [], before)


async def test_a_call_is_charged_and_reported_before_the_program_sees_its_last_event(bench):
    bench.answers(events(CREATED, COMPLETED), stays=True)
    session, written = bench.session, []
    session.on_call = lambda report: bench.reports.append((report, b"".join(written)))
    write, start = forwarding.Client.write, time.monotonic()

    async def noting(client, chunk):
        written.append(chunk)
        await write(client, chunk)

    with patch.object(forwarding.Client, "write", noting):
        response = await bench.client.send(bench.request(OPENAI), stream=True)
        await until(lambda: b"completed" in b"".join(written))
    assert (bench.meter.spent, session.calls_in_flight, session.heard_at > start) == (10, 1, True)
    bench.hang_up.set()
    await response.aread()
    await until(lambda: session.calls_in_flight == 0)
    ((report, seen_by_then),) = bench.reports
    assert (report, b"completed" in seen_by_then) == (
        CallReport(200, None, None, "gpt-5", ""),
        False,
    )


async def test_a_compaction_is_priced_by_the_model_that_was_asked_for(bench):
    bench.answers(as_json({"object": "response.compaction", "output": [], "usage": MILLION_OUT}))
    await bench.call(OPENAI, "/responses/compact", b'{"model": "gpt-5"}')
    assert (bench.meter.spent, bench.reports[0].error) == (10, None)


async def test_a_configured_price_goes_by_the_model_in_geminis_path(bench):
    bench.declares(GOOGLE, prices={"corp": Price(input=0, output=50)})
    reply = {"modelVersion": "gemini-3.5-flash", "candidates": [{"finishReason": "STOP"}]}
    bench.answers(as_json(reply | {"usageMetadata": {"thoughtsTokenCount": 10**6}}))
    await bench.call(GOOGLE, "/v1beta/models/corp:generateContent")
    assert (bench.meter.spent, bench.reports[0].model) == (50, "gemini-3.5-flash")


async def test_a_stream_that_ends_with_no_count_succeeds_and_is_estimated(bench):
    choice = {"delta": {"content": "x" * 3000}, "finish_reason": "stop"}
    bench.answers(events({"model": "gpt-5", "choices": [choice]}))
    await bench.call(OPENAI, "/chat/completions", b" " * 3000)
    assert (bench.meter.spent, bench.reports[0].error) == (pytest.approx(0.00125 + 0.01), None)
    assert "is estimated" in bench.meter.warnings[0]


@pytest.mark.parametrize(
    "more", [{"background": True}, {"output": [{"type": "image_generation_call"}]}]
)
async def test_a_compressed_request_passes_and_what_it_hides_is_an_alert(bench, more):
    bench.answers(as_json(COMPLETED["response"] | more))
    body = gzip.compress(b'{"background": true}')
    await bench.call(OPENAI, body=body, **{"content-encoding": "gzip"})
    assert (bench.seen[0].body, bench.seen[0].headers["content-encoding"]) == (body, "gzip")
    assert "was not counted" in bench.meter.warnings[0]


def googles(code, *details):
    return {"error": {"code": code, "message": "no", "status": "S", "details": details}}


OPENAIS = {"error": {"message": "no", "type": "t", "param": None, "code": "insufficient_quota"}}
ANTHROPICS = {"type": "error", "error": {"message": "no", "type": "overloaded_error"}}


@pytest.mark.parametrize(
    ("provider", "status", "body", "headers", "expected"),
    [
        (OPENAI, 429, OPENAIS, {"retry-after": "7"}, (429, 7, "insufficient_quota")),
        (OPENAI, 429, {"error": "no"}, {"retry-after": 7, "retry-after-ms": 20}, (429, 0.02, "")),
        (OPENAI, 503, {"error": "no"}, {"retry-after": "nan"}, (503, None, "")),
        (OPENAI, 503, {"error": "no"}, {"retry-after": formatdate(0, usegmt=True)}, (503, 0, "")),
        (
            GOOGLE,
            400,
            googles(400, {"reason": "API_KEY_INVALID"}),
            {},
            (401, None, "API_KEY_INVALID"),
        ),
        (GOOGLE, 429, [googles(429, {}, {"retryDelay": "34.5s"})], {}, (429, 34.5, "S")),
        (ANTHROPIC, 529, ANTHROPICS, {}, (529, None, "overloaded_error")),
    ],
)
async def test_an_error_is_reported_and_passed_on_and_costs_nothing(
    bench, provider, status, body, headers, expected
):
    bench.answers(as_json(body), status, **headers)
    begin, told = forwarding.Client.begin, []

    async def noting(*args):
        told.extend(bench.reports)
        await begin(*args)

    with patch.object(forwarding.Client, "begin", noting):
        response = await bench.call(provider, body=b'{"model": "gpt-5"}')
    assert (response.status_code, response.content, bench.meter.spent) == (status, as_json(body), 0)
    assert [(one.status, one.retry_after, one.code, one.error) for one in told] == [
        (*expected, "no")
    ]


@pytest.mark.parametrize("status", [200, 403])
async def test_an_error_that_quotes_the_key_shows_it_to_nobody(bench, status):
    body = {"error": {"code": 403, "message": "decoy-of-google is suspended. " + "x" * 9000}}
    bench.answers(events(body) if status == 200 else as_json(body), status)
    response = await bench.call(GOOGLE)
    (report,) = bench.reports
    assert (report.status, len(report.error), "is suspended" in report.error) == (403, 2000, True)
    assert "decoy" not in response.text + report.error


async def test_an_error_of_any_size_or_form_is_reported(bench):
    bench.answers(b"<html>" + b"x" * 2**20, 502, stays=True)
    assert len((await bench.call(OPENAI)).content) == 2**20
    assert (bench.reports[0].status, bench.reports[0].error[:6]) == (502, "<html>")


@pytest.mark.parametrize("length", [{}, {"content-length": 9999}])
async def test_a_stream_that_breaks_off_is_reported_and_counted(bench, length):
    bench.answers(events(CREATED, {"type": "a.delta", "delta": "x" * 3000}), **length)
    with suppress(httpx2.RemoteProtocolError):
        await bench.call(OPENAI)
    assert ([one.status for one in bench.reports], bench.meter.spent) == ([502], 0.01)


@pytest.mark.parametrize("fails", [False, True])
async def test_a_call_that_the_program_hangs_up_on_costs_unless_it_had_failed(bench, fails):
    failed = {"type": "response.failed", "response": {"error": {"code": "rate_limit_exceeded"}}}
    bench.answers(events(CREATED, *[failed] * fails), stays=True)
    response = await bench.client.send(bench.request(OPENAI, body=b" " * 3000), stream=True)
    await anext(chunks := response.aiter_bytes())
    await chunks.aclose()
    await response.aclose()
    await until(lambda: bench.session.calls_in_flight == 0)
    assert [one.status for one in bench.reports] == [429] * fails
    assert bench.meter.spent == (0 if fails else 0.00125)


@each_provider
async def test_the_gateways_own_refusals_are_reported(bench, provider, monkeypatch):
    monkeypatch.setattr(forwarding, "MAX_REQUEST_BYTES", 10)
    responses = [await bench.call(provider, body=b" " * 11)]
    bench.reply = b""
    responses.append(await bench.call(provider))
    bench.meter.why_it_must_halt = "it is paused"
    responses.append(await bench.call(provider))
    bench.session.meter = None
    responses.append(await bench.call(provider))
    for status, report, response in zip(
        (413, 502, 402, 402), bench.reports, responses, strict=True
    ):
        assert (report.status, response.status_code) == (status, status)
        assert report.error in response.json()["error"]["message"]
