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

from hive_agent import batching, prompts
from hive_agent.conversation import Conversation
from hive_agent.harness import Harness, Outcome
from hive_agent.inbox import Inbox, Letter
from hive_agent.parts import Parts
from hive_agent.running_turn import RunningTurn
from hive_agent.subagents import policy
from hive_agent.subagents.tree import MAX_SUBAGENTS_KEPT, End, Subagent, Tree
from hive_agent.tools import Call, Toolbox, ToolError
from swarm_wire.agent_events import EventType
from swarm_wire.agent_mail import MAX_ASK_ANSWER_CHARS, Mail, Mode
from swarm_wire.alerts import Alert, AlertCode
from swarm_wire.client.ledger import Sent
from swarm_wire.errors import SubagentCode


@dataclass
class _Running:
    conversation: Conversation
    scope: anyio.CancelScope = field(default_factory=anyio.CancelScope)


class Subagents:
    def __init__(
        self,
        parts: Parts,
        root_inbox: Inbox,
        tasks: TaskGroup,
        equip: Callable[[Subagent], tuple[Harness, Toolbox]],
    ) -> None:
        self._parts = parts
        self._tasks = tasks
        self._equip = equip
        self._running: dict[str, _Running] = {}
        self.tree = Tree(parts, root_inbox, self._give_up)

    def state(self, handle: str) -> str:
        end = self.tree.subagents[handle].end
        if handle in self._running and end is not End.STOPPED:
            return "running"
        return "queued" if end is None or self.tree.has_work(handle) else end

    def why_it_cannot_wake(self, handle: str) -> str | None:
        settings, model = self._parts.settings, self.tree.subagents[handle].model
        most = None if handle in self._running else settings.inference.value.max_subagents
        return policy.why_it_cannot_run(model, settings.subagent_models, most)

    async def spawn(self, task: Mail, model: str | None, call: Call) -> Subagent:
        """Raises `ToolError`. The same call gets the same subagent."""
        parts, tree, parent = self._parts, self.tree, call.subagent or self.tree.root
        await parts.settings.read()
        # Nothing awaits from here on, so no two spawns can take the same place.
        for subagent in tree.subagents.values():
            if subagent.task_id == task.id:
                return subagent
        if call.subagent and tree.subagents[parent].end is End.STOPPED:
            raise ToolError(SubagentCode.UNKNOWN_SUBAGENT, "You were stopped. End your turn.")
        most = parts.settings.inference.value.max_subagents
        policy.check_start(len(self._running), most, tree.depth_below(parent), call.rounds + 1)
        model = policy.choose_model(model, call.model, parts.settings.subagent_models)
        if not tree.make_room(busy=self._running.__contains__):
            advice = (
                f"The tree holds {MAX_SUBAGENTS_KEPT} subagents. End your turn to take results."
            )
            raise ToolError(SubagentCode.TOO_MANY, advice)
        with parts.journal.transaction():
            subagent = tree.add(parent, model, task)
            tree.post(subagent.handle, parent, task, call.rounds + 1, prompts.TASK)
            sent = Sent.of(subagent.handle, task, call.chain.turn, accepted=True)
            parts.journal.record(task.id, sent)
        self._start(subagent)
        return subagent

    async def stop(self, handle: str, by: str) -> list[str]:
        """With all below it. Returns their handles once their places are free."""
        subagent = self.tree.subagents[handle]
        stopped = self._stop([subagent, *self.tree.below(handle)], by)
        if stopped and subagent.parent != by:
            self.tree.tell(subagent.parent, prompts.stopped(stopped, by), subagent.origin)
        while self._running.keys() & stopped:
            await self._parts.bell.wait()
        return stopped

    def interrupt(self) -> None:
        """Stops all that have work. No turn starts because of it."""
        tree = self.tree
        busy = [s for s in tree.below(tree.root) if self.state(s.handle) in ("running", "queued")]
        if stopped := self._stop(busy, "the operator"):
            tree.tell(tree.root, prompts.stopped(stopped, "the operator"))

    def recover(self) -> None:
        """Call it once, before any turn. Those that were cut short will run again by themselves."""
        with self._parts.journal.transaction():
            self.tree.load()
            for subagent in self.tree.subagents.values():
                letters = self.tree.inboxes[subagent.handle].letters
                if cut_short := [letter for letter in letters if self._was_cut_short(letter)]:
                    self._report(subagent, cut_short, prompts.restarted(subagent.handle))

    async def wake_forever(self) -> None:
        while True:
            self._parts.questions.withdraw_strays(self.tree.subagents)
            if self._next_to_wake():
                await self._parts.settings.read()
                while subagent := self._next_to_wake():
                    if not self._dismiss_if_barred(subagent.handle):
                        self._start(subagent)
            await self._parts.bell.wait()

    def _was_cut_short(self, letter: Letter) -> bool:
        return letter.attempts > 0 and self._parts.journal.past(letter.key).failure is None

    def _next_to_wake(self) -> Subagent | None:
        if not (self.tree.subagents and self._parts.brakes.released):
            return None
        most = self._parts.settings.inference.value.max_subagents
        room = policy.has_room(len(self._running), most)
        asleep = (s for s in self.tree.subagents.values() if s.handle not in self._running)
        called = (subagent for subagent in asleep if self.tree.has_work(subagent.handle))
        return next((s for s in called if room or self.why_it_cannot_wake(s.handle)), None)

    def _dismiss_if_barred(self, handle: str) -> bool:
        if why := self.why_it_cannot_wake(handle):
            self._dismiss(handle, why)
        return why is not None

    def _dismiss(self, handle: str, why: str) -> None:
        inbox = self.tree.inboxes[handle]
        for letter in inbox.letters:
            inbox.give_up(letter, why)

    def _start(self, subagent: Subagent) -> None:
        handle, (harness, toolbox) = subagent.handle, self._equip(subagent)
        conversation = Conversation(
            self._parts, self.tree.inboxes[handle], harness, toolbox, handle
        )
        self._running[handle] = _Running(conversation)
        self._parts.presence.show(subagents=len(self._running))
        self._parts.events.add(
            EventType.SUBAGENT_STARTED,
            subagent=handle,
            sender=subagent.parent,
            to=handle,
            model=subagent.model,
            text=subagent.task,
        )
        self._tasks.start_soon(self._run, subagent, harness)

    async def _run(self, subagent: Subagent, harness: Harness) -> None:
        parts, handle = self._parts, subagent.handle
        running = self._running[handle]
        try:
            with running.scope:
                while self.tree.has_work(handle):
                    parked = running.conversation.parked
                    parts.alerts.set(
                        handle, _parked_alert(handle, parked.reason) if parked else None
                    )
                    if not running.conversation.next_batch():
                        await running.conversation.wait()
                    elif await self._take_turn(subagent, running.conversation, harness):
                        break
        finally:
            del self._running[handle]
            parts.alerts.set(handle)
            parts.presence.show(subagents=len(self._running))

    async def _take_turn(
        self, subagent: Subagent, conversation: Conversation, harness: Harness
    ) -> bool:
        """Returns whether it has answered."""
        parts, handle = self._parts, subagent.handle
        await parts.settings.read()
        if self._dismiss_if_barred(handle) or not (batch := conversation.next_batch()):
            return False
        with parts.brakes.working():
            try:
                on = replace(parts.settings.effective, model=subagent.model)
                turn, outcome = await conversation.run(batch, on)
            finally:
                # Before its parent hears of it, and may want its place.
                await harness.close()
            if self.tree.subagents[handle].end is End.STOPPED:
                self.tree.drop_mail(handle, "subagent_stopped")
            elif outcome.handled:
                self._finish(subagent, turn, outcome)
            elif outcome.no_such_model:  # No setting of the operator's would mend it.
                self._dismiss(handle, outcome.text)
        return outcome.handled

    def _finish(self, subagent: Subagent, turn: RunningTurn, outcome: Outcome) -> None:
        handle, text = subagent.handle, outcome.text[:MAX_ASK_ANSWER_CHARS]
        at_work = sum(self.state(s.handle) not in tuple(End) for s in self.tree.below(handle))
        notice = prompts.finished(
            handle, at_work, cut=text != outcome.text, verdict=outcome.verdict
        )
        with self._parts.journal.transaction():
            self.tree.inboxes[handle].mark_done(turn.letters)
            self.tree.end(handle, End.FINISHED)
            self._report(subagent, turn.letters, notice, text)

    def _give_up(self, handle: str, letter: Letter, why: str) -> None:
        """The parent gets the mail in its place, so that no result from below is lost."""
        subagent = self.tree.subagents[handle]
        with self._parts.journal.transaction():
            self.tree.inboxes[handle].mark_done([letter])
            if subagent.end is End.STOPPED:
                return
            self.tree.end(handle, End.FAILED, why)
            self._parts.questions.withdraw(handle)
            unread = "" if letter.sender == subagent.parent else letter.mail.body
            notice = prompts.failed(handle, why, unread_from=letter.sender if unread else None)
            self._report(subagent, [letter], notice, unread)

    def _report(self, subagent: Subagent, cause: list[Letter], notice: str, text: str = "") -> None:
        """It keeps the hop and the origin of the mail that led to it, and meets no guard."""
        hop, origin = batching.hop(cause), cause[0].mail.origin
        mail = Mail(secrets.token_hex(12), text, Mode.STEER, hop, origin)
        to: str | None = subagent.parent
        while to in self.tree.subagents and self.tree.subagents[to].end is End.STOPPED:
            to = self.tree.parent_of(to)
        rounds = max(letter.rounds for letter in cause)
        self.tree.post(to or self.tree.root, subagent.handle, mail, rounds, notice)

    def _stop(self, subagents: list[Subagent], by: str) -> list[str]:
        handles = [subagent.handle for subagent in subagents if subagent.end is not End.STOPPED]
        with self._parts.journal.transaction():
            for handle in handles:
                self.tree.end(handle, End.STOPPED, f"by {by}")
                self.tree.drop_mail(handle, "subagent_stopped")
                self._parts.questions.withdraw(handle)
                if handle in self._running:
                    self._running[handle].scope.cancel()
        return handles


def _parked_alert(handle: str, why: str) -> Alert:
    mend = "mend that cause, or stop it with `interrupt`"
    return Alert(AlertCode.SUBAGENT_PARKED, f"{handle} is parked: {why}", mend)
