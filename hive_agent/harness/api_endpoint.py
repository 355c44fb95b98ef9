"""One call of a Messages API endpoint, and what it costs."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

import anthropic
import anyio

from hive_agent import models
from hive_agent.harness import Ending, Metered, Outcome
from hive_agent.harness.api_history import Message
from hive_agent.harness.api_reply import Reply
from hive_agent.harness.failures import failure
from swarm_host.config_schema import RunConfig
from swarm_wire.agent_inference import Effective

_CACHE_UP_TO_HERE = {"cache_control": {"type": "ephemeral"}}
_ABOUT_EFFORT = re.compile(r"\beffort\b|output_config")
_NO_KEY = "there is no key; set ANTHROPIC_API_KEY, or ANTHROPIC_BASE_URL for a server of your own"


class Endpoint:
    def __init__(self, config: RunConfig, system: str) -> None:
        self._config = config
        self._system = [{"type": "text", "text": system} | _CACHE_UP_TO_HERE]
        self._client: anthropic.AsyncAnthropic | None = None
        self._refused_effort: tuple[str, str] | None = None

    def takes_effort(self, on: Effective) -> bool:
        return self._refused_effort != (on.model, on.effort)

    async def call(
        self, messages: list[Message], tools: Sequence[object], on: Effective, meter: Metered
    ) -> Reply | Outcome:
        """An `Outcome` says why there is no reply. What a call that is cut off cost is charged."""
        reply, api = Reply(), self._config.api
        model = models.model_id(on.model, api)
        *earlier, last = messages
        content = [*last["content"][:-1], last["content"][-1] | _CACHE_UP_TO_HERE]
        request = {
            "model": model,
            "max_tokens": api.max_tokens,
            "system": self._system,
            "tools": tools,
            "messages": [*earlier, last | {"content": content}],
        }
        if self.takes_effort(on):
            request["output_config"] = {"effort": on.effort}
        try:
            problem = await self._stream(request, reply)
        finally:
            if price := models.price_of(on.model, api):
                if usd := models.cost(reply.tokens, price):
                    meter.charge(model, usd)
            elif reply.tokens != models.Tokens():
                meter.doubt(f"a call of {model} was not counted, since api.prices has no price")
        rejected = (
            problem and problem.ending is Ending.FAILED and _ABOUT_EFFORT.search(problem.text)
        )
        if rejected and "output_config" in request:
            self._refused_effort = on.model, on.effort
            return await self.call(messages, tools, on, meter)
        return problem or reply

    @property
    def _host(self) -> str:
        return self._client.base_url.netloc.decode() if self._client else "ANTHROPIC_BASE_URL"

    async def close(self) -> None:
        client, self._client = self._client, None
        if client:
            with anyio.move_on_after(1, shield=True):
                await client.close()

    async def _stream(self, request: dict[str, Any], reply: Reply) -> Outcome | None:
        silence = self._config.silence_seconds
        try:
            if (client := self._client or self._connect()) is None:
                return Outcome(Ending.OUTAGE, _NO_KEY)
            with anyio.fail_after(silence) as patience:
                async with await client.messages.create(**request, stream=True) as events:
                    async for event in events:
                        patience.deadline = anyio.current_time() + silence
                        reply.hear(event.to_dict(warnings=False))
        except TimeoutError:
            return Outcome(Ending.OUTAGE, f"the model was silent for {silence:g} s")
        except anthropic.APIStatusError as error:
            return _refusal(error)
        except Exception as error:  # From the network, or from a reply that is not the API's.
            cause = error.__cause__ or error
            problem = f"{type(cause).__name__}: {cause}".rstrip(": ")
            return failure(f"the call of {self._host} failed: {problem}", outage=True)
        if reply.stop_reason is None:
            return Outcome(
                Ending.OUTAGE, f"the reply of {self._host} broke off, or was no event stream"
            )
        reply.finish()
        return None

    def _connect(self) -> anthropic.AsyncAnthropic | None:
        environment = os.environ | self._config.env
        url, key, token = (
            environment.get(f"ANTHROPIC_{name}", "").strip() or None
            for name in ("BASE_URL", "API_KEY", "AUTH_TOKEN")
        )
        if url or key or token:
            self._client = anthropic.AsyncAnthropic(
                base_url=url or "https://api.anthropic.com",
                # With no key given, the package would look for a login on this machine.
                api_key=None if token else key or "none",
                auth_token=token,
                # Parking is our way to retry, and the header shows it.
                max_retries=0,
                timeout=anthropic.Timeout(None, connect=15),
            )
        return self._client


def _refusal(error: anthropic.APIStatusError) -> Outcome:
    # An error in mid-stream comes under the status of the stream.
    status, text = error.status_code, str(error.api_message or error.message)
    bad_request = status in (400, 422) or (status == 200 and error.type == "invalid_request_error")
    resets_at = None
    with suppress(ValueError, OverflowError):
        wait = timedelta(seconds=float(error.response.headers.get("retry-after", "")))
        resets_at = datetime.now(UTC) + wait
    what = f"API error {error.type if status == 200 else status}: {text}"
    return failure(
        what, status, outage=not bad_request or "max_tokens" in text, resets_at=resets_at
    )
