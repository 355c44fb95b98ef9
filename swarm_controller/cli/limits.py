"""The limits on mail."""

from inspect import Parameter
from typing import Annotated, Any

import typer

from swarm_controller.cli.app import Common, command
from swarm_controller.cli.arguments import SomeAgents
from swarm_controller.cli.tables import table
from swarm_host.terminal import note
from swarm_wire.agent_control import LIMITS, AgentControl
from swarm_wire.client.fan_out import fan_out
from swarm_wire.declared import Limit


def _option(name: str, limit: Limit) -> Parameter:
    flag = name.replace("_", "-")
    text = limit.help + " It is the same for the whole swarm." * limit.swarm_wide
    kind: Any = Annotated[int | None, typer.Option(metavar="N", help=text)]
    if isinstance(getattr(AgentControl(), name), bool):
        kind = Annotated[bool | None, typer.Option(f"--{flag}/--no-{flag}", help=text)]
    return Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=kind)


@command(options=[_option(name, limit) for name, limit in LIMITS.items()])
async def set_limits(common: Common, agents: SomeAgents = None, **given: int | None) -> None:
    """Change the limits on mail, or with no option show them.

    0 turns one off. With no AGENTS it changes every agent, and those that are added later.
    """
    async with common.connect() as controller:
        if any(value is not None for value in given.values()):
            for change in await controller.set_limits(agents, **given):
                if change.draining:
                    note(f"{change.agent} holds more than its cap, and will until that is handled")
        names = await controller.agents(agents)
        limits = dict(zip(names, await fan_out(controller.limits, names), strict=True))
        if agents is None:
            limits["@new"] = await controller.limits()
    values = {name: {f: getattr(one, f) for f in LIMITS} for name, one in limits.items()}
    rows = [(name, *map(_limit_text, one.values())) for name, one in values.items()]
    common.show(
        [{"agent": name, **one} for name, one in values.items()],
        *table(("AGENT", *map(str.upper, LIMITS)), rows),
    )


def _limit_text(value: int) -> str:
    return "on" if value is True else str(value or "off")
