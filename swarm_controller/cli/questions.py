"""People in the loop."""

from typing import Annotated

import typer

from swarm_controller.cli.app import Common, command
from swarm_controller.cli.arguments import SomeAgents, text_or_stdin
from swarm_controller.cli.tables import local_time
from swarm_controller.cli.telling import as_permission
from swarm_controller.views.questions import OpenQuestion, agent_of
from swarm_wire.agent_progress import QuestionKind


@command()
async def questions(common: Common, agents: SomeAgents = None) -> None:
    """Show the questions and permission prompts that wait for you."""
    async with common.connect() as controller:
        found = await controller.questions(agents)
    common.show(
        [one.to_json() for one in found],
        *[line for one in found for line in _lines(one)] or ["no open questions"],
    )


@command()
async def answer(
    common: Common,
    question_id: Annotated[str, typer.Argument(metavar="ID", help="As `questions` shows it.")],
    text: Annotated[
        str, typer.Argument(help="For a permission: yes, always or no. - reads standard input.")
    ],
) -> None:
    """Answer a question, or settle a permission prompt."""
    question_id = question_id.strip().lower()
    agent = agent_of(question_id)
    text = text_or_stdin(text)
    async with common.connect() as controller:
        given = await controller.answer(question_id, text)
    common.show({"agent": agent, "id": question_id, "answer": given}, f"{question_id}: {given}")


def _lines(one: OpenQuestion) -> list[str]:
    """The text is whole, and set off so that none of it can pass for a line of ours."""
    question = one.question
    who = (question.subagent or one.agent) + (", working for a guest," if question.guest else "")
    what = "asks" if question.kind == QuestionKind.QUESTION else "asks permission"
    text = question.text if what == "asks" else as_permission(question.text)
    options = [f"  answers: {' / '.join(question.options)}"] if question.options else []
    return [
        f"{question.id}  {who} {what}, until {local_time(question.deadline)}",
        *(f"  | {line}" for line in text.split("\n")),
        *options,
        *(f"  always allows: {grant}" for grant in question.grants),
    ]
