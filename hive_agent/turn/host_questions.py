"""Which hosts an agent may reach, and asking the operator about another.

The program that wanted it is refused at once, since few would wait for a person. If the operator
then allows it, the agent is told.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from anyio.abc import TaskGroup

from hive_agent.core.spec import Spec
from hive_agent.core.toolbox import Caller
from hive_agent.state.progress import ProgressKeeper
from hive_agent.state.settings import LiveSettings
from hive_agent.turn.operator_questions import Questions, QuestionUnanswered
from swarm_wire.agent_mail import Origin
from swarm_wire.agent_progress import ALWAYS, NO, YES, Question, QuestionKind
from swarm_wire.client.recent import Recent

_MAX_OPEN = 4
_MAX_REMEMBERED = 1000
_ANSWER_HOLDS_SECONDS = 3600


@dataclass
class HostQuestions:
    """Is the gateway's `HostPermits`."""

    spec: Spec
    settings: LiveSettings
    progress: ProgressKeeper
    questions: Questions
    on_allowed: Callable[[str, Origin], None]

    def __post_init__(self) -> None:
        self._open: set[str] = set()
        self._answers: Recent[str, tuple[bool, float]] = Recent(_MAX_REMEMBERED)
        """By host, whether it is allowed, and until when that holds."""
        self._tasks: TaskGroup | None = None

    @property
    def rules(self) -> list[str]:
        now = time.monotonic()
        for_now = (rule for rule, (yes, until) in self._answers.items() if yes and now < until)
        return [*self.spec.config.allow_hosts, *self.settings.control.granted_hosts, *for_now]

    def ask(self, rule: str, origin: Origin) -> str:
        if time.monotonic() < self._answers.get(rule, (False, 0))[1]:
            return "The operator was asked, and did not allow it."
        if rule not in self._open:
            if self._tasks is None or len(self._open) >= _MAX_OPEN:
                return "The operator has yet to answer for other hosts."
            text, caller = f"May it connect to {rule}?", Caller(guest=origin is Origin.GUEST)
            try:
                question = self.questions.open(
                    QuestionKind.HOST, text, (YES, ALWAYS, NO), caller, (rule,)
                )
            except QuestionUnanswered as error:
                return str(error)
            self._follow(question, self._tasks)
        return "The operator has been asked. Do not wait for that: you will be told of a yes."

    async def take_up_open_ones(self, tasks: TaskGroup) -> None:
        while not self.progress.caught_up:
            await self.progress.changed.wait()
        self._tasks = tasks
        for question in self.progress.value.questions:
            if question.kind == QuestionKind.HOST and question.grants:
                self._follow(question, tasks)

    def _follow(self, question: Question, tasks: TaskGroup) -> None:
        self._open.add(question.grants[0])
        tasks.start_soon(self._obey, question)

    async def _obey(self, question: Question) -> None:
        rule, answer = question.grants[0], NO
        with suppress(QuestionUnanswered):
            answer = await self.questions.answer_to(question)
        self._open.discard(rule)
        if answer != ALWAYS:  # That is in its control key, from where it can be revoked.
            self._answers[rule] = answer == YES, time.monotonic() + _ANSWER_HOLDS_SECONDS
        if answer in (YES, ALWAYS):
            self.on_allowed(rule, Origin.GUEST if question.guest else Origin.OWNER)
