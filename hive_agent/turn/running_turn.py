"""One turn: the mail that it has taken, and what the harness may ask of the agent meanwhile."""

import json
import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import InitVar, dataclass
from pathlib import Path
from typing import Any

import anyio
from msgspec.structs import replace

from hive_agent.core import prompts
from hive_agent.core.journal import Journal
from hive_agent.core.task_at_hand import TaskAtHand
from hive_agent.core.toolbox import Call, Caller, Toolbox, ToolResult, turn_is_over
from hive_agent.mail import batching
from hive_agent.mail.files import as_a_file
from hive_agent.mail.inbox import Inbox, Letter
from hive_agent.state.alerts import Alerts
from hive_agent.state.header import HeaderPublisher
from hive_agent.state.holds import Holds
from hive_agent.state.memory import MemoryKeeper
from hive_agent.state.settings import LiveSettings
from hive_agent.turn.meter import Meter
from hive_agent.turn.operator_questions import Questions, QuestionUnanswered
from swarm_wire import envelope
from swarm_wire.agent_control import MAX_GRANT_CHARS
from swarm_wire.agent_events import EventType
from swarm_wire.agent_inference import Effective
from swarm_wire.agent_mail import Origin
from swarm_wire.agent_memory import Unfinished
from swarm_wire.agent_progress import ALWAYS, MAX_QUESTION_CHARS, NO, YES, QuestionKind
from swarm_wire.agent_state import TurnState
from swarm_wire.alerts import Alert
from swarm_wire.client.event_log import EventLog
from swarm_wire.client.mailbox import MailKey
from swarm_wire.client.sender import Chain

_REMEMBER_SECONDS = 0.5


