"""Everything that an operator does to a running swarm."""

import os
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable, Mapping
from contextlib import aclosing, asynccontextmanager
from datetime import datetime, timedelta
from typing import Self

import anyio

from swarm_controller import (
    controls,
    dead_letters,
    headers,
    interrupts,
    jetstream,
    limits,
    logs,
    mailboxes,
    progress,
    questions,
    schedules,
    selection,
    settings,
    status,
    transcripts,
    whole_swarm,
)
from swarm_controller.connection import Access
from swarm_controller.controls import ControlChange
from swarm_controller.dead_letters import DeadMail
from swarm_controller.headway import for_each
from swarm_controller.interrupts import Interruption
from swarm_controller.limits import LimitsChange
from swarm_controller.logs import LogEntry
from swarm_controller.mail import NoAnswer, OperatorMail
from swarm_controller.progress import Spend
from swarm_controller.questions import OpenQuestion
from swarm_controller.roster import Roster
from swarm_controller.schedules import ScheduleEntry
from swarm_controller.selection import EVERYONE, Agents
from swarm_controller.settings import Change, Revision, Settings
from swarm_controller.status import AgentStatus
from swarm_controller.transcripts import Transcript
from swarm_wire import agent_control, guards
from swarm_wire.agent_answer import Answer
from swarm_wire.agent_control import AgentControl
from swarm_wire.agent_inference import MAX_SUBAGENTS, Effort, typed_effort, typed_model
from swarm_wire.agent_mail import Mode, Origin, Receipt
from swarm_wire.agent_state import Header
from swarm_wire.client.dialer import Authority
from swarm_wire.client.event_log import EventLog, kept_log
from swarm_wire.client.link import Link
from swarm_wire.errors import InvalidInput
from swarm_wire.names import OPERATOR, is_name, typed_name

_MAX_SUBAGENT_MODELS = 64


