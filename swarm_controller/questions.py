"""What agents have asked a person, and answering it."""

from collections.abc import Container, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import msgspec

from swarm_controller import controls, mailboxes, progress
from swarm_wire.agent_control import AgentControl
from swarm_wire.agent_progress import MAX_ANSWER_CHARS, NO, YES, Question, QuestionKind
from swarm_wire.client.fan_out import fan_out
from swarm_wire.client.link import Link
from swarm_wire.codec import mended
from swarm_wire.errors import InvalidInput, SwarmError, Undecodable
from swarm_wire.names import is_name

_YES = (YES, "y", "allow", "approve", "ok")
_NO = (NO, "n", "deny")


@dataclass(frozen=True)
class OpenQuestion:
    agent: str
    question: Question

    def to_json(self) -> dict[str, Any]:
        return {"agent": self.agent, **msgspec.to_builtins(self.question)}


def agent_of(question_id: str) -> str:
    agent, colon, _ = question_id.partition(":")
    if not (colon and is_name(agent)):
        raise InvalidInput(f"{question_id[:80]!r} is no question's id; `questions` shows them")
    return agent


async def find(link: Link, agents: list[str]) -> list[OpenQuestion]:
    now = await progress.now(link)

    async def of(agent: str) -> list[OpenQuestion]:
        asked = (await progress.read(link, agent)).questions
        answered: Container[str] = ()
        with suppress(Undecodable):  # One agent's nonsense must not hide the others.
            answered = (await mailboxes.read_control(link, agent)).answers if asked else ()
        return [
            OpenQuestion(agent, question)
            for question in asked
            # With another agent's id on it, it could draw a yes that was meant for itself.
            if question.id.startswith(f"{agent}:")
            and question.id not in answered
            and now < question.deadline
        ]

    found = [one for some in await fan_out(of, agents) for one in some]
    return sorted(found, key=lambda one: one.question.asked_at)


async def answer(link: Link, agent: str, question_id: str, text: str) -> str:
    now = await progress.now(link)
    earlier = (await mailboxes.read_control(link, agent)).answers
    asked = {question.id: question for question in (await progress.read(link, agent)).questions}
    if (question := asked.get(question_id)) is None:
        raise SwarmError(
            f"no question {question_id[:80]} is open; see `swarm-controller questions`"
        )
    if now >= question.deadline:
        raise SwarmError(f"the deadline of {question_id} has passed, which meant no")
    text = typed_answer(question, text)
    # Only those from before that read are known to be closed, and not just newer than it.
    taken = earlier.keys() - asked.keys()

    def edit(control: AgentControl) -> Mapping[str, object]:
        if question_id in control.answers:
            raise SwarmError(
                f"{question_id} was answered already: {control.answers[question_id]!r}"
            )
        kept = {key: value for key, value in control.answers.items() if key not in taken}
        return {"answers": kept | {question_id: text}}

    await controls.write(link, agent, edit)
    return text


def typed_answer(question: Question, text: str) -> str:
    text = mended(text.strip())
    if not 0 < len(text) <= MAX_ANSWER_CHARS:
        raise InvalidInput(f"an answer has 1 to {MAX_ANSWER_CHARS} characters")
    if question.kind == QuestionKind.PERMISSION:
        word, *why = text.split(maxsplit=1)
        word = word.lower().rstrip(".,:;!")
        if word in _YES and not why:
            return YES
        if word in _NO:
            return ", ".join([NO, *why])
        raise InvalidInput("answer a permission with `yes` alone, or with `no` and any reason")
    if text in question.options:
        return text
    return next((option for option in question.options if option.lower() == text.lower()), text)
