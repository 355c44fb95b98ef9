"""Starts subagents, runs their turns, and tells each parent what became of its children.

A subagent runs, and so holds a place under `max_subagents`, from a start until its next answer. A
spawn that finds no place is refused. Mail that would wake a subagent waits for one.
"""

import secrets
from collections.abc import Callable
from dataclasses import dataclass, field

import anyio
from anyio.abc import TaskGroup
from msgspec.structs import replace

from hive_agent.core import prompts
from hive_agent.core.hive_queue import Slot
from hive_agent.core.journal import Journal
from hive_agent.core.toolbox import Call, ToolError
from hive_agent.core.wakeup import Wakeup, wait_for_any
from hive_agent.harness.protocol import Outcome
from hive_agent.mail import batching
from hive_agent.mail.inbox import Letter
from hive_agent.state.alerts import Alerts
from hive_agent.state.header import HeaderPublisher
from hive_agent.state.holds import Holds
from hive_agent.state.settings import LiveSettings
from hive_agent.subagents import policy
from hive_agent.subagents.tree import MAX_SUBAGENTS_KEPT, End, Subagent, Tree
from hive_agent.turn.conversation import Conversation
from hive_agent.turn.operator_questions import Questions
from hive_agent.turn.running_turn import RunningTurn
from hive_agent.turn.transitions import is_handled
from swarm_wire.agent_events import EventType
from swarm_wire.agent_mail import MAX_ASK_ANSWER_CHARS, Mail, Mode
from swarm_wire.alerts import Alert, AlertCode
from swarm_wire.client.event_log import EventLog
from swarm_wire.client.ledger import Sent
from swarm_wire.errors import SubagentCode


@dataclass
class _Running:
    conversation: Conversation
    slot: Slot
    scope: anyio.CancelScope = field(default_factory=anyio.CancelScope)


