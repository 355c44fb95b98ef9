"""`ask_operator`."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import msgspec

from hive_agent.core.toolbox import Arguments, Call, Definition, ToolError
from hive_agent.turn.operator_questions import Questions, QuestionUnanswered
from swarm_wire.agent_progress import MAX_QUESTION_CHARS, QuestionKind

_DESCRIPTION = """\
Put a `question` to the person who runs this swarm, and wait for the answer, which may take \
minutes. Ask only for a decision that is theirs to make, and say all that they need to make it. \
`options` are answers to choose from; they may give another. No answer in time means no."""

Option = Annotated[str, msgspec.Meta(min_length=1, max_length=200)]


class AskArguments(Arguments):
    question: Annotated[str, msgspec.Meta(max_length=MAX_QUESTION_CHARS)]
    options: Annotated[list[Option], msgspec.Meta(max_length=10)] | None = None


@dataclass
class AskOperator:
    definition: ClassVar = Definition("ask_operator", _DESCRIPTION, AskArguments)

    questions: Questions

    async def call(self, arguments: AskArguments, call: Call) -> dict[str, object]:
        if not arguments.question.strip():
            raise ToolError(self.definition.bad_arguments, "The question is blank. Ask something.")
        try:
            answer = await self.questions.ask(
                QuestionKind.QUESTION,
                arguments.question,
                tuple(arguments.options or ()),
                call.caller,
            )
        except QuestionUnanswered as error:
            return {"answered": False, "answer": "no", "reason": str(error)}
        return {"answered": True, "answer": answer}
