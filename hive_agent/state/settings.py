"""The settings, read before every turn, on a signal, on reconnect and with the heartbeat."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar
from weakref import WeakSet

from hive_agent.core.journal import Journal
from hive_agent.core.spec import EFFORT_FILE, MODEL_FILE, Spec
from hive_agent.core.wakeup import Wakeup
from hive_agent.state.precedence import Choice, resolve
from hive_agent.state.role import RoleState, role_state
from swarm_host.files import read_text
from swarm_wire import agent_control, agent_inference, agent_role, agent_schedules, agent_signal
from swarm_wire.agent_control import AgentControl
from swarm_wire.agent_inference import AgentInference, parse_effort, parse_model
from swarm_wire.agent_role import Role
from swarm_wire.agent_schedules import Schedule, Schedules
from swarm_wire.agent_signal import Signal
from swarm_wire.agent_state import HEARTBEAT_SECONDS
from swarm_wire.alerts import Alert, AlertCode
from swarm_wire.client.idling import Alarm, tick_within
from swarm_wire.client.link import Link, Msg
from swarm_wire.client.own_key import OwnKey, Seen
from swarm_wire.codec import decode
from swarm_wire.errors import SwarmError, Undecodable

T = TypeVar("T")

_MAX_LOCAL_FILE_BYTES = 4096
_BEATS_FOR_THE_CLOCK = 6
_MOST_BEATS_UNREAD = 12
_IDLE_READINGS_A_BEAT = 50
"""In one process. They only make up for a lost signal, and are most of an idle agent's cost."""

_followed: WeakSet["LiveSettings"] = WeakSet()
"""Those of this process's agents."""