class Controller:
    """Use `connect`. Wherever it takes `agents`, that is `iris`, `iris,atlas`, `@tag` or `@all`,
    or a list of those. It raises only `SwarmError`, and on bad input it changes nothing.
    """

    def __init__(self, link: Link, events: EventLog) -> None:
        self._link = link
        self._roster = Roster(link)
        self._events = events
        self._mail = OperatorMail(link, self._roster, self._events, link.secret)

    @classmethod
    @asynccontextmanager
    async def connect(
        cls,
        swarm_dir: str | os.PathLike[str] | None = None,
        *,
        url: str | None = None,
        key_file: str | os.PathLike[str] | None = None,
        ca: Authority | None = None,
    ) -> AsyncIterator[Self]:
        """Arguments default to `SWARM_DIR`, `SWARM_URL` and the like, as the flags do."""
        access = Access.find(swarm_dir, url, key_file, ca)
        async with access.connect() as link, kept_log(link, OPERATOR) as events:
            yield cls(link, events)

    async def agents(self, agents: Agents | None = None) -> list[str]:
        """The names that `agents` stands for; with none, all there are."""
        if agents is None:
            return list((await self._roster.directory()).agents)
        terms = selection.parse(agents)
        return selection.select(terms, await self._roster.directory())

    async def status(self, agents: Agents | None = None) -> list[AgentStatus]:
        return await status.read(self._link, self._roster, await self.agents(agents))

    async def watch(self, agents: Agents | None = None) -> AsyncGenerator[Header, None]:
        """Each agent's last header, and then every new one, through restarts of the broker.

        An agent whose heartbeat stops gets one that says `offline`. With no `agents`, those that
        are added later are included.
        """
        names = None if agents is None else await self.agents(agents)
        async with aclosing(headers.follow(self._link, names)) as followed:
            async for header in followed:
                yield header

    # What agents run on

    async def set_model(self, agents: Agents, model: str) -> list[Change]:
        return await self._set(agents, {"model": typed_model(model)})

    async def set_effort(self, agents: Agents, effort: Effort | str) -> list[Change]:
        return await self._set(agents, {"effort": typed_effort(effort)})

    async def set_subagent_models(self, agents: Agents, models: Iterable[str]) -> list[Change]:
        named = [models] if isinstance(models, str) else models
        allowed = list(dict.fromkeys(map(typed_model, named)))
        if len(allowed) > _MAX_SUBAGENT_MODELS:
            raise InvalidInput(f"name at most {_MAX_SUBAGENT_MODELS} models")
        return await self._set(agents, {"subagent_models": allowed})

    async def set_max_subagents(self, agents: Agents, most: int) -> list[Change]:
        if not 0 <= most <= MAX_SUBAGENTS:
            raise InvalidInput(f"max_subagents must be from 0 to {MAX_SUBAGENTS}")
        return await self._set(agents, {"max_subagents": most})

    async def unset(self, agents: Agents, *fields: str) -> list[Change]:
        return await self._set(agents, dict.fromkeys(map(settings.typed_field, fields)))

    async def get(self, agent: str) -> Settings:
        stored = await settings.read(self._link, await self._one(agent))
        await jetstream.sync_clock(self._link)
        header = await self._roster.header(stored.agent)
        return Settings(
            stored.agent, stored.inference, stored.revision, header.effective, header.turn_state
        )

    async def history(self, agent: str) -> list[Revision]:
        """The last 64 revisions, oldest first."""
        return await settings.history(self._link, await self._one(agent))

    async def rollback(self, agent: str, revision: int | None = None) -> Change:
        """Writes an earlier revision again; by default, the one before the last."""
        return await settings.rollback(self._link, await self._one(agent), revision)

    async def wait_in_effect(
        self,
        change: Change,
        *,
        timeout: float | None = None,
        on_wait: Callable[[Header], None] | None = None,
    ) -> Header:
        """Returns the header that shows the change, or raises `NotInEffect`.

        With no `timeout` it waits out a turn of any length, but an offline agent for 10 s only.
        `on_wait` is given each header that does not show it.
        """
        return await settings.wait_in_effect(self._link, self._roster, change, timeout, on_wait)

    # What they may do

    async def pause(self, agents: Agents, reason: str | None = None) -> list[ControlChange]:
        """Cuts running turns short and keeps their mail. It holds until `resume`."""
        return await self._control(agents, controls.pausing(reason))

    async def resume(self, agents: Agents) -> list[ControlChange]:
        """Ends a pause, has a parked agent try again, and sends on mail that met `max_hops`."""
        return await self._control(agents, controls.resuming)

    async def dismiss(self, agents: Agents) -> list[ControlChange]:
        """Ends the alerts about what is over, and drops mail that met `max_hops`."""
        return await self._control(agents, controls.dismissing)

    async def interrupt(self, agents: Agents) -> list[Interruption]:
        """Ends running turns, whose mail counts as handled, and stops subagents."""
        names = await self.agents(agents)
        return await interrupts.interrupt(self._link, self._roster, names)

    async def set_aside(self, agents: Agents) -> list[Interruption]:
        """Makes dead letters of the mail whose turn has parked an agent in an outage."""
        names = await self.agents(agents)
        return await interrupts.set_aside(self._link, self._roster, names)

    async def set_budget(self, agents: Agents, usd: float | None) -> list[ControlChange]:
        """For each agent and each day, by UTC. None lifts it. `@all` includes those added later."""
        return await self._control_and_template(agents, controls.budget(usd))

    async def set_subagent_mail(
        self, agents: Agents, *, allow: Iterable[str] = ("*",), deny: Iterable[str] = ()
    ) -> list[ControlChange]:
        """Whom a member of a tree may mail. `@all` includes agents that are added later."""
        return await self._control_and_template(agents, controls.subagent_mail(allow, deny))

    async def spend(self, agents: Agents | None = None, *, days: int = 7) -> list[Spend]:
        """By agent, day and model. Today is the first of the `days`."""
        return await progress.spend(self._link, await self.agents(agents), days)

    # Schedules

    async def add_schedule(
        self,
        agents: Agents,
        text: str,
        *,
        name: str | None = None,
        at: datetime | timedelta | None = None,
        every: timedelta | None = None,
        cron: str | None = None,
        tz: str = "UTC",
    ) -> list[ScheduleEntry]:
        """Give one of `at`, `every` and `cron`. `tz` is for `cron`, and an `at` that has none."""
        timing = schedules.Timing(at, every, cron, tz)
        return await schedules.add(self._link, await self.agents(agents), name, text, timing)

    async def schedules(self, agents: Agents | None = None) -> list[ScheduleEntry]:
        return await schedules.find(self._link, await self.agents(agents))

    async def remove_schedule(self, agents: Agents, name: str) -> list[ScheduleEntry]:
        """From those of `agents` that have it."""
        return await schedules.remove(self._link, await self.agents(agents), name)

    async def fire_schedule(self, agent: str, name: str) -> Receipt:
        """Sends its text now. Its own times stay as they are."""
        (entry,) = schedules.named_among(await self.schedules(await self._one(agent)), name)
        return await self.send(entry.agent, entry.schedule.text, mode=Mode.QUEUE)

    # People in the loop

    async def questions(self, agents: Agents | None = None) -> list[OpenQuestion]:
        """Those that can still be answered, oldest first."""
        return await questions.find(self._link, await self.agents(agents))

    async def answer(self, question_id: str, text: str) -> str:
        """Returns the answer as the agent gets it. A permission takes `yes`, or `no` and why."""
        question_id = question_id.strip().lower()
        agent = await self._one(questions.agent_of(question_id))
        return await questions.answer(self._link, agent, question_id, text)

    # Mail

    async def send(
        self,
        agent: str,
        text: str,
        *,
        mode: Mode | str = Mode.STEER,
        key: str | None = None,
        guest: bool = False,
    ) -> Receipt:
        """Returns once it is stored, or raises `MailRefused`. A repeated `key` delivers once."""
        if key is not None and not key.strip():
            raise InvalidInput("the key is blank; give some text, or none")
        origin = Origin.GUEST if guest else Origin.OWNER
        checked = guards.check_mode(mode)
        return await self._mail.send(typed_name(agent), text, checked, origin, key)

    async def wait_for_answer(
        self,
        agent: str,
        receipt: Receipt,
        *,
        timeout: float | None = None,
        on_wait: Callable[[Header], None] | None = None,
    ) -> Answer:
        """The answer of the turn that took that very message, or else raises `NoAnswer`."""
        with anyio.move_on_after(timeout):
            return await self._mail.answer_to(typed_name(agent), receipt, on_wait)
        why = f"{agent} has not answered" if self._link.connected else "the broker is away"
        raise NoAnswer(f"{why} after {timeout:g} s; the message is kept")

    async def limits(self, agent: str | None = None) -> AgentControl:
        """An agent's guards and controls; with none named, those that a new agent gets."""
        key = agent_control.TEMPLATE_KEY if agent is None else await self._one(agent)
        return await mailboxes.read_control(self._link, key)

    async def set_limits(
        self,
        agents: Agents | None = None,
        *,
        mail: bool | None = None,
        max_body_bytes: int | None = None,
        max_hops: int | None = None,
        max_pending: int | None = None,
        max_inflight_per_pair: int | None = None,
        question_seconds: int | None = None,
    ) -> list[LimitsChange]:
        """0 turns a guard off. With no agents, or `@all`, it is also for those added later."""
        given = {
            "mail": mail,
            "max_body_bytes": max_body_bytes,
            "max_hops": max_hops,
            "max_pending": max_pending,
            "max_inflight_per_pair": max_inflight_per_pair,
            "question_seconds": question_seconds,
        }
        fields = {name: value for name, value in given.items() if value is not None}
        terms = selection.parse(EVERYONE if agents is None else agents)
        limits.check(fields, whole_swarm=terms == [EVERYONE])
        names = await self._with_template(terms, fields)
        return await for_each(
            "writing", lambda name: limits.write(self._link, name, fields), names, at_once=8
        )

    # History

    async def logs(
        self,
        agents: Agents | None = None,
        *,
        since: timedelta = timedelta(days=1),
        follow: bool = False,
    ) -> AsyncGenerator[LogEntry, None]:
        """The events of those agents, and the operator's mail to them, in the order stored."""
        names = None if agents is None else await self.agents(agents)
        async with aclosing(logs.read(self._link, names, since, follow=follow)) as entries:
            async for entry in entries:
                yield entry

    async def transcript(
        self, agent: str, *, before: int | None = None, after: int | None = None
    ) -> Transcript:
        """An agent's latest events, or those next to an earlier page's `before` or `after`."""
        return await transcripts.read(self._link, await self._one(agent), before, after)

    async def dead_letters(
        self, agents: Agents | None = None, *, most: int | None = None
    ) -> list[DeadMail]:
        """The oldest first."""
        names = None if agents is None else await self.agents(agents)
        return await dead_letters.find(self._link, names, most)

    async def dead_letter(self, number: int) -> DeadMail:
        return await dead_letters.get(self._link, number)

    async def replay_dead_letter(self, number: int) -> str:
        """Puts it back in the mailbox, as from its first sender. Returns its new message id."""
        return await dead_letters.replay(self._link, self._roster, self._events, number)

    async def drop_dead_letter(self, number: int) -> None:
        await dead_letters.drop(self._link, self._events, number)

    async def _one(self, agent: str) -> str:
        name = typed_name(agent)
        return selection.known(name, (await self._roster.directory()).agents)

    async def _set(self, agents: Agents, fields: Mapping[str, object]) -> list[Change]:
        first, *others = terms = selection.parse(agents)
        if is_name(first) and not others:
            return [await settings.write_once_known(self._link, first, fields, self._one(first))]
        names = await self.agents(terms)
        return await for_each(
            "writing", lambda name: settings.write(self._link, name, fields), names
        )

    async def _control(self, agents: Agents, edit: controls.Edit) -> list[ControlChange]:
        names = await self.agents(agents)
        return await for_each("writing", lambda name: controls.write(self._link, name, edit), names)

    async def _control_and_template(
        self, agents: Agents, fields: Mapping[str, object]
    ) -> list[ControlChange]:
        names = await self._with_template(selection.parse(agents), fields)
        return await for_each(
            "writing", lambda name: controls.write(self._link, name, lambda _: fields), names
        )

    async def _with_template(self, terms: list[str], fields: Mapping[str, object]) -> list[str]:
        """The agents to write to. For `@all` it first writes to those who are not members."""
        if terms != [EVERYONE]:
            return await self.agents(terms)
        return await whole_swarm.set_for_all(self._link, self._roster, fields)
