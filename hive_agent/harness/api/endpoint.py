"""One call of a Messages API endpoint."""

import json
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Any

import anthropic
import anyio
import httpx2

from hive_agent.core.metered import Metered
from hive_agent.gateway.apis import messages as messages_api
from hive_agent.gateway.calls import Call, CallRefused
from hive_agent.gateway.gateway import Gateway
from hive_agent.harness.api import models
from hive_agent.harness.api.config import api_config
from hive_agent.harness.api.history import Message
from hive_agent.harness.api.response import Response
from hive_agent.harness.failures import PLAIN_STOPS, failure, refusal, silent_for
from hive_agent.harness.protocol import Ending, Outcome
from swarm_host.config import credentials
from swarm_host.config.logins import NO_KEY
from swarm_host.config.providers import ANTHROPIC
from swarm_host.config.schema import RunConfig
from swarm_wire.agent_inference import Effective
from swarm_wire.codec import encode

_CACHE_UP_TO_HERE = {"cache_control": {"type": "ephemeral"}}
_ABOUT_EFFORT = re.compile(r"\beffort\b|output_config")
_LONGEST_CALL_SECONDS = 3600
_MOST_ROOM = 128_000
"""The most that a model of Anthropic's may write in one response."""
_NO_KEY = "there is no key; set ANTHROPIC_API_KEY, or ANTHROPIC_BASE_URL for a server of your own"


class Endpoint:
    def __init__(self, config: RunConfig, gateway: Gateway, system: str) -> None:
        self._gateway = gateway
        self._config = config
        self._system = [{"type": "text", "text": system} | _CACHE_UP_TO_HERE]
        self._client: anthropic.AsyncAnthropic | None = None
        self._refused_effort: tuple[str, str] | None = None

    def takes_effort(self, on: Effective) -> bool:
        return self._refused_effort != (on.model, on.effort)

    async def call(
        self, messages: list[Message], tools: Sequence[object], on: Effective, meter: Metered
    ) -> Response | Outcome:
        """An `Outcome` says why there is no response.

        Thinking counts against `max_tokens`, so a response that is cut off before it has said
        anything is asked for again with more room.
        """
        least = api_config(self._config).max_tokens
        for room in sorted({least, *(max(least, min(n * least, _MOST_ROOM)) for n in (2, 4))}):
            if room > least and meter.must_halt:
                return Outcome(Ending.HALTED)
            response = await self._call_once(messages, tools, on, meter, room)
            if (
                isinstance(response, Outcome)
                or response.blocks
                or response.stop_reason != "max_tokens"
            ):
                return response
        mend = "raise api.max_tokens, or lower the effort"
        return Outcome(Ending.FAILED, f"the model used up {room} tokens and said nothing; {mend}")

    async def _call_once(
        self,
        messages: list[Message],
        tools: Sequence[object],
        on: Effective,
        meter: Metered,
        room: int,
    ) -> Response | Outcome:
        response, request = Response(), self._request(messages, tools, on, room)
        problem = await self._stream(request, response, Call(meter, request["model"]))
        rejected = (
            problem and problem.ending is Ending.FAILED and _ABOUT_EFFORT.search(problem.text)
        )
        if rejected and "output_config" in request and not response.stop_reason:
            self._refused_effort = on.model, on.effort
            return await self._call_once(messages, tools, on, meter, room)
        return problem or response

    @property
    def _host(self) -> str:
        return self._client.base_url.netloc.decode() if self._client else "ANTHROPIC_BASE_URL"

    async def close(self) -> None:
        client, self._client = self._client, None
        if client:
            with anyio.move_on_after(1, shield=True):
                await client.close()

    def _request(
        self, messages: list[Message], tools: Sequence[object], on: Effective, room: int
    ) -> dict[str, Any]:
        *earlier, last = messages
        content = [*last["content"][:-1], last["content"][-1] | _CACHE_UP_TO_HERE]
        return {
            "model": models.model_id(on.model, api_config(self._config)),
            "max_tokens": room,
            "system": self._system,
            "tools": tools,
            "messages": [*earlier, last | {"content": content}],
            **({"output_config": {"effort": on.effort}} if self.takes_effort(on) else {}),
        }

    async def _stream(
        self, request: dict[str, Any], response: Response, call: Call
    ) -> Outcome | None:
        silence = self._config.silence_seconds
        give_up = anyio.current_time() + max(_LONGEST_CALL_SECONDS, silence)
        try:
            if (client := self._client or self._connect()) is None:
                return Outcome(Ending.OUTAGE, _NO_KEY)
            await self._gateway.calls.load_prices()
            with anyio.fail_after(silence) as patience:
                call.request_bytes = len(encode(request))
                async with (
                    self._gateway.calls.admitted(call),
                    await client.messages.create(**request, stream=True) as stream,
                ):
                    # Raw, since pings may be all that comes while a model thinks.
                    async for sent in stream.raw_events(stream.response):
                        patience.deadline = min(anyio.current_time() + silence, give_up)
                        event = json.loads(sent.data) if sent.data.startswith("{") else {}
                        if sent.event == "error" or "error" in event:
                            return _error_in_mid_stream(event.get("error") or sent.data)
                        if "type" in event:
                            messages_api.hear(call.usage, event)
                            response.hear(event)
        except CallRefused:
            return Outcome(Ending.HALTED)
        except TimeoutError:
            return silent_for(silence)
        except anthropic.APIStatusError as error:
            return _error_status(error)
        except Exception as error:  # From the network, or from a response that is not the API's.
            cause = error.__cause__ or error
            problem = f"{type(cause).__name__}: {cause}".rstrip(": ")
            return failure(f"the call of {self._host} failed: {problem}", outage=True)
        if response.stop_reason is None:
            problem = f"the reply of {self._host} broke off, or was no event stream"
            return Outcome(Ending.OUTAGE, problem)
        response.finish()
        return _no_answer(response)

    def _connect(self) -> anthropic.AsyncAnthropic | None:
        if not credentials.can_log_in(self._config, os.environ):
            return None
        environment = credentials.usable(self._config, os.environ)
        key, token = (
            environment.get(f"ANTHROPIC_{one}", "").strip() for one in ("API_KEY", "AUTH_TOKEN")
        )
        upstream = self._gateway.upstream_of(ANTHROPIC)
        self._client = anthropic.AsyncAnthropic(
            base_url=upstream.base_url,
            http_client=httpx2.AsyncClient(transport=upstream, trust_env=False),
            # With no key given, the package would look for a login on this machine.
            api_key=None if token else key or NO_KEY,
            auth_token=token or None,
            # Parking is our way to retry, and the header shows it.
            max_retries=0,
            timeout=anthropic.Timeout(None, connect=15),
        )
        # Not `default_headers`, to which the package adds the machine's own.
        self._client._custom_headers = upstream.custom_headers
        return self._client