@dataclass
class Subagents:
    journal: Journal
    events: EventLog
    settings: LiveSettings
    holds: Holds
    alerts: Alerts
    header: HeaderPublisher
    questions: Questions
    tree: Tree
    new_conversation: Callable[[Subagent], Conversation]
    agents_slot: Slot
    new_slot: Callable[[], Slot]

    def __post_init__(self) -> None:
        self._slot_left = Wakeup()
        self._running: dict[str, _Running] = {}
        self.one_ended = Wakeup()
        self.tree.give_up = self._give_up

    def state(self, handle: str) -> str:
        end = self.tree.subagents[handle].end
        if handle in self._running and end is not End.STOPPED:
            return "running"
        return "queued" if end is None or self.tree.has_work(handle) else end

    def why_it_cannot_wake(self, handle: str) -> str | None:
        settings, model = self.settings, self.tree.subagents[handle].model
        most = None if handle in self._running else settings.inference.max_subagents
        return policy.why_it_cannot_run(model, settings.subagent_models, most)

    async def spawn(self, task: Mail, model: str | None, call: Call) -> Subagent:
        """Raises `ToolError`. The same call gets the same subagent."""
        tree, parent = self.tree, call.subagent or self.tree.root
        await self.settings.read()
        # Nothing awaits from here on, so no two spawns can take the same place.
        for subagent in tree.subagents.values():
            if subagent.task_id == task.id:
                return subagent
        if call.subagent and tree.subagents[parent].end is End.STOPPED:
            raise ToolError(SubagentCode.UNKNOWN_SUBAGENT, "You were stopped. End your turn.")
        most = self.settings.inference.max_subagents
        policy.check_start(len(self._running), most, tree.depth_below(parent), call.rounds + 1)
        model = policy.choose_model(model, call.model, self.settings.subagent_models)
        if not tree.make_room(busy=self._running.__contains__):
            advice = (
                f"The tree holds {MAX_SUBAGENTS_KEPT} subagents. End your turn to take results."
            )
            raise ToolError(SubagentCode.TOO_MANY, advice)
        with self.journal.transaction():
            subagent = tree.add(parent, model, task)
            tree.post(subagent.handle, parent, task, call.rounds + 1, prompts.TASK)
            sent = Sent.of(subagent.handle, task, call.chain.turn, accepted=True)
            self.journal.record(task.id, sent)
        self._start(subagent)
        return subagent

    async def stop(self, handle: str, by: str) -> list[str]:
        """With all below it. Returns their handles once their places are free."""
        subagent = self.tree.subagents[handle]
        stopped = self._stop([subagent, *self.tree.below(handle)], by)
        if stopped and subagent.parent != by:
            self.tree.tell(subagent.parent, prompts.stopped(stopped, by), subagent.origin)
        while self._running.keys() & stopped:
            await self.one_ended.wait()
        return stopped

    def interrupt(self) -> None:
        """Stops all that have work. No turn starts because of it."""
        tree = self.tree
        busy = [s for s in tree.below(tree.root) if self.state(s.handle) in ("running", "queued")]
        if stopped := self._stop(busy, "the operator"):
            tree.tell(tree.root, prompts.stopped(stopped, "the operator"))

    @property
    def are_at_work(self) -> bool:
        return bool(self._running) or any(map(self.tree.has_work, self.tree.subagents))

    def dismiss_after(self, number: int, by: str) -> None:
        """Stops those that were spawned since, and drops what they have told the agent."""
        later = {handle: one for handle, one in self.tree.subagents.items() if one.number > number}
        if later:
            self._stop(list(later.values()), by)
            inbox = self.tree.root_inbox
            inbox.mark_done([letter for letter in inbox.letters if letter.sender in later])

    async def until_none_runs(self) -> None:
        while self._running:
            await self.one_ended.wait()

    def recover(self, tasks: TaskGroup) -> None:
        """Call it once, before any turn. Those that were cut short will run again by themselves."""
        self._tasks = tasks
        with self.journal.transaction():
            self.tree.load()
            for subagent in self.tree.subagents.values():
                letters = self.tree.inboxes[subagent.handle].letters
                if cut_short := [letter for letter in letters if self._was_cut_short(letter)]:
                    self._report(subagent, cut_short, prompts.restarted(subagent.handle))

    async def wake_forever(self) -> None:
        while True:
            self.questions.withdraw_strays(self.tree.subagents)
            if self._next_to_wake():
                await self.settings.read()
                while subagent := self._next_to_wake():
                    if not self._give_up_if_barred(subagent.handle):
                        self._start(subagent)
            await wait_for_any(self.tree.root_inbox.changed, self.holds.changed, self.one_ended)

    def _was_cut_short(self, letter: Letter) -> bool:
        return letter.attempts > 0 and self.journal.past(letter.key).failure is None

    def _next_to_wake(self) -> Subagent | None:
        if not (self.tree.subagents and self.holds.may_start):
            return None
        most = self.settings.inference.max_subagents
        room = policy.has_room(len(self._running), most)
        asleep = (s for s in self.tree.subagents.values() if s.handle not in self._running)
        called = (subagent for subagent in asleep if self.tree.has_work(subagent.handle))
        return next((s for s in called if room or self.why_it_cannot_wake(s.handle)), None)

    def _give_up_if_barred(self, handle: str) -> bool:
        if why := self.why_it_cannot_wake(handle):
            self._give_up_all(handle, why)
        return why is not None

    def _give_up_all(self, handle: str, why: str) -> None:
        inbox = self.tree.inboxes[handle]
        for letter in inbox.letters:
            inbox.give_up(letter, why)

    def _start(self, subagent: Subagent) -> None:
        handle = subagent.handle
        self._running[handle] = _Running(self.new_conversation(subagent), self.new_slot())
        self.header.show(subagents=len(self._running))
        self.events.add(
            EventType.SUBAGENT_STARTED,
            subagent=handle,
            sender=subagent.parent,
            to=handle,
            model=subagent.model,
            text=subagent.task,
        )
        self._tasks.start_soon(self._run, subagent)

    async def _run(self, subagent: Subagent) -> None:
        handle = subagent.handle
        running = self._running[handle]
        try:
            with running.scope:
                while self.tree.has_work(handle):
                    parked = running.conversation.parked
                    alert = _parked_alert(handle, parked.reason) if parked else None
                    self.alerts.set("parked", alert, subagent=handle)
                    if not running.conversation.next_batch():
                        self._leave(running.slot)
                        await running.conversation.wait()
                    elif not running.slot.take(at_once=self._one_may_skip_the_queue):
                        await running.conversation.wait(
                            also=[running.slot.changed, self.agents_slot.changed, self._slot_left]
                        )
                    elif await self._take_turn(subagent, running.conversation):
                        break
        finally:
            self._leave(running.slot)
            del self._running[handle]
            self.one_ended.notify()
            self.alerts.end_those_of(handle)
            self.header.show(subagents=len(self._running))

    @property
    def _one_may_skip_the_queue(self) -> bool:
        """An agent that waits for its subagents could otherwise hold its slot for ever."""
        has_one_at_work = any(one.slot.is_held for one in self._running.values())
        return self.agents_slot.is_held and not has_one_at_work

    def _leave(self, slot: Slot) -> None:
        slot.leave()
        self._slot_left.notify()

    async def _take_turn(self, subagent: Subagent, conversation: Conversation) -> bool:
        """Returns whether it has answered."""
        handle = subagent.handle
        await self.settings.read()
        if self._give_up_if_barred(handle) or not (batch := conversation.next_batch()):
            return False
        with self.holds.working():
            try:
                on = replace(self.settings.effective, model=subagent.model)
                turn, outcome = await conversation.run(batch, on)
            finally:
                # Before its parent hears of it, and may want its place.
                await conversation.harness.close()
            if self.tree.subagents[handle].end is End.STOPPED:
                self.tree.drop_mail(handle, "subagent_stopped")
            elif is_handled(outcome):
                self._finish(subagent, turn, outcome)
            elif outcome.no_such_model:  # No setting of the operator's would mend it.
                self._give_up_all(handle, outcome.text)
        return is_handled(outcome)

    def _finish(self, subagent: Subagent, turn: RunningTurn, outcome: Outcome) -> None:
        handle, text = subagent.handle, outcome.text[:MAX_ASK_ANSWER_CHARS]
        at_work = sum(self.state(s.handle) not in tuple(End) for s in self.tree.below(handle))
        notice = prompts.finished(
            handle, at_work, cut=text != outcome.text, verdict=outcome.verdict
        )
        with self.journal.transaction():
            self.tree.inboxes[handle].mark_done(turn.letters)
            self.tree.end(handle, End.FINISHED)
            self._report(subagent, turn.letters, notice, text)

    def _give_up(self, handle: str, letter: Letter, why: str) -> None:
        """The parent gets the mail in its place, so that no result from below is lost."""
        subagent = self.tree.subagents[handle]
        with self.journal.transaction():
            self.tree.inboxes[handle].mark_done([letter])
            if subagent.end is End.STOPPED:
                return
            self.tree.end(handle, End.FAILED, why)
            self.questions.withdraw(handle)
            unread = "" if letter.sender == subagent.parent else letter.mail.body
            notice = prompts.failed(handle, why, unread_from=letter.sender if unread else None)
            self._report(subagent, [letter], notice, unread)

    def _report(self, subagent: Subagent, cause: list[Letter], notice: str, text: str = "") -> None:
        """It keeps the hop and the origin of the mail that led to it, and meets no limit."""
        hop, origin = batching.hop(cause), cause[0].mail.origin
        mail = Mail(secrets.token_hex(12), text, Mode.STEER, hop, origin)
        to: str | None = subagent.parent
        while to in self.tree.subagents and self.tree.subagents[to].end is End.STOPPED:
            to = self.tree.parent_of(to)
        rounds = max(letter.rounds for letter in cause)
        self.tree.post(to or self.tree.root, subagent.handle, mail, rounds, notice)

    def _stop(self, subagents: list[Subagent], by: str) -> list[str]:
        handles = [subagent.handle for subagent in subagents if subagent.end is not End.STOPPED]
        with self.journal.transaction():
            for handle in handles:
                self.tree.end(handle, End.STOPPED, f"by {by}")
                self.tree.drop_mail(handle, "subagent_stopped")
                self.questions.withdraw(handle)
                if handle in self._running:
                    self._running[handle].scope.cancel()
        return handles


def _parked_alert(handle: str, why: str) -> Alert:
    mend = "mend that cause, or stop it with `interrupt`"
    return Alert(AlertCode.SUBAGENT_PARKED, f"{handle} is parked: {why}", mend)
