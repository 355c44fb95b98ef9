"""Which harness and which tools the agent gets, and each of its subagents."""

from hive_agent import prompts
from hive_agent.harness import Harness, Role
from hive_agent.harness.claude import ClaudeHarness
from hive_agent.harness.command import CommandHarness
from hive_agent.parts import Parts
from hive_agent.subagents.tree import Subagent, journal_prefix
from hive_agent.tools.ask_operator import AskOperator
from hive_agent.tools.peer import Peer
from hive_agent.tools.send_message import SendMessage
from hive_agent.tools.subagents import ListSubagents, SpawnSubagent, StopSubagent

_FOR_ALL = (SendMessage, SpawnSubagent, ListSubagents, StopSubagent, AskOperator)


def own_harness(parts: Parts) -> Harness:
    name, tools = parts.spec.name, [tool.definition for tool in (*_FOR_ALL, Peer)]
    return _harness(parts, Role(name, prompts.system(name, parts.spec.config.prompt), tools))


def subagent_harness(parts: Parts, subagent: Subagent) -> Harness:
    handle, tools = subagent.handle, [tool.definition for tool in _FOR_ALL]
    system = prompts.subagent_system(handle, subagent.parent, parts.spec.config.prompt)
    return _harness(parts, Role(handle, system, tools, journal_prefix(handle), is_subagent=True))


def _harness(parts: Parts, role: Role) -> Harness:
    if parts.spec.config.chosen_harness == "command":
        parts.presence.doubt_the_budget("its budget cannot bind: a command's cost is unknown")
        return CommandHarness(parts.spec)
    return ClaudeHarness(parts.spec, parts.journal, role)
