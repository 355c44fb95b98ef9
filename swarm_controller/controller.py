"""Everything that an operator does to a running swarm."""

import os
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable, Mapping
from contextlib import aclosing, asynccontextmanager
from datetime import datetime, timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Self

import anyio

from swarm_controller.actions import (
    attaching,
    control,
    dead_letters,
    dropping,
    grants,
    inference,
    interrupts,
    questions,
    schedules,
)
from swarm_controller.actions.grants import Grant
from swarm_controller.actions.interrupts import Interruption
from swarm_controller.actions.limits import LimitsChange, parse_limits, write_limits
from swarm_controller.actions.mail import NoAnswer, OperatorMail
from swarm_controller.store import (
    control_keys,
    jetstream,
    mailboxes,
    roll_call,
    selection,
    whole_swarm,
)
from swarm_controller.store.access import Access
from swarm_controller.store.control_keys import ControlChange, Edit
from swarm_controller.store.directory import DirectoryReader
from swarm_controller.store.selection import EVERYONE, Agents
from swarm_controller.views import answers, audit, headers, logs, status, transcripts
from swarm_controller.views.answers import KeptAnswer
from swarm_controller.views.dead_letters import DeadMail, find_dead_letters, get_dead_letter
from swarm_controller.views.inference import (
    Change,
    Revision,
    Settings,
    inference_history,
    read_inference,
    wait_in_effect,
)
from swarm_controller.views.logs import LogEntry
from swarm_controller.views.questions import OpenQuestion, agent_of, find_questions
from swarm_controller.views.schedules import ScheduleEntry, find_schedules, named_among
from swarm_controller.views.spend import Spend, read_spend
from swarm_controller.views.status import AgentStatus
from swarm_controller.views.subagents import read_subagents
from swarm_controller.views.transcripts import Transcript
from swarm_controller.views.waiting_mail import WaitingMail, find_waiting_mail
from swarm_host.layout import SwarmDir
from swarm_wire import agent_control
from swarm_wire.agent_answer import Answer
from swarm_wire.agent_control import AgentControl
from swarm_wire.agent_events import Event
from swarm_wire.agent_inference import Effort
from swarm_wire.agent_mail import Mode, Origin, Receipt
from swarm_wire.agent_state import Header
from swarm_wire.agent_subagents import Subagent
from swarm_wire.audit_log import AuditRecord
from swarm_wire.client.dialer import Authority
from swarm_wire.client.event_log import EventLog, kept_log
from swarm_wire.client.link import Link
from swarm_wire.errors import InvalidInput
from swarm_wire.limits import check_mode
from swarm_wire.names import OPERATOR, parse_name
from swarm_wire.swarm_directory import Directory

if TYPE_CHECKING:
    from swarm_controller.pools.commands import Budgets
    from swarm_controller.rollouts.commands import Rollouts
    from swarm_controller.tasks import Tasks
    from swarm_controller.views.costs import Cost
    from swarm_controller.views.report import Report


