"""What agents have asked a person."""

from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import msgspec

from swarm_controller.store import mailboxes, progress
from swarm_wire.agent_progress import Question
from swarm_wire.client.fan_out import fan_out
from swarm_wire.client.link import Link
from swarm_wire.errors import InvalidInput, Undecodable
from swarm_wire.names import is_name


@dataclass(frozen=True)
class OpenQuestion:
    agent: str
    question: Question

    def to_json(self) -> dict[str, Any]:
        return {"agent": self.agent, **msgspec.to_builtins(self.question)}


def agent_of(question_id: str) -> str:
    agent, colon, _ = question_id.partition(":")
    if not (colon and is_name(agent)):
        raise InvalidInput(f"{question_id[:80]!r} is no question's id", "`questions` shows them")
    return agent


async def find_questions(link: Link, agents: list[str]) -> list[OpenQuestion]:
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
