"""Settings, read before every turn, on a signal, on reconnect and with each heartbeat."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

import anyio

from hive_agent.journal import Journal
from hive_agent.precedence import Choice, resolve
from hive_agent.spec import EFFORT_FILE, MODEL_FILE, Spec
from swarm_host.files import read_text
from swarm_wire import agent_control, agent_inference, agent_signal
from swarm_wire.agent_control import AgentControl
from swarm_wire.agent_inference import AgentInference, typed_effort, typed_model
from swarm_wire.agent_state import HEARTBEAT_SECONDS
from swarm_wire.client.link import Link
from swarm_wire.client.own_key import OwnKey, Seen
from swarm_wire.codec import decode
from swarm_wire.errors import SwarmError

_MAX_LOCAL_FILE_BYTES = 4096


class Settings:
    def __init__(self, spec: Spec, link: Link, journal: Journal) -> None:
        self._spec = spec
        self._journal = journal
        self.inference = OwnKey(
            link,
            agent_inference.direct_get_subject(spec.name),
            _parse_inference,
            journal.load(agent_inference.BUCKET, Seen),
        )
        self.control = OwnKey(
            link,
            agent_control.direct_get_subject(spec.name),
            partial(decode, schema=AgentControl),
            journal.load(agent_control.BUCKET, Seen),
        )
        self.file_problems: list[str] = []
        self._resolve()
        self._stirred = asyncio.Event()
        link.follow(agent_signal.subject(spec.name), self._on_signal)
        link.on_connect(self._stirred.set)

    @property
    def stale(self) -> str | None:
        return self.inference.stale or (self.control.stale and f"limits: {self.control.stale}")

    async def read(self) -> None:
        new_inference, new_control = await asyncio.gather(
            self.inference.read(), self.control.read()
        )
        if new_inference:
            self._journal.save(agent_inference.BUCKET, self.inference.seen)
        if new_control:
            self._journal.save(agent_control.BUCKET, self.control.seen)
        self._resolve()

    async def follow(self, after_each_read: Callable[[], Awaitable[None]]) -> None:
        while True:
            with anyio.move_on_after(HEARTBEAT_SECONDS):
                await self._stirred.wait()
            self._stirred.clear()
            await self.read()
            await after_each_read()

    async def _on_signal(self, _: object) -> None:
        self._stirred.set()

    def _resolve(self) -> None:
        self.file_problems = []
        swarm, declared = self.inference.value, self._spec.config
        local = Choice(self._local(MODEL_FILE, typed_model), self._local(EFFORT_FILE, typed_effort))
        # Set together, so that a header never pairs one revision with another's model.
        self.revision = self.inference.revision
        self.effective = resolve(
            Choice(swarm.model, swarm.effort), Choice(declared.model, declared.effort), local
        )

    def _local(self, name: str, parse: Callable[[str], str]) -> str | None:
        try:
            text = read_text(self._spec.harness_dir / name, _MAX_LOCAL_FILE_BYTES).strip()
            return parse(text) if text else None
        except FileNotFoundError:
            return None
        except (OSError, SwarmError) as error:
            self.file_problems.append(f"{name} is ignored: {error}")
            return None


def _parse_inference(json: str) -> AgentInference:
    inference = decode(json, AgentInference)
    if inference.model is not None:
        typed_model(inference.model)
    return inference
