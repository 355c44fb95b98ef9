"""Answers what an agent has asked a person."""

from collections.abc import Mapping

from swarm_controller.actions import grants
from swarm_controller.store import control_keys, mailboxes, progress
from swarm_wire.agent_control import AgentControl
from swarm_wire.agent_progress import ALWAYS, MAX_ANSWER_CHARS, NO, YES, Question, QuestionKind
from swarm_wire.client.link import Link
from swarm_wire.codec import encodable
from swarm_wire.errors import InvalidInput, SwarmError

_YES = (YES, "y", "allow", "approve", "ok")
_NO = (NO, "n", "deny")


async def answer(link: Link, agent: str, question_id: str, text: str) -> str:
    now = await progress.now(link)
    earlier = (await mailboxes.read_control(link, agent)).answers
    asked = {question.id: question for question in (await progress.read(link, agent)).questions}
    if (question := asked.get(question_id)) is None:
        raise SwarmError(
            f"no question {question_id[:80]} is open", "see `swarm-controller questions`"
        )
    if now >= question.deadline:
        raise SwarmError(f"the deadline of {question_id} has passed, which meant no")
    text = parse_answer(question, text)
    # Only those from before that read are known to be closed, and not just newer than it.
    taken = earlier.keys() - asked.keys()

    def edit(control: AgentControl) -> Mapping[str, object]:
        if question_id in control.answers:
            raise SwarmError(
                f"{question_id} was answered already: {control.answers[question_id]!r}"
            )
        kept = {key: value for key, value in control.answers.items() if key not in taken}
        for_good = question.kind != QuestionKind.QUESTION and text == ALWAYS
        granted = grants.granting(question, control) if for_good else {}
        return {"answers": kept | {question_id: text}, **granted}

    await control_keys.change(link, "answer", [agent], edit, question)
    return text


def parse_answer(question: Question, text: str) -> str:
    text = encodable(text.strip())
    if not 0 < len(text) <= MAX_ANSWER_CHARS:
        raise InvalidInput(f"an answer has 1 to {MAX_ANSWER_CHARS} characters")
    if question.kind in (QuestionKind.PERMISSION, QuestionKind.HOST):
        word, *why = text.split(maxsplit=1)
        word = word.lower().rstrip(".,:;!")
        if word in _YES and not why:
            return YES
        if word == ALWAYS and not why:
            return ALWAYS
        if word in _NO:
            return ", ".join([NO, *why])
        raise InvalidInput(
            "answer a permission with `yes` or `always` alone, or with `no` and any reason"
        )
    if text in question.options:
        return text
    return next((option for option in question.options if option.lower() == text.lower()), text)