def _no_answer(response: Response) -> Outcome | None:
    if response.stop_reason == "model_context_window_exceeded":
        return Outcome(Ending.OVERFLOW, "the model's context window is full")
    if response.stop_reason == "refusal":
        details = response.stop_details
        category = f" ({details.category[:80]})" if details.category else ""
        words = " ".join(filter(None, (details.explanation, response.text)))[:1000]
        return refusal(f"the model refused{category}: {words}".rstrip(": "))
    if response.stop_reason not in (*PLAIN_STOPS, "max_tokens") and not response.text:
        reason = repr(str(response.stop_reason)[:80])
        return Outcome(
            Ending.FAILED, f"the model said nothing, and stopped for the reason {reason}"
        )
    return None


def _error_status(error: anthropic.APIStatusError) -> Outcome:
    status, text = error.status_code, str(error.api_message or error.message)
    kind, code = str(error.type or ""), str(error.error_code or "")
    wait = None
    with suppress(ValueError, OverflowError):
        wait = timedelta(seconds=float(error.response.headers.get("retry-after", "")))
    text = f"API error {status}: {text}" + (f" ({code})" if code else "")
    outage = status not in (400, 422)
    return failure(text, status, outage=outage, resets=wait, kind=kind, code=code)


def _error_in_mid_stream(error: object) -> Outcome:
    kind = error.get("type") if isinstance(error, dict) else None
    return failure(f"API error in mid-reply: {error}", outage=kind != "invalid_request_error")
