"""`spawn_subagent`, `list_subagents` and `stop_subagent`."""

from dataclasses import dataclass
from typing import Any, ClassVar

from hive_agent.core.toolbox import Arguments, Call, Definition, ToolError
from hive_agent.state.settings import LiveSettings
from hive_agent.subagents.running import Subagents
from hive_agent.subagents.tree import Subagent
from swarm_wire import limits
from swarm_wire.agent_inference import parse_model
from swarm_wire.agent_mail import Mail, Mode, Origin
from swarm_wire.client.sender import Sender
from swarm_wire.errors import InvalidInput, MailRefused, SubagentCode
from swarm_wire.names import listed

_SPAWN = """\
Start a subagent on a `task`, and get its handle at once. It has your tools and your workdir, and \
sees nothing of your conversation, so say all that it needs. Its result comes to you as mail: do \
not wait or poll for it. `model` is by default yours, or else the first that the operator allows. \
Use send_message with its handle to steer it, or to wake it once it has finished."""
_LIST = """\
List the subagents in your tree, each with its parent, state, model and task, and what the \
operator allows."""
_STOP = "Stop for good a subagent that is below you, and all that are below it. It sends no result."


class SpawnArguments(Arguments):
    task: str
    model: str | None = None


class StopArguments(Arguments):
    handle: str


@dataclass
class _SubagentTool:
    sender: Sender
    settings: LiveSettings
    subagents: Subagents

    def _visible(self, member: str, call: Call) -> list[Subagent]:
        """A guest's turn has no business with the operator's subagents."""
        below = self.subagents.tree.below(member)
        return [one for one in below if call.chain.origin in (Origin.OWNER, one.origin)]


class SpawnSubagent(_SubagentTool):
    definition: ClassVar = Definition(
        "spawn_subagent", _SPAWN, SpawnArguments, SubagentCode.INVALID_ARGUMENTS
    )

    async def call(self, arguments: SpawnArguments, call: Call) -> dict[str, str]:
        try:
            limits.check_body(arguments.task, self.settings.control)
            model = parse_model(arguments.model) if arguments.model else None
        except (MailRefused, InvalidInput) as error:
            advice = error.advice if isinstance(error, MailRefused) else f"{error}."
            raise ToolError(SubagentCode.INVALID_ARGUMENTS, advice) from None
        task_id = self.sender.message_id(call.id, arguments.task, model or "")
        task = Mail(task_id, arguments.task, Mode.QUEUE, call.chain.hop, call.chain.origin)
        subagent = await self.subagents.spawn(task, model, call)
        return {"handle": subagent.handle, "model": subagent.model}


class ListSubagents(_SubagentTool):
    definition: ClassVar = Definition(
        "list_subagents", _LIST, Arguments, SubagentCode.INVALID_ARGUMENTS
    )

    async def call(self, arguments: Arguments, call: Call) -> dict[str, Any]:
        settings = self.settings
        rows = [
            {
                "handle": subagent.handle,
                "parent": subagent.parent,
                "state": self.subagents.state(subagent.handle),
                "model": subagent.model,
                "task": subagent.task,
            }
            for subagent in self._visible(self.subagents.tree.root, call)
        ]
        most, models = settings.inference.max_subagents, settings.subagent_models
        return {
            "subagents": rows,
            "max_subagents": "any" if most is None else most,
            "subagent_models": "any" if models is None else models,
        }


class StopSubagent(_SubagentTool):
    definition: ClassVar = Definition(
        "stop_subagent", _STOP, StopArguments, SubagentCode.INVALID_ARGUMENTS
    )

    async def call(self, arguments: StopArguments, call: Call) -> dict[str, list[str]]:
        caller = call.subagent or self.subagents.tree.root
        own = [subagent.handle for subagent in self._visible(caller, call)]
        if arguments.handle not in own:
            advice = f"{arguments.handle[:80]!r} is not below you. You may stop: {listed(own)}."
            raise ToolError(SubagentCode.UNKNOWN_SUBAGENT, advice)
        return {"stopped": await self.subagents.stop(arguments.handle, caller)}
