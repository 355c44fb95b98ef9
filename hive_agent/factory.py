"""Puts one agent together, layer by layer. Only here does anything know of everything."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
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
from hive_agent.subagents.mail import TreeMail
from hive_agent.subagents.running import Subagents
from hive_agent.subagents.tree import Subagent, Tree, journal_prefix
from hive_agent.tools.ask_operator import AskOperator
from hive_agent.tools.peer import Peer
from hive_agent.tools.send_message import SendMessage
from hive_agent.tools.subagents import ListSubagents, SpawnSubagent, StopSubagent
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
from swarm_wire.agent_inference import Effective
from swarm_wire.agent_mail import Origin
from swarm_wire.agent_role import Role
from swarm_wire.client.dialer import Dialer
from swarm_wire.client.directory import DirectoryReader
from swarm_wire.client.event_log import EventLog
from swarm_wire.client.link import agent_link
from swarm_wire.client.mailbox import Mailbox
from swarm_wire.client.own_key import Seen
from swarm_wire.client.sender import Sender
from swarm_wire.codec import decode
from swarm_wire.errors import InvalidInput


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
    progress = ProgressKeeper(name, link, journal)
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

    questions = Questions(name, link, events, settings, progress, incidents, header)
    host_questions = HostQuestions(spec, settings, progress, questions, on_host_allowed)
    gateway = Gateway(spec.config, host_questions)
    sandbox = Sandbox(spec, journal, gateway, events, alerts, header)

    # Conversations
    new_meter = partial(Meter, holds, progress, header)

    def subagent_harness(handle: str, parent: str) -> Harness:
        system = prompts.subagent_system(handle, parent, spec.config.prompt)
        tools, prefix = for_all.definitions, journal_prefix(handle)
        persona = Persona(handle, system, tools, prefix, is_subagent=True)
        return _harness_class(spec.config.kind)(spec, journal, sandbox, persona)

    def conversation(
        inbox: Inbox, harness: Harness, tools: Toolbox, handle: str | None
    ) -> Conversation:
        def begin_turn(batch: list[Letter], on: Effective | None) -> RunningTurn:
            offered = tools if harness.kind.has_tools else None
            kept, readable = (
                None if handle else memory,
                spec.workdir if harness.reads_files else None,
            )
            return RunningTurn(
                name, journal, events, settings, holds, alerts, header, questions, new_meter(),
                inbox, offered, kept, readable, handle, batch, on,
            )  # fmt: skip

        # The agent's name is no subagent's handle, so under it there is never a history.
        diagnosis = Diagnosis(journal, inbox, harness, partial(subagent_harness, name, name))
        return Conversation(
            spec, link, journal, settings, holds, alerts, header, questions,
            inbox, harness, diagnosis, begin_turn, handle,
        )  # fmt: skip

    # Subagents
    def subagent_conversation(one: Subagent) -> Conversation:
        harness = subagent_harness(one.handle, one.parent)
        return conversation(tree.inboxes[one.handle], harness, for_all, one.handle)

    tree: Tree = Tree(name, link, journal, events, settings, inbox)
    subagents = Subagents(
        journal, events, settings, holds, alerts, header, questions, tree, subagent_conversation
    )

    # Tools
    for_all: Toolbox = Toolbox(
        SendMessage(sender, journal, outbox, TreeMail(journal, events, settings, tree, subagents)),
        SpawnSubagent(sender, settings, subagents),
        ListSubagents(sender, settings, subagents),
        StopSubagent(sender, settings, subagents),
        AskOperator(questions),
        *_harness_class(spec.kind).tools_for(spec, sandbox),
    )
    not_for_subagents = [Peer(name, link, reader, settings, own_asks)]
    _check_program_tools(program_tools, for_all.with_tools(*not_for_subagents), spec.kind)
    for_all = for_all.with_tools(*program_tools)
    toolbox = for_all.with_tools(*not_for_subagents)

    # The agent's own turns
    persona = Persona(name, prompts.system(name, spec.config.prompt), toolbox.definitions)
    harness = _harness_class(spec.kind)(spec, journal, sandbox, persona)
    stored = StoredMemory(name, spec.kind.name, link)
    memory = MemoryKeeper(
        link, journal, events, settings, alerts, incidents, stored, harness.memory
    )
    attachment = Attachment(name, link, events, settings, holds, header, harness, new_meter)
    firings = Firings(
        link, mailbox, sender, events, settings, progress, alerts, incidents, header, inbox
    )
    idle = Idle(spec, link, sender, journal, inbox)
    own = conversation(inbox, harness, toolbox, None)
    loop = TurnLoop(
        spec, link, mailbox, sender, journal, settings, progress, holds, alerts, header,
        transcript, inbox, outbox, firings, idle, own, memory, attachment,
    )  # fmt: skip
    aside = SideConversations(
        name, link, sender, mailbox, journal, events, settings, holds, harness, memory, new_meter
    )
    dispatch = Dispatch(
        name, mailbox, journal, events, progress, alerts, inbox, dead_letters, own_asks,
        aside.answer_ask,
    )  # fmt: skip
    return Agent(
        spec, link, mailbox, events, sender, settings, progress, holds, alerts, header,
        transcript, outbox, dead_letters, dispatch, host_questions, gateway, harness, own, loop,
        subagents, toolbox, memory, attachment,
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
