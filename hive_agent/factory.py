"""Puts one agent together, layer by layer. Only here does anything know of everything."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from importlib import import_module

from hive_agent.agent import Agent
from hive_agent.core import prompts
from hive_agent.core.journal import Journal
from hive_agent.core.spec import Spec
from hive_agent.core.toolbox import Tool, Toolbox
from hive_agent.gateway.gateway import Gateway
from hive_agent.harness.protocol import Harness, Persona
from hive_agent.mail.dead_letters import DeadLetters
from hive_agent.mail.dispatch import Dispatch
from hive_agent.mail.inbox import Inbox, Letter
from hive_agent.mail.outbox import Outbox
from hive_agent.mail.peer_asks import PeerAsks
from hive_agent.mail.schedules import Firings
from hive_agent.mail.stopped_chains import StoppedChains
from hive_agent.sandbox.sandbox import Sandbox
from hive_agent.state.alerts import Alerts
from hive_agent.state.header import HeaderPublisher
from hive_agent.state.holds import Holds
from hive_agent.state.incidents import Incidents
from hive_agent.state.memory import MemoryKeeper
from hive_agent.state.progress import ProgressKeeper
from hive_agent.state.settings import LiveSettings
from hive_agent.state.stored_memory import StoredMemory
from hive_agent.state.transcript import TranscriptKeeper
from hive_agent.state.turn_log import TurnLog
from hive_agent.subagents.mail import TreeMail
from hive_agent.subagents.running import Subagents
from hive_agent.subagents.tree import Subagent, Tree, journal_prefix
from hive_agent.tasks.assignment import Assignment
from hive_agent.tasks.offers import Offers
from hive_agent.tasks.worker import TaskWorker
from hive_agent.tools.ask_operator import AskOperator
from hive_agent.tools.peer import Peer
from hive_agent.tools.send_message import SendMessage
from hive_agent.tools.subagents import ListSubagents, SpawnSubagent, StopSubagent
from hive_agent.tools.tasks import Review, TaskTool
from hive_agent.turn.attachment import Attachment
from hive_agent.turn.conversation import Conversation
from hive_agent.turn.diagnosis import Diagnosis
from hive_agent.turn.host_questions import HostQuestions
from hive_agent.turn.idle import Idle
from hive_agent.turn.loop import TurnLoop
from hive_agent.turn.meter import Meter
from hive_agent.turn.operator_questions import Questions
from hive_agent.turn.running_turn import RunningTurn
from hive_agent.turn.side_conversations import SideConversations
from swarm_host.config.harness_kind import HarnessKind
from swarm_host.config.harnesses import FOLDERS, HARNESSES
from swarm_wire import agent_role
from swarm_wire.agent_events import EventType
from swarm_wire.agent_inference import Effective
from swarm_wire.agent_mail import Origin
from swarm_wire.agent_role import Role
from swarm_wire.agent_state import Confinement
from swarm_wire.alerts import Alert
from swarm_wire.client.dialer import Dialer
from swarm_wire.client.directory import DirectoryReader
from swarm_wire.client.event_log import EventLog
from swarm_wire.client.link import agent_link
from swarm_wire.client.live_board import LiveBoard
from swarm_wire.client.mailbox import Mailbox
from swarm_wire.client.own_key import Seen
from swarm_wire.client.sender import Sender
from swarm_wire.codec import decode
from swarm_wire.errors import InvalidInput


@dataclass(frozen=True)
class _Place:
    """Where turns run: in the agent's workdir, or in a task's clone."""

    spec: Spec
    sandbox: Sandbox
    for_all: Toolbox
    """The tools that a subagent has too."""
    toolbox: Toolbox


def build_agent(
    spec: Spec, dialer: Dialer, journal: Journal, program_tools: Sequence[Tool] = ()
) -> Agent:
    """It connects to nothing yet. `program_tools` are those of a Python program that it runs in."""
    name, as_given = spec.name, spec
    if seen := journal.load(agent_role.BUCKET, Seen):
        with suppress(InvalidInput):  # Its header will say why.
            spec = spec.in_role(decode(seen.json, Role))

    # The broker
    link = agent_link(name, dialer)
    reader = DirectoryReader(link)
    mailbox = Mailbox(link, name, dialer.seed)

    # State
    settings = LiveSettings(spec, link, journal)
    progress = ProgressKeeper(name, link, journal, settings)
    turn_log = TurnLog(name, link, journal)
    alerts = Alerts()
    transcript = TranscriptKeeper(name, link, journal, progress, alerts)
    events = EventLog(link, name, transcript)
    incidents = Incidents(journal, settings)
    holds = Holds(link, settings, progress)
    header = HeaderPublisher(spec, link, settings, progress, holds, alerts, incidents)

    # Mail
    sender = Sender(name, link, reader, events, settings.control_key, journal, dialer.seed)
    dead_letters = DeadLetters(name, journal, mailbox, events, alerts)
    inbox = Inbox(journal, mailbox, dead_letters.add)
    stopped_chains = StoppedChains(name, journal, settings, incidents, events)
    outbox = Outbox(spec, journal, sender, events, settings, stopped_chains)
    own_asks = PeerAsks(name, sender, mailbox, events, settings)
    progress.on_succession += [incidents.end_all, stopped_chains.drop]

    # The sandbox
    def on_host_allowed(rule: str, origin: Origin) -> None:
        if spec.kind.has_tools:  # A command would take it for work.
            tree.wake_root(prompts.host_allowed(rule), origin)

    def log_a_stop(text: str) -> None:
        events.add(EventType.WARNING, code="sandbox", text=text)

    def show_the_sandbox(kind: Confinement, lacking: Alert | None) -> None:
        header.show(sandbox=kind.value)
        alerts.set("sandbox", lacking)

    questions = Questions(name, link, events, settings, progress, incidents, header)
    host_questions = HostQuestions(spec, settings, progress, questions, on_host_allowed)
    gateway = Gateway(spec.config, host_questions)
    sandbox = Sandbox(spec, journal, gateway, log_a_stop, show_the_sandbox)

    # Conversations
    new_meter = partial(Meter, link, holds, progress, header, turn_log)

    def subagent_harness(place: _Place, handle: str, parent: str) -> Harness:
        system = prompts.subagent_system(handle, parent, spec.config.prompt)
        tools, prefix = place.for_all.definitions, journal_prefix(handle)
        persona = Persona(handle, system, tools, prefix, is_subagent=True)
        return _harness_class(spec.config.kind)(place.spec, journal, place.sandbox, persona)

    def own_harness(place: _Place, prefix: str) -> Harness:
        system = prompts.system(name, spec.config.prompt)
        persona = Persona(name, system, place.toolbox.definitions, prefix)
        return _harness_class(spec.kind)(place.spec, journal, place.sandbox, persona)

    def conversation(place: _Place, harness: Harness, handle: str | None = None) -> Conversation:
        inbox, for_a_task = tree.inboxes[handle or name], place.spec.in_a_clone

        def begin_turn(batch: list[Letter], on: Effective | None) -> RunningTurn:
            tools = place.for_all if handle else place.toolbox
            offered = tools if harness.kind.has_tools else None
            kept = None if handle or for_a_task else memory
            readable = place.spec.workdir if harness.reads_files else None
            meter = new_meter(assignment() if for_a_task else None)
            return RunningTurn(
                name, journal, events, settings, holds, alerts, header, questions, meter,
                inbox, offered, kept, readable, handle, batch, on,
            )  # fmt: skip

        # The agent's name is no subagent's handle, so under it there is never a history.
        blank = partial(subagent_harness, place, name, name)
        return Conversation(
            spec, link, journal, settings, holds, alerts, header, questions,
            inbox, harness, Diagnosis(journal, inbox, harness, blank), begin_turn, handle,
        )  # fmt: skip

    # Subagents
    def subagent_conversation(one: Subagent) -> Conversation:
        held = assignment()
        place = in_the_clone() if held and one.number > held.record.subagents_before else at_home
        return conversation(place, subagent_harness(place, one.handle, one.parent), one.handle)

    tree: Tree = Tree(name, link, journal, events, settings, inbox)
    own_slot = spec.new_slot()
    subagents = Subagents(
        journal, events, settings, holds, alerts, header, questions, tree, subagent_conversation,
        own_slot, spec.new_slot,
    )  # fmt: skip

    # Tasks
    def assignment() -> Assignment | None:
        return task_worker.assignment

    @cache
    def in_the_clone() -> _Place:
        there = spec.for_tasks()
        return place_for(there, sandbox.with_spec(there), Review(assignment))

    def task_conversation() -> Conversation:
        return conversation(in_the_clone(), own_harness(in_the_clone(), "of-task:"))

    board = LiveBoard(link, name)
    offers = Offers(name, link, reader, settings, board)
    task_worker: TaskWorker = TaskWorker(
        spec, journal, holds, alerts, header, sandbox, offers, subagents, task_conversation
    )

    # Tools
    def place_for(spec: Spec, sandbox: Sandbox, *more: Tool) -> _Place:
        tree_mail = TreeMail(journal, events, settings, tree, subagents)
        for_all = Toolbox(
            SendMessage(sender, journal, outbox, tree_mail),
            SpawnSubagent(sender, settings, subagents),
            ListSubagents(sender, settings, subagents),
            StopSubagent(sender, settings, subagents),
            AskOperator(questions),
            *_harness_class(spec.kind).tools_for(spec, sandbox),
        )
        peer = Peer(name, link, reader, settings, own_asks)
        _check_program_tools(program_tools, for_all.with_tools(peer), spec.kind)
        # A program's own tool may be named `task` or `review`, and then takes that place.
        own: list[Tool] = [peer, TaskTool(name, settings, board, assignment), *more, *program_tools]
        for_all = for_all.with_tools(*program_tools)
        return _Place(spec, sandbox, for_all, for_all.with_tools(*own))

    # The agent's own turns
    at_home = place_for(spec, sandbox)
    harness = own_harness(at_home, "")
    stored = StoredMemory(name, spec.kind.name, link)
    memory = MemoryKeeper(
        link, journal, events, settings, alerts, incidents, stored, harness.memory
    )
    attachment = Attachment(name, link, events, settings, holds, header, harness, new_meter)
    firings = Firings(
        link, mailbox, sender, events, settings, progress, alerts, incidents, header, inbox
    )
    idle = Idle(spec, link, sender, journal, inbox)
    own = conversation(at_home, harness)
    loop = TurnLoop(
        spec, link, mailbox, sender, journal, settings, progress, holds, alerts, header,
        transcript, inbox, outbox, firings, idle, own, memory, attachment, task_worker, own_slot,
    )  # fmt: skip
    aside = SideConversations(
        name, link, sender, mailbox, journal, events, settings, holds, harness, memory, new_meter,
        spec.new_slot,
    )  # fmt: skip
    dispatch = Dispatch(
        name, mailbox, journal, events, progress, alerts, inbox, dead_letters, own_asks,
        aside.answer_ask,
    )  # fmt: skip
    return Agent(
        spec, link, journal, mailbox, events, sender, settings, progress, holds, alerts, header,
        transcript, turn_log, outbox, dead_letters, dispatch, host_questions, gateway, harness,
        own, loop, subagents, at_home.toolbox, memory, attachment, task_worker,
        partial(build_agent, as_given, dialer, journal, program_tools),
    )  # fmt: skip


def _harness_class(kind: HarnessKind) -> type[Harness]:
    found: type[Harness] = import_module(f"{FOLDERS[kind.name]}.harness").HARNESS
    return found


def _check_program_tools(tools: Sequence[Tool], built_in: Toolbox, kind: HarnessKind) -> None:
    if tools and not kind.has_tools:
        others = sorted(one.name for one in HARNESSES.values() if one.has_tools and one.selectable)
        raise InvalidInput(f"the {kind.name} harness has no tools", f"choose {' or '.join(others)}")
    taken = {one.name for one in built_in.definitions}
    taken.update(name for one in HARNESSES.values() for name in one.own_tools)
    for name in (tool.definition.name for tool in tools):
        if name in taken:
            raise InvalidInput(f"there is already a tool named {name}", "rename the function")
        taken.add(name)
