"""Model changes that try themselves first."""

from typing import Annotated

import typer

from swarm_controller.cli.app import Common, app, command, take_common_in
from swarm_controller.cli.arguments import Agents, Timeout
from swarm_controller.cli.settings import confirm
from swarm_controller.views.rollouts import figure_lines, headline
from swarm_host.terminal import note
from swarm_wire.agent_inference import SETTINGS, parse_model
from swarm_wire.names import listed
from swarm_wire.swarm_rollouts import Bounds, Rollout, RolloutState

Id = Annotated[str, typer.Argument(metavar="ID", help="As `list` shows it.")]

_DEFAULT = Bounds()

rollout = typer.Typer(rich_markup_mode=None)
app.add_typer(rollout, name="rollout")


@command(group=rollout)
async def start(
    common: Common,
    agents: Agents,
    model: Annotated[str | None, typer.Option(help="The model to try.")] = None,
    effort: Annotated[str | None, typer.Option(help="The effort to try.")] = None,
    canary: Annotated[
        int | None, typer.Option(help="How many go first; by default 2, or 1 of fewer than 4.")
    ] = None,
    turns: Annotated[
        int, typer.Option(help="How many turns on the new settings each step takes at least.")
    ] = _DEFAULT.turns,
    max_cost_ratio: Annotated[
        float, typer.Option(help="How many times as much a turn or a task may cost.")
    ] = _DEFAULT.max_cost_ratio,
    max_failure_rate: Annotated[
        float, typer.Option(help="The share of turns that may fail, if the others fail less.")
    ] = _DEFAULT.max_failure_rate,
    max_time_ratio: Annotated[
        float, typer.Option(help="How many times as long a turn may take.")
    ] = _DEFAULT.max_time_ratio,
    yes: Annotated[
        bool, typer.Option("--yes", "-y", help="Even if the model looks like a slip.")
    ] = False,
) -> None:
    """Try a model on a few agents, and then spread it in steps or put back what they had."""
    if model is not None and not yes and (doubt := SETTINGS["model"].warning(parse_model(model))):
        confirm(doubt)
    async with common.connect() as controller:
        started = await controller.rollouts.start(
            agents,
            model=model,
            effort=effort,
            canary=canary,
            turns=turns,
            max_cost_ratio=max_cost_ratio,
            max_failure_rate=max_failure_rate,
            max_time_ratio=max_time_ratio,
        )
        who, others = listed(started.canaries, 5), len(started.agents) - len(started.canaries)
        line = f"{started.id}: trying {started.in_words} on {who}, against {others} other(s)"
        common.show(started, line)
        if not await controller.is_served():
            note("warning: nothing judges it or rolls it back until `up` or `serve` runs")


@command("list", group=rollout)
async def list_rollouts(common: Common) -> None:
    """List rollouts, with their figures."""
    async with common.connect() as controller:
        found = await controller.rollouts.list()
    common.show(found, *[line for one in found for line in _lines(one)] or ["no rollouts"])


@command(group=rollout)
async def promote(common: Common, rollout_id: Id) -> None:
    """Change all of its agents now, with no more evidence."""
    async with common.connect() as controller:
        ended = await controller.rollouts.promote(rollout_id)
    common.show(ended, *_lines(ended))


@command(group=rollout)
async def abort(common: Common, rollout_id: Id) -> None:
    """End it, and put back what each agent had."""
    async with common.connect() as controller:
        ended = await controller.rollouts.abort(rollout_id)
    common.show(ended, *_lines(ended))


@command(group=rollout)
async def wait(common: Common, rollout_id: Id, timeout: Timeout = None) -> None:
    """Wait until it has ended. Exits 0 only if it is done."""
    async with common.connect() as controller:
        found = await controller.rollouts.wait(rollout_id, timeout=timeout)
    common.show(found, *_lines(found))
    if found.state is not RolloutState.DONE:
        raise typer.Exit(1)


def _lines(one: Rollout) -> list[str]:
    is_back = one.state in (RolloutState.ROLLED_BACK, RolloutState.ABORTED)
    who = f"{'put back' if is_back else 'changed'} {len(one.changed)} of {len(one.agents)}"
    who += f": {listed(one.changed, 5)}" if one.changed else ""
    who += f"; taken out: {listed(one.taken_out, 5)}" if one.taken_out else ""
    return [headline(one), *(f"  {line}" for line in (who, *figure_lines(one)))]


take_common_in(rollout, "Change the model of many agents, a few at a time.", list_rollouts)
