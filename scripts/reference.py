"""`./run docs`: writes the manual's tables that follow from the code.

A page asks for one with the lines `<!-- table: NAME -->` and `<!-- end -->`.
"""

import ast
import inspect
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import msgspec
import typer.main
from fastapi.routing import APIRoute

import hive_agent.cli
import swarm_controller.cli
from hive_agent.harness.api.config import ApiConfig
from swarm_controller.cli.app import app as controller_app
from swarm_controller.cli.jobs import JOBS, module_of
from swarm_controller.dashboard import actions, governing, money
from swarm_host.config import projects, receivers, run_keys, schema, servers
from swarm_host.config.harness_kind import Promise
from swarm_host.config.harnesses import HARNESSES
from swarm_host.config.table import Table, default_of, unwrapped
from swarm_wire import audit_log, swarm_pools, swarm_rollouts
from swarm_wire.agent_control import LIMITS, AgentControl
from swarm_wire.alerts import AlertCode
from swarm_wire.stores import MAIL, STORES, NotSaved, OnRemoval, Readers
from swarm_wire.task_states import TaskState

DOCS = Path(__file__).parents[1] / "docs"

_SLOT = re.compile(r"^(<!-- table: (\S+) -->\n).*?^(<!-- end -->)", re.MULTILINE | re.DOTALL)


def filled(page: str) -> str:
    return _SLOT.sub(lambda slot: f"{slot[1]}{_TABLES[slot[2]]()}{slot[3]}", page)


