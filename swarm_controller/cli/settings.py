"""What agents run on."""

import inspect
import sys
from collections.abc import Awaitable, Callable, Mapping
from typing import Annotated, Any

import anyio
import msgspec
import typer

from swarm_controller.actions.inference import parse_values
from swarm_controller.cli.app import Common, command
from swarm_controller.cli.arguments import DASHES_ARE_VALUES, Agent, Agents, Timeout, comma_list
from swarm_controller.cli.tables import local_time, table
from swarm_controller.controller import Controller
from swarm_controller.store.counting import for_each
from swarm_controller.views.inference import Change, NotInEffect, why_not
from swarm_host.terminal import note
from swarm_wire.agent_inference import SETTINGS
from swarm_wire.agent_state import Header, TurnState
from swarm_wire.declared import Setting
from swarm_wire.errors import InvalidInput, SwarmError

Wait = Annotated[bool, typer.Option("--wait", help="Return once the agent's header shows it.")]

_STARTING_SECONDS = 3
_YES = inspect.Parameter(
    "yes",
    inspect.Parameter.KEYWORD_ONLY,
    default=False,
    annotation=Annotated[
        bool, typer.Option("--yes", "-y", help="Even if it looks like a slip of the keyboard.")
    ],
)


def _add_command(field: str, setting: Setting) -> None:
    argument = typer.Argument(
        metavar=setting.argument.upper(),
        help=setting.argument_help,
        autocompletion=lambda: list(setting.choices),
    )
    annotation: Any = Annotated[str if setting.from_text else setting.takes, argument]

    async def set_field(
        common: Common,
        agents: Agents,
        given: annotation,
        wait: Wait = False,
        timeout: Timeout = None,
        **options: bool,
    ) -> None:
        value = setting.from_text(given) if setting.from_text else given
        values = parse_values({field: value})  # A mistake is told without waiting for the broker.
        if not options.get("yes") and (doubt := setting.warning(values[field])):
            confirm(doubt)
        await _change(common, wait, timeout, lambda controller: controller.set(agents, **values))

    set_field.__doc__ = setting.summary
    name = f"set-{field}".replace("_", "-")
    yes = [] if setting.warning is Setting.warning else [_YES]
    command(name, options=yes, context_settings=DASHES_ARE_VALUES)(set_field)


def confirm(doubt: str) -> None:
    if not sys.stdin.isatty():
        raise SwarmError(f"{doubt} Add --yes to set it as it is")
    note(doubt)
    typer.confirm("Set it as you typed it?", abort=True, err=True)


for _field, _setting in SETTINGS.items():
    _add_command(_field, _setting)


@command()
async def unset(
    common: Common,
    agents: Agents,
    fields: Annotated[
        list[str], typer.Argument(help=", ".join(SETTINGS), autocompletion=lambda: list(SETTINGS))
    ],
    wait: Wait = False,
    timeout: Timeout = None,
) -> None:
    """Take settings away, so that the agent's own apply again."""
    names = comma_list(",".join(fields))
    if not names:
        raise InvalidInput(f"name a setting: {', '.join(SETTINGS)}")
    await _change(common, wait, timeout, lambda controller: controller.unset(agents, *names))


@command()
async def get(common: Common, agent: Agent) -> None:
    """Show what was requested of an agent, and what is in effect."""
    async with common.connect() as controller:
        settings = await controller.get(agent)
    now = "unknown, since it has not run yet"
    if on := settings.effective:
        now = f"model {on.model} ({on.model_source}), effort {on.effort} ({on.effort_source})"
        now += ", when last seen; it is offline" if settings.turn_state == TurnState.OFFLINE else ""
    requested = _describe(msgspec.to_builtins(settings.inference))
    common.show(
        settings, f"requested: {requested} (revision {settings.revision})", f"effective: {now}"
    )


@command()
async def history(common: Common, agent: Agent) -> None:
    """Show an agent's last 64 revisions."""
    async with common.connect() as controller:
        revisions = await controller.history(agent)
    rows = [(one.revision, local_time(one.at), _describe(one.inference)) for one in revisions]
    common.show(revisions, *table(("REVISION", "AT", "SETTINGS"), rows) or ["nothing was ever set"])


@command()
async def rollback(
    common: Common,
    agent: Agent,
    revision: Annotated[
        int | None, typer.Argument(help="By default, the one before the last.")
    ] = None,
    wait: Wait = False,
    timeout: Timeout = None,
) -> None:
    """Go back to an earlier revision."""

    async def write(controller: Controller) -> list[Change]:
        return [await controller.rollback(agent, revision)]

    await _change(common, wait, timeout, write)


async def _change(
    common: Common,
    wait: bool,
    timeout: float | None,
    write: Callable[[Controller], Awaitable[list[Change]]],
) -> None:
    async with common.connect() as controller:
        changes = await write(controller)

        async def report(change: Change) -> bool:
            value: dict[str, Any] = msgspec.to_builtins(change)
            line = f"{change.agent}: {_describe(value['inference'])} (revision {change.revision})"
            if not wait and timeout is None:
                common.show(value, line)
            elif header := await _in_effect(controller, change, timeout):
                common.show(value | {"effective": header.effective}, f"{line}, in effect")
            else:
                common.show(value, line)
                return False
            return True

        if not all(await for_each("taking effect", report, changes, at_once=len(changes))):
            raise typer.Exit(1)


async def _in_effect(
    controller: Controller, change: Change, timeout: float | None
) -> Header | None:
    started, told = anyio.current_time(), set[str]()

    def on_wait(header: Header) -> None:
        # An agent that was added a moment ago is offline too, and not worth a word.
        gone = anyio.current_time() - started > _STARTING_SECONDS
        worth_saying = header.in_turn or (gone and header.turn_state == TurnState.OFFLINE)
        if worth_saying and (why := why_not(header)) not in told:
            told.add(why)
            note(f"waiting: {why}")

    try:
        return await controller.wait_in_effect(change, timeout=timeout, on_wait=on_wait)
    except NotInEffect as error:
        note(f"error: {error}")
        return None


def _describe(inference: Mapping[str, Any] | None) -> str:
    if inference is None:
        return "(does not decode)"
    return (
        ", ".join(f"{name} {_shown(value)}" for name, value in inference.items()) or "nothing set"
    )


def _shown(value: object) -> str:
    return (",".join(map(str, value)) or "none") if isinstance(value, list) else str(value)
