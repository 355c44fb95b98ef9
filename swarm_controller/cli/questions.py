"""People in the loop."""

from typing import Annotated

import typer

from swarm_controller.cli.app import Common, command
from swarm_controller.cli.arguments import SomeAgents, text_or_stdin
from swarm_controller.cli.telling import asking
from swarm_controller.views.questions import agent_of


@command()
async def questions(common: Common, agents: SomeAgents = None) -> None:
    """Show the questions and permission prompts that wait for you."""
    async with common.connect() as controller:
        found = await controller.questions(agents)
    common.show(
        [one.to_json() for one in found],
        *[line for one in found for line in asking(one.agent, one.question, with_id=True)]
        or ["no open questions"],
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