class Controller:
    """Use `connect`. Wherever it takes `agents`, that is `iris`, `iris,atlas`, `@tag` or `@all`,
    or a list of those. It raises only `SwarmError`, and on bad input it changes nothing.
    """

    def __init__(self, link: Link, events: EventLog, swarm: SwarmDir | None = None) -> None:
        self._link = link
        self._swarm = swarm
        self._reader = DirectoryReader(link)
        self._events = events
        self._mail = OperatorMail(link, self._reader, self._events, link.secret)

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
            yield cls(link, events, access.swarm)

    @cached_property
    def tasks(self) -> "Tasks":
        from swarm_controller.tasks import Tasks

        return Tasks(self._link, self._swarm)

    @cached_property
    def budgets(self) -> "Budgets":
        from swarm_controller.pools.commands import Budgets

        return Budgets(self._link, lambda: self.tasks.board())

    @cached_property
    def rollouts(self) -> "Rollouts":
        from swarm_controller.rollouts.commands import Rollouts

        return Rollouts(self._link)

    async def is_served(self) -> bool:
        """Whether an `up` or a `serve` is running, anywhere."""
        return await roll_call.is_served(self._link)

    async def report(self, *, since: timedelta = timedelta(days=1)) -> "Report":
        """What has landed, failed and been spent, and all that needs you, however old."""
        from swarm_controller.views import report

        board = await self.tasks.board()
        return await report.read(self._link, self._reader, self._swarm, board, since)

    async def agents(self, agents: Agents | None = None) -> list[str]:
        """The names that `agents` stands for; with none, all there are."""
        if agents is None:
            return list((await self._reader.directory()).agents)
        terms = selection.parse(agents)
        return selection.select(terms, await self._reader.directory())

    async def directory(self) -> Directory:
        """Each member's description, tags and peers."""
        return await self._reader.directory()

    async def status(self, agents: Agents | None = None) -> list[AgentStatus]:
        return await status.read(self._link, self._reader, await self.agents(agents))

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

    async def set(self, agents: Agents, **settings: object) -> list[Change]:
        """Any fields of `AgentInference`, in one write to each agent. None unsets one."""
        fields, terms = inference.parse_values(settings), selection.parse(agents)
        return await inference.write(self._link, terms, self.agents(terms), fields)

    async def set_model(self, agents: Agents, model: str) -> list[Change]:
        return await self.set(agents, model=model)

    async def set_effort(self, agents: Agents, effort: Effort | str) -> list[Change]:
        return await self.set(agents, effort=effort)

    async def set_subagent_models(self, agents: Agents, models: Iterable[str]) -> list[Change]:
        return await self.set(agents, subagent_models=models)

    async def set_max_subagents(self, agents: Agents, most: int) -> list[Change]:
        return await self.set(agents, max_subagents=most)

    async def unset(self, agents: Agents, *fields: str) -> list[Change]:
        return await self.set(agents, **dict.fromkeys(map(inference.parse_field, fields)))

    async def get(self, agent: str) -> Settings:
        stored = await read_inference(self._link, await self._one(agent))
        await jetstream.sync_clock(self._link)
        header = await self._reader.header(stored.agent)
        return Settings(
            stored.agent, stored.inference, stored.revision, header.effective, header.turn_state
        )

    async def history(self, agent: str) -> list[Revision]:
        """The last 64 revisions, oldest first."""
        return await inference_history(self._link, await self._one(agent))

    async def rollback(self, agent: str, revision: int | None = None) -> Change:
        """Writes an earlier revision again; by default, the one before the last."""
        return await inference.rollback(self._link, await self._one(agent), revision)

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
        return await wait_in_effect(self._link, self._reader, change, timeout, on_wait)

    # What they may do

    async def pause(self, agents: Agents, reason: str | None = None) -> list[ControlChange]:
        """Cuts running turns short and keeps their mail. It holds until `resume`."""
        return await self._control("pause", agents, control.pausing(reason))

    async def resume(self, agents: Agents) -> list[ControlChange]:
        """Ends a pause, has a parked agent try again, and sends on mail that met `max_hops`."""
        return await self._control("resume", agents, control.resuming)

    async def dismiss(self, agents: Agents) -> list[ControlChange]:
        """Ends the alerts about what is over, and drops mail that met `max_hops`."""
        return await self._control("dismiss", agents, control.dismissing)

    async def interrupt(self, agents: Agents) -> list[Interruption]:
        """Ends running turns, whose mail counts as handled, and stops subagents."""
        names = await self.agents(agents)
        return await interrupts.interrupt(self._link, self._reader, names)

    async def reset(self, agents: Agents) -> list[ControlChange]:
        """Each starts a fresh conversation before its next turn. Its mail and its spend stay."""
        await jetstream.sync_clock(self._link)
        return await self._control("reset", agents, control.resetting(self._link.now()))

    async def set_aside(self, agents: Agents) -> list[Interruption]:
        """Makes dead letters of the mail whose turn has parked an agent in an outage."""
        names = await self.agents(agents)
        return await interrupts.set_aside(self._link, self._reader, names)

    async def set_budget(self, agents: Agents, usd: float | None) -> list[ControlChange]:
        """For each agent and each day. None lifts it. `@all` includes those added later.

        `budgets.share` sets one for several agents together.
        """
        return await self._control_and_template("set-budget", agents, control.budget(usd))

    async def set_timezone(self, zone: str) -> str:
        """By which the days, weeks and months of all budgets begin. Returns its proper name."""
        fields = {"timezone": (name := control.parse_zone(zone))}
        await self._control_and_template("set-timezone", EVERYONE, fields)
        return name

    async def set_subagent_mail(
        self, agents: Agents, *, allow: Iterable[str] = ("*",), deny: Iterable[str] = ()
    ) -> list[ControlChange]:
        """Whom a member of a tree may mail. `@all` includes agents that are added later."""
        fields = control.subagent_mail(allow, deny)
        return await self._control_and_template("set-subagent-mail", agents, fields)

    async def spend(self, agents: Agents | None = None, *, days: int = 7) -> list[Spend]:
        """By agent, day and model. Today is the first of the `days`."""
        return await read_spend(self._link, await self.agents(agents), days)

    async def spend_by(
        self, by: str, agents: Agents | None = None, *, days: int = 7
    ) -> list["Cost"]:
        """By `model`, `agent`, `task` or `project`: the cost of a turn and of a landed task."""
        from swarm_controller.views import costs

        grouping, names = costs.parse_by(by), await self.agents(agents)
        board = await self.tasks.board()
        return await costs.read(
            self._link, board, grouping, names, days, of_former_agents=agents is None
        )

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
        return await find_schedules(self._link, await self.agents(agents))

    async def remove_schedule(self, agents: Agents, name: str) -> list[ScheduleEntry]:
        """From those of `agents` that have it."""
        return await schedules.remove(self._link, await self.agents(agents), name)

    async def fire_schedule(self, agent: str, name: str) -> Receipt:
        """Sends its text now. Its own times stay as they are."""
        (entry,) = named_among(await self.schedules(await self._one(agent)), name)
        return await self.send(entry.agent, entry.schedule.text, mode=Mode.QUEUE)

    # People in the loop

    async def questions(self, agents: Agents | None = None) -> list[OpenQuestion]:
        """Those that can still be answered, oldest first."""
        return await find_questions(self._link, await self.agents(agents))

    async def answer(self, question_id: str, text: str) -> str:
        """Returns the answer as the agent gets it. A permission takes `yes`, `always` or `no`."""
        question_id = question_id.strip().lower()
        agent = await self._one(agent_of(question_id))
        return await questions.answer(self._link, agent, question_id, text)

    async def attach(self, agent: str, terminal: attaching.Terminal) -> None:
        """Joins a terminal to the interactive Claude Code on its hive, until that is left."""
        await attaching.attach(self._link, self._reader, await self._one(agent), terminal)

    async def grants(self, agents: Agents | None = None) -> list[Grant]:
        """The hosts and the permission rules that an answer of `always` has allowed."""
        return await grants.find(self._link, await self.agents(agents))

    async def revoke(self, agents: Agents, grant: str) -> list[Grant]:
        """From those of `agents` that have it. A host goes at once, a rule from the next turn."""
        return await grants.revoke(self._link, await self.agents(agents), grant)

    # Mail

    async def send(
        self,
        agent: str,
        text: str,
        *,
        mode: Mode | str | None = None,
        key: str | None = None,
        guest: bool = False,
        alone: bool = False,
        may_be_long: bool = False,
    ) -> Receipt:
        """Returns once it is stored, or raises `MailRefused`. A repeated `key` delivers once.

        It steers, unless it is to be `alone`: then it gets a turn and an answer of its own. Text
        that `may_be_long` can pass the default `max_body_bytes`, and then arrives as a file.
        """
        if key is not None and not key.strip():
            raise InvalidInput("the key is blank", "give some text, or none")
        origin = Origin.GUEST if guest else Origin.OWNER
        checked = check_mode((Mode.QUEUE if alone else Mode.STEER) if mode is None else mode)
        if alone and checked is not Mode.QUEUE:
            raise InvalidInput(f"mail of mode {checked} cannot have a turn of its own")
        return await self._mail.send(
            parse_name(agent), text, checked, origin, key, alone=alone, may_be_long=may_be_long
        )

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
            return await self._mail.answer_to(parse_name(agent), receipt, on_wait)
        why = f"{agent} has not answered" if self._link.connected else "the broker is away"
        raise NoAnswer(f"{why} after {timeout:g} s", "the message is kept")

    async def answers(self, agent: str, last: int = 10) -> list[KeptAnswer]:
        """Oldest first."""
        return await answers.latest(self._link, await self._one(agent), last)

    async def waiting_mail(
        self, agents: Agents | None = None, *, most: int | None = None
    ) -> list[WaitingMail]:
        """The oldest `most` of each agent, with what its running turn has taken."""
        return await find_waiting_mail(self._link, await self.agents(agents), most)

    async def drop_mail(self, *ids: str) -> list[WaitingMail]:
        """No turn takes it from now on. One that has taken it goes on, until `interrupt`."""
        wanted = {one.strip() for one in ids}
        return await dropping.drop(self._link, self._events, await self.agents(), wanted)

    async def drop_all_mail(self, agents: Agents) -> list[WaitingMail]:
        return await dropping.drop(self._link, self._events, await self.agents(agents), None)

    async def limits(self, agent: str | None = None) -> AgentControl:
        """An agent's limits, budget and pause; with none named, those that a new agent gets."""
        key = agent_control.TEMPLATE_KEY if agent is None else await self._one(agent)
        return await mailboxes.read_control(self._link, key)

    async def set_limits(
        self, agents: Agents | None = None, **limits: int | None
    ) -> list[LimitsChange]:
        """Takes the options of `set-limits`, such as `max_hops=8`. 0 turns a limit off.

        With no agents, or `@all`, it is also for those that are added later.
        """
        terms = selection.parse(EVERYONE if agents is None else agents)
        fields = parse_limits(limits, whole_swarm=terms == [EVERYONE])
        names = await self._with_template("set-limits", terms, fields)
        return await write_limits(self._link, names, fields)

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

    async def audit(
        self,
        agents: Agents | None = None,
        *,
        since: timedelta = timedelta.max,
        follow: bool = False,
    ) -> AsyncGenerator[AuditRecord, None]:
        """Who changed what, oldest first. `agents` may name those that were removed."""
        names = None
        if agents is not None:
            terms = selection.parse(agents)
            names = [*terms, *selection.covered(terms, await self._reader.directory())]
        async with aclosing(audit.read(self._link, names, since, follow=follow)) as records:
            async for record in records:
                yield record

    async def transcript(
        self, agent: str, *, before: int | None = None, after: int | None = None
    ) -> Transcript:
        """The end of its conversation, or what is next to an earlier page's `before` or `after`."""
        return await transcripts.page(self._link, await self._one(agent), before, after)

    async def conversation(
        self, agent: str, *, since: timedelta = timedelta.max, follow: bool = False
    ) -> AsyncGenerator[Event, None]:
        """The same events as `transcript`, one by one."""
        name = await self._one(agent)
        async with aclosing(transcripts.read(self._link, name, since, follow=follow)) as events:
            async for event in events:
                yield event

    async def subagents(self, agent: str) -> list[Subagent]:
        """Its whole tree, oldest first."""
        return await read_subagents(self._link, await self._one(agent))

    async def dead_letters(
        self, agents: Agents | None = None, *, most: int | None = None
    ) -> list[DeadMail]:
        """The oldest first."""
        names = None if agents is None else await self.agents(agents)
        return await find_dead_letters(self._link, names, most)

    async def dead_letter(self, number: int) -> DeadMail:
        return await get_dead_letter(self._link, number)

    async def replay_dead_letter(self, number: int) -> str:
        """Puts it back in the mailbox, as from its first sender. Returns its new message id."""
        return await dead_letters.replay(self._link, self._reader, self._events, number)

    async def drop_dead_letter(self, number: int) -> None:
        await dead_letters.drop(self._link, self._events, number)

    async def _one(self, agent: str) -> str:
        name = parse_name(agent)
        return selection.known(name, (await self._reader.directory()).agents)

    async def _control(self, action: str, agents: Agents, edit: Edit) -> list[ControlChange]:
        return await control_keys.change(self._link, action, await self.agents(agents), edit)

    async def _control_and_template(
        self, action: str, agents: Agents, fields: Mapping[str, object]
    ) -> list[ControlChange]:
        names = await self._with_template(action, selection.parse(agents), fields)
        return await control_keys.change(self._link, action, names, lambda _: fields)

    async def _with_template(
        self, action: str, terms: list[str], fields: Mapping[str, object]
    ) -> list[str]:
        """The agents to write to. For `@all` it first writes to those who are not members."""
        if terms != [EVERYONE]:
            return await self.agents(terms)
        return await whole_swarm.set_for_all(self._link, self._reader, action, fields)