@dataclass
class RunningTurn:
    """Is the harness's `Turn`."""

    agent: str
    journal: Journal
    events: EventLog
    settings: LiveSettings
    holds: Holds
    alerts: Alerts
    header: HeaderPublisher
    questions: Questions
    meter: Meter
    inbox: Inbox
    toolbox: Toolbox | None
    memory: MemoryKeeper | None
    readable: Path | None
    """The workdir, if the model can read files."""
    handle: str | None
    """None unless it is a subagent's."""
    batch: InitVar[list[Letter]]
    subagent_on: InitVar[Effective | None]

    def __post_init__(self, batch: list[Letter], subagent_on: Effective | None) -> None:
        self._waits: set[anyio.CancelScope] = set()
        self._ended = False
        self.id = secrets.token_hex(6)
        self.chain = Chain(origin=batch[0].mail.origin, turn=self.id)
        causes = batching.causes(batch)
        # The same when the turn runs again, so that a repeated tool call keeps its message id.
        self._key = "/".join(causes[0].key)
        earlier = dict.fromkeys(turn for letter in causes for turn in letter.earlier_turns)
        self.letters: list[Letter] = []
        self.is_retry = batch[0].attempts > 0
        self._on_trial = batching.on_trial(batch[0])
        sent = [one for turn in earlier for one in self.journal.sent_in(turn)]
        guest = self.chain.origin is Origin.GUEST
        self._caller = Caller(self.handle, guest, tuple(letter.mail.id for letter in causes))
        asked = self.questions.left_open(self._caller)
        notice = f"{prompts.retry_notice(sent, asked)}\n\n" if earlier or asked else ""
        self.prompt = self._given_up() + notice + self._take(batch)
        self.on = subagent_on or self.header.begin_turn(self.id)

    @property
    def task(self) -> TaskAtHand | None:
        return self.meter.task

    @property
    def mail(self) -> set[MailKey]:
        return {letter.key for letter in self.letters}

    def steer(self) -> str | None:
        if self._on_trial or self.holds.stopping:
            return None
        joining = batching.steering(self.inbox.waiting(), self.chain.origin)
        return self._take(joining) if joining else None

    async def remember(self) -> None:
        if self.memory:
            await self.memory.saved_within(_REMEMBER_SECONDS)

    async def call_tool(self, name: str, arguments: Mapping[str, Any], call_id: str) -> ToolResult:
        assert self.toolbox is not None
        rounds = max(letter.rounds for letter in self.letters)
        call = Call(f"{self._key}/{call_id}", self.chain, self._caller, self.on.model, rounds)
        with self._until_the_end():
            await anyio.lowlevel.checkpoint_if_cancelled()
            return await self.toolbox.call(name, arguments, call)
        return turn_is_over(name)

    @property
    def granted_rules(self) -> Sequence[str]:
        return self.settings.control.granted_rules

    async def refuses(
        self, tool: str, arguments: Mapping[str, Any], rules: Sequence[str]
    ) -> str | None:
        grants = tuple(rules) if sum(map(len, rules)) <= MAX_GRANT_CHARS else ()
        text = f"{tool} {json.dumps(arguments, ensure_ascii=False)}"
        if len(text) > MAX_QUESTION_CHARS:  # What was cut off would be approved unseen.
            return "This needs the operator's approval, and is too long to show. Make it smaller."
        with self._until_the_end():
            try:
                answer = await self.questions.ask(
                    QuestionKind.PERMISSION,
                    text.encode(errors="backslashreplace").decode(),
                    (YES, ALWAYS, NO) if grants else (YES, NO),
                    self._caller,
                    grants,
                )
            except QuestionUnanswered as error:
                return f"Permission was denied. {error}"
            refusal = f"Permission was denied. The operator said: {answer}"
            return None if answer in (YES, ALWAYS) else refusal
        return "The turn is over."

    def runs_on(self, model: str, effort: str) -> None:
        if self.handle is None:
            self.header.show_in_effect(self.on, replace(self.on, model=model, effort=effort))

    def saw_text(self, text: str) -> None:
        if text.strip():
            self.log(EventType.SAID, text=text)

    def saw_tool_call(
        self, name: str, arguments: Mapping[str, Any], call_id: str, reason: str | None = None
    ) -> None:
        if memory := self.memory:
            memory.set_unfinished(replace(memory.unfinished, mail=self._caller.mail[0]))
        text = json.dumps(arguments, ensure_ascii=False)
        self.log(EventType.TOOL_CALL, tool=name, text=text, call=call_id, reason=reason)

    def saw_tool_result(self, call_id: str, result: ToolResult) -> None:
        code = "error" if result.is_error else None
        self.log(EventType.TOOL_RESULT, call=call_id, code=code, text=result.text)

    def warn(self, code: str, text: str) -> None:
        self.log(EventType.WARNING, code=code, text=text)

    def alert(self, topic: str, *alerts: Alert | None) -> None:
        self.alerts.set(topic, *alerts, subagent=self.handle)

    def set_compacting(self, compacting: bool) -> None:
        if self.handle is None:
            self.header.enter(TurnState.COMPACTING if compacting else TurnState.THINKING)

    def end(self) -> None:
        self._ended = True
        for scope in self._waits:
            scope.cancel()

    def log(self, event: EventType, **fields: Any) -> None:
        self.events.add(event, turn=self.id, subagent=self.handle, **self._of_task, **fields)

    def log_mail(self, event: EventType, letter: Letter, **fields: Any) -> None:
        to = self.handle or self.agent
        fields |= self._of_task
        self.events.add_mail(event, letter.sender, to, letter.mail, turn=self.id, **fields)

    @property
    def _of_task(self) -> dict[str, str]:
        return {"task": self.task.id} if self.task else {}

    @contextmanager
    def _until_the_end(self) -> Iterator[None]:
        """A harness may call from a task of its own, which the end of the turn does not reach."""
        with anyio.CancelScope() as scope:
            self._waits.add(scope)
            if self._ended:
                scope.cancel()
            try:
                yield
            finally:
                self._waits.remove(scope)

    def _given_up(self) -> str:
        """Tells the model to leave any work whose mail is gone, wherever that happened."""
        if self.memory is None:
            return ""
        left = self.memory.unfinished
        is_gone = left.mail and all(one.mail.id != left.mail for one in self.inbox.letters)
        given_up = left.given_up or ("dropped" if is_gone else None)
        self.memory.set_unfinished(Unfinished(None if is_gone else left.mail, given_up))
        return f"{envelope.swarm_notice(prompts.GIVEN_UP[given_up])}\n\n" if given_up else ""

    def _take(self, letters: list[Letter]) -> str:
        self.journal.take(self.id, [letter.key for letter in letters])
        for letter in letters:
            letter.taken = True
        self.letters += letters
        self.chain.hop = batching.hop(self.letters)
        for letter in letters:
            facts = {"notice": letter.notice, "replayed": letter.mail.replayed}
            if letter.observation:
                facts["text"] = f"{letter.mail.body}\n\n{letter.observation}"
            attempt = max(letter.attempts, 1) + 1 if letter.earlier_turns else None
            self.log_mail(EventType.TAKEN, letter, attempt=attempt, **facts)
        return "\n\n".join(map(self._render, letters))

    def _render(self, letter: Letter) -> str:
        hint = self.toolbox is not None and letter.notice is None
        mail, notice = letter.mail, letter.notice
        if mail.as_file and self.readable:
            mail, notice = as_a_file(mail, self.readable)
        shown = mail.body and envelope.render(letter.sender, mail, reply_hint=hint)
        seen = letter.observation and envelope.observation(letter.observation)
        return "\n".join(filter(None, (notice and envelope.swarm_notice(notice), shown, seen)))
