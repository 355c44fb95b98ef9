"""The repositories that the swarm works on."""

from typing import Annotated

import typer

from swarm_controller.cli.app import Common, command
from swarm_controller.cli.arguments import comma_list
from swarm_host.terminal import warn
from swarm_wire.names import listed


def _option(metavar: str, text: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(metavar=metavar, help=text)
    return option


@command()
async def add_project(
    common: Common,
    name: str,
    repo: Annotated[str, typer.Argument(help="A path or a git URL.")],
    check: Annotated[str | None, _option("CMD", "Must pass on each commit that lands.")] = None,
    setup: Annotated[str | None, _option("CMD", "Runs first, in each new clone.")] = None,
    base: Annotated[str | None, _option("BRANCH", "By default, the one checked out now.")] = None,
    branch: Annotated[str | None, _option("BRANCH", "Where work lands; by default swarm.")] = None,
    workers: Annotated[str | None, _option("AGENTS", "By default, all but the reviewers.")] = None,
    reviewers: Annotated[str | None, _option("AGENTS", "One must approve each task.")] = None,
    leads: Annotated[str | None, _option("AGENTS", "Others who may add tasks.")] = None,
    approve: Annotated[bool, typer.Option("--approve", help="You approve each task too.")] = False,
    check_seconds: Annotated[
        float | None, _option("SECONDS", "The time limit of each CMD; by default 1800.")
    ] = None,
    allow_host: Annotated[
        list[str] | None, _option("HOST", "A host that each CMD may reach; repeatable.")
    ] = None,
) -> None:
    """Name a repository, and who works on it. Its files and its own branches are never touched."""
    project = await common.membership().add_project(
        name, repo, check=check, setup=setup, base=base, branch=branch, workers=workers,
        reviewers=reviewers, leads=leads, approve=approve, check_seconds=check_seconds,
        allow_hosts=comma_list(",".join(allow_host or ())),
    )  # fmt: skip
    warn(project.applied.warnings if project.applied else [])
    warn(["it has no --check, so work lands untested"] * (not (check or "").strip()))
    warn(["it has no workers yet; add some with `add-agent`"] * (not project.workers))
    lines = [
        f"added the project {project.name}: work lands on {project.branch}, "
        f"which follows {project.base}",
        f"workers: {listed(project.workers)}; reviewers: {listed(project.reviewers)}",
    ]
    if project.not_applied:
        lines.append(f"It takes effect with the next `up` or `apply`, since {project.not_applied}")
    common.show(project, *lines)


@command()
async def remove_project(common: Common, name: str) -> None:
    """Remove a project whose tasks have all ended. Its repository stays as it is."""
    warn((await common.membership().remove_project(name)).warnings)
    common.show({"project": name, "removed": True}, f"removed the project {name}")