class LiveSettings:
    def __init__(self, spec: Spec, link: Link, journal: Journal) -> None:
        self._spec = spec
        self._link = link
        self._journal = journal
        self.changed = Wakeup()
        """Also fires when a heartbeat has read them, since the day may have turned."""
        self._keys: dict[str, OwnKey[Any]] = {}

        def own_key(
            bucket: str, subject: str, parse: Callable[[str], T], lasting: Collection[str] = ()
        ) -> OwnKey[T]:
            key = OwnKey(link, subject, parse, journal.load(bucket, Seen), lasting)
            self._keys[bucket] = key
            return key

        self.inference_key = own_key(
            agent_inference.BUCKET,
            agent_inference.direct_get_subject(spec.name),
            _parse_inference,
            AgentInference.__struct_fields__,
        )
        self.control_key = own_key(
            agent_control.BUCKET,
            agent_control.direct_get_subject(spec.name),
            partial(decode, schema=AgentControl),
            agent_control.LASTING,
        )
        self.schedules_key = own_key(
            agent_schedules.BUCKET,
            agent_schedules.direct_get_subject(spec.name),
            partial(decode, schema=Schedules),
        )
        self.role_key = (
            None
            if spec.own_table is None
            else own_key(
                agent_role.BUCKET,
                agent_role.direct_get_subject(spec.name),
                partial(decode, schema=Role),
            )
        )
        self._role: tuple[Role | None, RoleState] | None = None
        self.file_problems: list[Alert] = []
        self.on_signal: Callable[[Signal], None] = lambda _: None
        self.on_drop: Callable[[], None] = lambda: None
        """Called when the operator has dropped some of its mail."""
        self._drops = self.control.drops
        self._resolve()
        self._to_read: set[str] = set()
        self._stirred = Alarm()
        link.follow(agent_signal.subject(spec.name), self._hear)
        link.on_connect(self._stir)

    @property
    def inference(self) -> AgentInference:
        return self.inference_key.value

    @property
    def control(self) -> AgentControl:
        return self.control_key.value

    @property
    def schedules(self) -> dict[str, Schedule]:
        return self.schedules_key.value.schedules

    @property
    def role(self) -> RoleState:
        role = self.role_key.value if self.role_key and self.role_key.known else None
        if self._role is None or self._role[0] is not role:
            self._role = role, role_state(self._spec, role)
        return self._role[1]

    @property
    def stale(self) -> str | None:
        reasons = (
            self.inference_key.stale,
            self.control_key.stale and f"limits: {self.control_key.stale}",
            self.schedules_key.stale and f"schedules: {self.schedules_key.stale}",
            not self.control_key.known and "it takes no turn until it has read its limits",
            not self.role.is_known and "it takes no turn until it has read its role; run `apply`",
        )
        return next((reason for reason in reasons if reason), None)

    @property
    def carried(self) -> tuple[str, ...]:
        """The fields that the broker has lost."""
        return tuple(name for key in self._keys.values() if key.seen for name in key.seen.carried)

    @property
    def subagent_models(self) -> list[str] | None:
        """None allows any."""
        swarm = self.inference.subagent_models
        return self._spec.config.subagent_models if swarm is None else swarm

    async def read(self) -> None:
        await asyncio.gather(*map(self._read_one, self._keys))
        self._resolve()

    async def read_control(self) -> bool:
        """Returns whether the broker has answered."""
        before = self.control_key.answers
        await self._read_one(agent_control.BUCKET)
        return self.control_key.answers > before

    def forget_schedules(self) -> None:
        self.schedules_key.forget()
        self._journal.save(agent_schedules.BUCKET, None)

    async def follow(
        self,
        heartbeat: Callable[[], Awaitable[None]],
        show_change: Callable[[], Awaitable[None]],
        repeat: Callable[[], Awaitable[None]],
        is_idle: Callable[[], bool],
    ) -> None:
        """`heartbeat` follows each reading of all keys, and `show_change` that of only some.
        `repeat` is the heartbeat of an idle agent that has read none."""
        _followed.add(self)
        self._stirred.set_at(tick_within(HEARTBEAT_SECONDS))
        beats = unread = 0
        while True:
            await self._stirred.wait()
            self._stirred.clear()
            changed, self._to_read = self._to_read, set()
            is_due = self._stirred.is_due
            if not is_due and len(changed) < len(self._keys):
                for bucket in changed:
                    await self._read_one(bucket)
                await show_change()
                continue
            beats, unread = beats + is_due, unread + 1
            may_skip = not changed and is_idle() and not (self._link.connected and self.stale)
            if may_skip and unread < beats_between_readings(len(_followed)):
                await repeat()
            else:
                if beats >= _BEATS_FOR_THE_CLOCK:
                    beats = 0
                    await self._link.adjust_clock()
                unread = 0
                await self.read()
                await heartbeat()
                self.changed.notify()
            self._stirred.set_at(tick_within(HEARTBEAT_SECONDS))

    async def _read_one(self, bucket: str) -> None:
        if await self._keys[bucket].read():
            self._journal.save(bucket, self._keys[bucket].seen)
            self._resolve()
            if self._drops != self.control.drops:
                self._drops = self.control.drops
                self.on_drop()
            self.changed.notify()

    def _stir(self, *buckets: str) -> None:
        """With none, any key may have changed."""
        self._to_read.update(buckets or self._keys)
        self._stirred.set()

    async def _hear(self, message: Msg) -> None:
        signal = Signal(agent_signal.READ)
        with suppress(Undecodable):
            signal = decode(message.data, Signal)
        key = self._keys.get(signal.bucket or "")
        if key and signal.bucket and (revision := signal.revision) and revision != key.revision:
            if revision > key.revision or key.stale:  # Otherwise it has only come late.
                key.expect(revision)
            self._stir(signal.bucket)
        else:
            self._stir()
        self.on_signal(signal)

    def _resolve(self) -> None:
        self.file_problems = []
        swarm, declared = self.inference, self._spec.config
        local = Choice(self._local(MODEL_FILE, parse_model), self._local(EFFORT_FILE, parse_effort))
        # Set together, so that a header never pairs one revision with another's model.
        self.revision = self.inference_key.revision
        self.effective = resolve(
            Choice(swarm.model, swarm.effort),
            Choice(declared.model, declared.effort),
            local,
            self._spec.config.kind.default_model,
        )

    def _local(self, name: str, parse: Callable[[str], str]) -> str | None:
        try:
            text = read_text(self._spec.harness_dir / name, _MAX_LOCAL_FILE_BYTES).strip()
            return parse(text) if text else None
        except FileNotFoundError:
            return None
        except (OSError, SwarmError) as error:
            mend = f"mend or delete {self._spec.harness_dir / name}"
            self.file_problems.append(
                Alert(AlertCode.SETTING_IGNORED, f"{name} is ignored: {error}", mend)
            )
            return None


def beats_between_readings(agents: int) -> int:
    """For an idle agent that shares its process with that many."""
    return min(math.ceil(agents / _IDLE_READINGS_A_BEAT), _MOST_BEATS_UNREAD)


def _parse_inference(json: str) -> AgentInference:
    inference = decode(json, AgentInference)
    for name, setting in agent_inference.SETTINGS.items():
        if (value := getattr(inference, name)) is not None:
            setting.parse(value)
    return inference