def _table(heading: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def line(cells: Sequence[object]) -> str:
        texts = (" ".join(str(cell).split()).replace("|", r"\|") for cell in cells)
        return f"| {' | '.join(texts)} |\n"

    return line(heading) + "|---" * len(heading) + "|\n" + "".join(map(line, rows))


def _code(words: Iterable[str]) -> str:
    return ", ".join(f"`{word}`" for word in words)


def _docstrings(owner: type) -> dict[str, str]:
    """Python keeps no docstring of an attribute, so they are read from the source."""
    (definition,) = ast.parse(inspect.getsource(owner)).body
    assert isinstance(definition, ast.ClassDef)
    found = {}
    for pair in pairwise(definition.body):
        match pair:
            case (
                ast.AnnAssign(ast.Name(name)) | ast.Assign([ast.Name(name)]),
                ast.Expr(ast.Constant(str(text))),
            ):
                found[name] = text
    return found


# swarm.toml


def _keys(*tables: type[Table]) -> str:
    rows = []
    for table in tables:
        fields = {field.name: field for field in msgspec.structs.fields(table)}
        texts = _docstrings(table)
        for name in table.__annotations__:
            rows.append((f"`{name}`", _default(fields[name]), texts[name] + _bound(fields[name])))
    return _table(("Key", "Default", "Meaning"), rows)


def _default(field: msgspec.structs.FieldInfo) -> str:
    if field.required:
        return "required"
    value = default_of(field)
    return f"`{json.dumps(value)}`" if value or value is False else ""


def _bound(field: msgspec.structs.FieldInfo) -> str:
    bare, rules = unwrapped(field.type)
    if get_origin(bare) is Literal:
        return f" One of {_code(map(str, get_args(bare)))}."
    for rule in (rule for rule in rules if isinstance(rule, msgspec.Meta)):
        if rule.max_length:
            return f" At most {rule.max_length:,} {'characters' if bare is str else 'entries'}."
        return f" From {rule.ge:,} to {rule.le:,}."
    return ""


def _harnesses() -> str:
    kinds = HARNESSES.values()
    reasons = list(dict.fromkeys(why for kind in kinds for why in kind.lacks.values()))

    def cell(why: str | None) -> str:
        if why is None:
            return "yes"
        return f"{'partly' if why.startswith('Only ') else 'no'} ({reasons.index(why) + 1})"

    rows = [(one.value, *(cell(kind.lacks.get(one)) for kind in kinds)) for one in Promise]
    rows += [("Can report that it is `done`", *("yes" if one.reports else "no" for one in kinds))]
    keys = dict.fromkeys(key for kind in kinds for key in kind.keys)
    by_users: dict[tuple[str, ...], list[str]] = {}
    for key in keys:
        users = tuple("yes" if key in kind.keys else "no" for kind in kinds)
        by_users.setdefault(users, []).append(key)
    rows += [(f"Uses {_code(keys)}", *users) for users, keys in by_users.items()]
    notes = "".join(f"{number}. {why}\n" for number, why in enumerate(reasons, 1))
    table = _table(("", *(f"`{kind.name}`" for kind in kinds)), rows)
    return f"{table}\n{notes}"


# Commands


def _controller_commands() -> str:
    swarm_controller.cli.register()
    top: Any = typer.main.get_command(controller_app)
    sections = []
    for job, modules in JOBS.items():
        own = [(n, c) for m in modules for n, c in top.commands.items() if module_of(c) == m]
        sections.append(f"### {job}\n\n{_commands(own, {one.name for one in top.params})}")
    return "\n".join(sections)


def _agent_commands() -> str:
    top: Any = typer.main.get_command(hive_agent.cli.app)
    return _commands([one for one in top.commands.items() if not one[1].hidden], set())


def _commands(commands: Iterable[tuple[str, Any]], common: set[str]) -> str:
    def rows(name: str, command: Any) -> Iterator[tuple[str, str, str]]:
        if inner := getattr(command, "commands", None):
            for word, one in inner.items():
                yield from rows(f"{name} {word}", one)
            return
        arguments = [one for one in command.params if one.param_type_name == "argument"]
        options = [one for one in command.params if one not in arguments and one.name not in common]
        usage = " ".join([name, *map(_argument, arguments)])
        options = [one for one in options if not one.hidden]
        yield (
            f"`{usage}`",
            command.help,
            _code(w for o in options for w in o.opts + o.secondary_opts),
        )

    return _table(("Command", "Does", "Options"), (row for one in commands for row in rows(*one)))


def _argument(argument: Any) -> str:
    word = (argument.metavar or argument.name).upper().removesuffix("...")
    word += "..." * (argument.nargs == -1)
    return word if argument.required else f"[{word}]"


def _limits() -> str:
    rows = [
        (
            f"`--{name.replace('_', '-')}`",
            f"`{json.dumps(getattr(AgentControl(), name))}`",
            "the swarm" if limit.swarm_wide else "each agent",
            limit.help,
        )
        for name, limit in LIMITS.items()
    ]
    return _table(("Option", "Default", "Set for", "Meaning"), rows)


def _posts() -> str:
    rows = []
    routes = [one for module in (actions, money, governing) for one in module.router.routes]
    for route in (one for one in routes if isinstance(one, APIRoute) and one.methods == {"POST"}):
        body = inspect.signature(route.endpoint).parameters.get("body")
        fields = body.annotation.model_fields if body else {}
        required = [name for name, field in fields.items() if field.is_required()]
        optional = [name for name in fields if name not in required]
        rows.append((f"`{route.path}`", _code(required), _code(optional)))
    return _table(("`POST`", "Its body needs", "It may have"), rows)


# The wire


def _alerts() -> str:
    texts = _docstrings(AlertCode)
    return _table(("Code", "Means"), ((f"`{code}`", texts[code.name]) for code in AlertCode))


def _task_states() -> str:
    texts = _docstrings(TaskState)
    return _table(("State", "Means"), ((f"`{state}`", texts[state.name]) for state in TaskState))


def _stores() -> str:
    readers = {
        Readers.NOBODY: "",
        Readers.ITSELF: "that agent",
        Readers.ITS_PEERS: "its peers",
        Readers.EVERYONE: "everyone",
        Readers.MEMBERS: "a project's members",
    }
    keys = {swarm_pools.STREAM: "<key>", swarm_rollouts.STREAM: "<key>", audit_log.STREAM: "log"}
    rows = [
        (
            f"`{one.subject(keys.get(one.name(), '<agent>'))}`",
            f"`{one.name('<agent>')}`",
            "the sender" if one is MAIL else "that agent" if one.agent_writes else "the controller",
            readers[one.readers],
            one.settings.get("max_msgs_per_subject") or one.settings.get("max_msgs") or "",
            "keeps it" if one.on_removal is OnRemoval.KEEP else "drops it",
            f"no: {one.backup.why}" if isinstance(one.backup, NotSaved) else f"`{one.backup.part}`",
        )
        for one in STORES
    ]
    heading = ("Subject", "Stream", "Writer", "Direct get by", "Most for an agent")
    return _table((*heading, "`remove-agent`", "In a backup"), rows)


_TABLES: dict[str, Callable[[], str]] = {
    "agent-keys": partial(_keys, schema.AgentConfig, run_keys.RunKeys),
    "mcp-server-keys": partial(_keys, run_keys.McpServer),
    "api-keys": partial(_keys, ApiConfig),
    "price-keys": partial(_keys, run_keys.Price),
    "observer-keys": partial(_keys, schema.ObserverConfig),
    "controller-keys": partial(_keys, schema.ControllerConfig),
    "broker-keys": partial(_keys, servers.BrokerConfig),
    "node-keys": partial(_keys, servers.NodeConfig),
    "dashboard-keys": partial(_keys, servers.DashboardConfig),
    "notify-keys": partial(_keys, receivers.ReceiverConfig),
    "project-keys": partial(_keys, projects.ProjectConfig),
    "task-states": _task_states,
    "harnesses": _harnesses,
    "controller-commands": _controller_commands,
    "agent-commands": _agent_commands,
    "limits": _limits,
    "posts": _posts,
    "alerts": _alerts,
    "stores": _stores,
}

if __name__ == "__main__":
    for path in DOCS.rglob("*.md"):
        path.write_text(filled(path.read_text()))
