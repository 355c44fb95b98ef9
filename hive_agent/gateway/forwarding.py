"""Sends one request on to its provider, streams the response back, and has it counted."""

import math
import re
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import replace
from email.utils import parsedate_to_datetime
from urllib.parse import parse_qsl, urlencode

import anyio
import h11
import httpx2

from hive_agent.gateway.apis.api import Api, Front
from hive_agent.gateway.calls import Call, CallReport
from hive_agent.gateway.gateway import Session
from hive_agent.gateway.http_server import Client, Headers, end_to_end
from hive_agent.gateway.reading import BodyReader, StreamReader
from hive_agent.gateway.usage import Failure

MAX_REQUEST_BYTES = 64 * 2**20
"""Twice what the Messages API takes."""
_MAX_ERROR_BYTES = 2**20
"""Of an error's body. The rest is dropped."""
_MAX_MESSAGE_CHARS = 2000
_MAX_NAME_CHARS = 256

_MODEL = re.compile(rb'"model"\s*:\s*"([^"\\]{1,256})"')


class Refused(Exception):
    def __init__(self, status: int, why: str) -> None:
        super().__init__(why)
        self.status = status


class Forwarding:
    def __init__(self, session: Session, client: Client, front: Front, api: Api | None) -> None:
        """With no `api` the request is free, and is neither counted nor reported."""
        self._session = session
        self._client = client
        self._front = front
        self._api = api
        self._is_reported = api is None
        self.upstream = session.gateway.upstream_of(front.provider)
        self.call = Call(session.meter) if api and session.meter else None

    async def run(self, request: h11.Request, path: str) -> None:
        """Raises `Refused`, and whatever the network does."""
        response = await self.upstream.handle_async_request(await self._outgoing(request, path))
        try:
            self._note_life()
            # With no length, the client cannot be done before the call is charged.
            headers = end_to_end(response.headers.raw, b"content-length", b"content-encoding")
            if not response.is_success:
                await self._relay_error(response, headers)
            elif self._api and self.call:
                await self._client.begin(response.status_code, headers)
                await self._relay_counted(response, self._api, self.call)
            else:
                await self._client.begin(response.status_code, headers)
                async for chunk in response.aiter_bytes():
                    await self._client.write(chunk)
            await self._client.end()
        finally:
            with anyio.CancelScope(shield=True):
                await response.aclose()

    def report_nothing(self) -> None:
        self._is_reported = True

    def report(self, failure: Failure | None) -> None:
        """Only the first report of a call is passed on."""
        if self._is_reported:
            return
        self._is_reported = True
        named = self.call and (self.call.usage.model or self.call.likely_model)
        model = self._told(named, _MAX_NAME_CHARS) if named else None
        report = CallReport(status=200, error=None, retry_after=None, model=model, code="")
        if failure:
            said = failure.message.strip() or failure.code or "it gave no reason"
            error = self._told(said, _MAX_MESSAGE_CHARS)
            code = self._told(failure.code, _MAX_NAME_CHARS)
            report = CallReport(failure.status, error, failure.retry_after, model, code)
        self._session.on_call(report)

    async def _outgoing(self, request: h11.Request, path: str) -> httpx2.Request:
        headers = end_to_end(request.headers, b"host", b"accept-encoding")
        path, headers = _with_a_plain_query(self._front, path, headers)
        headers = self.upstream.with_the_key(headers, own_keys_too=not self._session.isolated)
        has_a_body = any(
            name in (b"content-length", b"transfer-encoding") for name, _ in request.headers
        )
        objection = self._api.objection if self._api else None
        body: AsyncIterator[bytes] | bytes
        body = pieces = self._measured()
        if objection or not has_a_body:
            body = b"".join([chunk async for chunk in pieces])
            if objection and (why := objection(body)):
                raise Refused(400, why)
        return httpx2.Request(
            request.method.decode(),
            self.upstream.base_url + path,
            headers=[*headers, (b"accept-encoding", b"identity")],
            content=body,
        )

    async def _measured(self) -> AsyncIterator[bytes]:
        size, call = 0, self.call
        async for chunk in self._client.body():
            if (size := size + len(chunk)) > MAX_REQUEST_BYTES:
                raise Refused(413, f"it takes {MAX_REQUEST_BYTES} bytes")
            if call and not call.likely_model and (named := _MODEL.search(chunk)):
                call.likely_model = named[1].decode(errors="replace")
            yield chunk
        if call:
            call.request_bytes = size

    async def _relay_error(self, response: httpx2.Response, headers: Headers) -> None:
        if self.call:
            self.call.request_bytes = 0
        status, kept = response.status_code, bytearray()
        with suppress(httpx2.HTTPError):  # The status says enough.
            async for chunk in response.aiter_bytes():
                kept += chunk[: _MAX_ERROR_BYTES - len(kept)]
                if len(kept) == _MAX_ERROR_BYTES:
                    break
        body = self.upstream.without_the_key(bytes(kept))
        failure = Failure(status, body.decode(errors="replace"))
        with suppress(ValueError, RecursionError):
            failure = self._front.read_error(status, body)
        wait = _retry_after(response.headers)
        self.report(failure if wait is None else replace(failure, retry_after=wait))
        await self._client.begin(status, headers)
        if body:
            await self._client.write(body)

    async def _relay_counted(self, response: httpx2.Response, api: Api, call: Call) -> None:
        is_stream = "event-stream" in response.headers.get("content-type", "")
        reader = (StreamReader if is_stream else BodyReader)(api, call.usage)
        try:
            async for chunk in response.aiter_bytes():
                self._note_life()
                reader.hear(chunk)
                self._settle(call)  # Before the program can act on it, and call again.
                failed = call.usage.failure
                await self._client.write(self.upstream.without_the_key(chunk) if failed else chunk)
        finally:
            reader.end()
        call.usage.has_ended |= call.usage.has_stopped  # No count is coming now.
        self._settle(call)
        problem = f"the reply of {self.upstream.host} broke off, or was not the API's"
        self.report(Failure(502, problem))

    def _settle(self, call: Call) -> None:
        usage = call.usage
        if usage.has_ended or usage.failure:
            self._session.gateway.calls.charge(call)
            self.report(usage.failure)

    def _note_life(self) -> None:
        if self._api:
            self._session.heard_at = time.monotonic()

    def _told(self, text: str, most: int) -> str:
        return self.upstream.without_the_key(text.encode(errors="replace")).decode()[:most]


def _with_a_plain_query(front: Front, path: str, headers: Headers) -> tuple[str, Headers]:
    if front.parameters is None:
        return path, headers
    path, _, query = path.partition("?")
    given, header = dict(parse_qsl(query)), front.key_headers[0]
    if (key := given.get(front.key_parameter or "")) and header not in dict(headers):
        headers = [*headers, (header, key.encode())]
    kept = urlencode({name: given[name] for name in front.parameters if name in given})
    return f"{path}?{kept}" if kept else path, headers


def _retry_after(headers: httpx2.Headers) -> float | None:
    for name, in_a_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(ValueError):
            if 0 <= (seconds := float(headers.get(name, "")) / in_a_second) < math.inf:
                return seconds
    with suppress(ValueError, OverflowError):
        date = parsedate_to_datetime(headers.get("retry-after", ""))
        return max(0, date.timestamp() - time.time())
    return None
