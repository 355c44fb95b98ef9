"""Which harness and which tools the agent gets, and each of its subagents."""

from collections.abc import Callable, Iterable

from hive_agent import prompts
from hive_agent.harness import Harness, Role
from hive_agent.harness.api import ApiHarness
from hive_agent.harness.api_calls import IDLE, REPORT_DONE
from hive_agent.harness.claude import ClaudeHarness
from hive_agent.harness.command import CommandHarness
from hive_agent.parts import Parts
from hive_agent.spec import Spec
from hive_agent.subagents.tree import Subagent, journal_prefix
from hive_agent.tools import Definition, Tool
from hive_agent.tools.ask_operator import AskOperator
from hive_agent.tools.exec import Exec
from hive_agent.tools.function import FunctionTool
from hive_agent.tools.peer import Peer
from hive_agent.tools.send_message import SendMessage
from hive_agent.tools.subagents import ListSubagents, SpawnSubagent, StopSubagent
from swarm_wire.errors import InvalidInput

_FOR_ALL = (SendMessage, SpawnSubagent, ListSubagents, StopSubagent, AskOperator)


def own_harness(parts: Parts) -> Harness:
    name, tools = parts.spec.name, [*_for_all(parts.spec), Peer.definition]
    return _harness(parts, Role(name, prompts.system(name, parts.spec.config.prompt), tools))


def subagent_harness(parts: Parts, subagent: Subagent) -> Harness:
    handle, tools = subagent.handle, _for_all(parts.spec)
    system = prompts.subagent_system(handle, subagent.parent, parts.spec.config.prompt)
    return _harness(parts, Role(handle, system, tools, journal_prefix(handle), is_subagent=True))


def added_tools(spec: Spec) -> list[Tool]:
    """Those that not every agent has."""
    has_exec = spec.config.chosen_harness == "api" and spec.config.api.exec
    return [*([Exec(spec)] if has_exec else []), *spec.program_tools]


def program_tools(functions: Iterable[Callable[..., object]], spec: Spec) -> list[Tool]:
    """Raises `InvalidInput`."""
    tools: list[Tool] = [FunctionTool(function) for function in functions]
    if tools and spec.harness == "command":
        raise InvalidInput("the command harness has no tools; choose api or claude")
    taken = {IDLE.name, REPORT_DONE.name, *(t.definition.name for t in (*_FOR_ALL, Peer, Exec))}
    for name in (tool.definition.name for tool in tools):
        if name in taken:
            raise InvalidInput(f"there is already a tool named {name}; rename the function")
        taken.add(name)
    return tools


def _for_all(spec: Spec) -> list[Definition]:
    return [tool.definition for tool in _FOR_ALL] + [tool.definition for tool in added_tools(spec)]


def _harness(parts: Parts, role: Role) -> Harness:
    match parts.spec.config.chosen_harness:
        case "command":
            return CommandHarness(parts.spec)
        case "api":
            return ApiHarness(parts.spec, parts.journal, role)
        case _:
            return ClaudeHarness(parts.spec, parts.journal, role)
