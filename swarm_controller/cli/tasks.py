"""Adding tasks, following them, and deciding on them."""

import os
import sys
from contextlib import aclosing
from typing import TYPE_CHECKING, Annotated

import msgspec
import typer

from swarm_controller.cli.app import Common, app, command, take_common_in
from swarm_controller.cli.arguments import Timeout, comma_list, parse_dollars, text_or_stdin
from swarm_controller.cli.tables import cut, local_time, table
from swarm_controller.cli.telling import Teller
from swarm_host.terminal import keep_pace, note, one_line, say, say_json, say_text, until_printed
from swarm_wire.errors import InvalidInput, SwarmError
from swarm_wire.money import dollars
from swarm_wire.names import listed
from swarm_wire.task_states import HELD, TaskState

if TYPE_CHECKING:
    from swarm_controller.views.task_history import TaskDetail
    from swarm_controller.views.tasks import TaskStatus

Id = Annotated[str, typer.Argument(metavar="ID", help="As `task list` shows it.")]
Budget = Annotated[
    str | None, typer.Option(metavar="USD", help="For all of its rounds, reviews and parts.")
]

_MOST_SHOWN = 20
_PHRASES = {
    TaskState.REVIEW: "is in review",
    TaskState.LANDED: "has landed",
    TaskState.FAILED: "has failed",
}

task = typer.Typer(rich_markup_mode=None)
app.add_typer(task, name="task")


@command(group=task)
async def add(
    common: Common,
    project: str,
    title: Annotated[str, typer.Argument(help="One line, which its commit gets too.")],
    body: Annotated[str, typer.Option(metavar="TEXT", help="The rest; - reads it.")] = "",
    after: Annotated[
        list[str] | None, typer.Option(metavar="ID,ID", help="Tasks that must land first.")
    ] = None,
    budget: Budget = None,
    task_id: Annotated[
        str | None, typer.Option("--id", metavar="KEY", help="Its id. A repeat adds nothing.")
    ] = None,
) -> None:
    """Add a task."""
    body = text_or_stdin(body).replace("\r\n", "\n")
    earlier, usd = comma_list(",".join(after or ())), _budget(budget)
    async with common.connect() as controller:
        added = await controller.tasks.add(
            project, title, body=body, after=earlier, budget_usd=usd, id=task_id
        )
    common.show(added, _line(added))


@command("import", group=task)
async def import_backlog(
    common: Common,
    project: str,
    file: Annotated[
        str, typer.Argument(help="A Markdown list, CSV, or `gh issue list --json`; - reads it.")
    ],
    budget: Annotated[
        str | None, typer.Option(metavar="USD", help="For each task that has none of its own.")
    ] = None,
) -> None:
    """Add each task of a file. To import it again adds only what is new."""
    from swarm_controller.actions.backlog import MAX_BYTES, parse_backlog

    usd, piped = _budget(budget), None
    if file == "-":
        if len(raw := sys.stdin.buffer.read(MAX_BYTES + 1)) > MAX_BYTES:
            raise InvalidInput(f"the list is larger than {MAX_BYTES // 2**20} MiB", "split it")
        piped = parse_backlog(raw.decode(errors="surrogateescape"))
    async with common.connect() as controller:
        done = await controller.tasks.import_backlog(project, piped or file, budget_usd=usd)
    counts = [f"added {len(done.added)} task(s)"]
    counts += [f"{len(done.known)} were there already"] * bool(done.known)
    counts += [f"skipped {done.skipped} that the file calls done"] * bool(done.skipped)
    more = ["..."] * (len(done.added) > _MOST_SHOWN)
    common.show(done, *map(_line, done.added[:_MOST_SHOWN]), *more, "; ".join(counts))


@command("list", group=task)
async def list_tasks(
    common: Common, project: Annotated[str | None, typer.Argument()] = None
) -> None:
    """List tasks, oldest first."""
    async with common.connect() as controller:
        tasks = await controller.tasks.list(project)
    rows = [
        (
            *(one.id, one.state, one.agent, one.usd and dollars(one.usd)),
            *(one.commit and one.commit[:10], cut(one.title, 60), cut(one.reason or "", 120)),
        )
        for one in tasks
    ]
    lines = table(("ID", "STATE", "AGENT", "COST", "COMMIT", "TITLE", "NOTE"), rows)
    common.show(tasks, *lines or ["no tasks"])


@command(group=task)
async def show(common: Common, task_id: Id) -> None:
    """Show a task's text, its cost, and all that has happened to it, with each check's output."""
    async with common.connect() as controller:
        detail = await controller.tasks.show(task_id)
    if common.as_json:
        return say_json(detail.to_json())
    return say_text("\n".join(_in_full(detail)))


@command(group=task)
async def diff(common: Common, task_id: Id) -> None:
    """Show what a task has landed, or else its latest work."""
    async with common.connect() as controller:
        shown = await controller.tasks.diff(task_id)
    if common.as_json:
        return say_json(shown)
    say_text(shown.text.removesuffix("\n"))
    return note("The diff goes on. `task fetch` gets all of it.") if shown.truncated else None


@command(group=task)
async def transcript(common: Common, task_id: Id) -> None:
    """Read the turns of a task's workers and reviewers."""
    tellers: dict[str, Teller] = {}
    async with (
        common.connect() as controller,
        aclosing(controller.tasks.transcript(task_id)) as told,
    ):
        async for agent, event in told:
            teller = tellers.setdefault(agent, Teller(agent, fold=os.isatty(1)))
            if common.as_json:
                say_json({"agent": agent, "text": "", **msgspec.to_builtins(event)})
            elif text := teller.tell(event):
                say_text(text)
            await keep_pace()
    await until_printed()


@command(group=task)
async def fetch(
    common: Common,
    task_id: Id,
    into: Annotated[
        str | None, typer.Option(metavar="REPO", help="By default, the project's own.")
    ] = None,
) -> None:
    """Make a branch of a task's latest work, to look at or to finish by hand."""
    async with common.connect() as controller:
        branch = await controller.tasks.fetch(task_id, into)
    common.show({"id": task_id, "branch": branch}, f"its work is on the branch {branch}")


@command(group=task)
async def approve(
    common: Common,
    task_id: Id,
    work: Annotated[
        str | None, typer.Option(metavar="COMMIT", help="Only if its work is still this.")
    ] = None,
) -> None:
    """Let a task that is in review land."""
    async with common.connect() as controller:
        changed = await controller.tasks.approve(task_id, work=work)
    common.show(changed, _line(changed))


@command(group=task)
async def reject(
    common: Common,
    task_id: Id,
    reason: Annotated[str, typer.Argument(help="For its next worker; - reads it.")] = "",
) -> None:
    """Send a task back to a worker, which is a round."""
    reason = text_or_stdin(reason)
    async with common.connect() as controller:
        changed = await controller.tasks.reject(task_id, reason)
    common.show(changed, _line(changed))


@command(group=task)
async def retry(
    common: Common,
    task_id: Id,
    text: Annotated[str, typer.Argument(metavar="NOTE", help="For its worker; - reads it.")] = "",
    budget: Budget = None,
) -> None:
    """Give a task that has stopped three more rounds, from its kept work."""
    text, usd = text_or_stdin(text), _budget(budget)
    async with common.connect() as controller:
        changed = await controller.tasks.retry(task_id, text, budget_usd=usd)
    common.show(changed, _line(changed))


@command(group=task)
async def cancel(common: Common, task_id: Id) -> None:
    """End a task and its parts. The work is kept."""
    async with common.connect() as controller:
        cancelled = await controller.tasks.cancel(task_id)
    common.show(cancelled[0], *map(_line, cancelled))


@command(group=task)
async def wait(
    common: Common,
    task_ids: Annotated[list[str] | None, typer.Argument(metavar="ID...")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Every task.")] = False,
    timeout: Timeout = None,
) -> None:
    """Wait until each task has ended or needs you. It exits with 0 if all have landed."""
    ids = comma_list(",".join(task_ids or ()))
    if bool(ids) == everything:
        raise InvalidInput("give the ids of tasks, or --all")
    async with common.connect() as controller:
        tasks = await controller.tasks.wait(
            *ids, timeout=timeout, on_change=None if common.as_json else lambda one: say(_line(one))
        )
    left = [one for one in tasks if one.state is not TaskState.LANDED]
    common.show(tasks, f"{len(tasks) - len(left)} of {len(tasks)} task(s) have landed")
    if left:
        states = listed((f"{one.id} is {one.state}" for one in left), 5)
        raise SwarmError(states, "`swarm-controller report` says what each needs")


take_common_in(task, "Add tasks, follow them, and decide on them.", list_tasks)


def _budget(text: str | None) -> float | None:
    return None if text is None else parse_dollars(text)


def _line(one: "TaskStatus") -> str:
    is_held = one.state in HELD or (one.state is TaskState.REVIEW and not one.reason)
    about = one.commit[:10] if one.commit else one.agent if is_held else one.reason
    state = _PHRASES.get(one.state, f"is {one.state}")
    return f"{one.id} {state}{f' ({cut(about)})' if about else ''}: {one.title}"


def _in_full(detail: "TaskDetail") -> list[str]:
    status = detail.status
    shares = ", ".join(f"{agent} {dollars(usd)}" for agent, usd in detail.usd_by_agent.items())
    facts = {
        "project": status.project,
        "part of": status.parent,
        "after": ", ".join(status.after),
        "parts": ", ".join(detail.parts),
        "cost": f"{dollars(status.usd)}{f' ({shares})' * bool(status.usd)}",
        "with its parts": detail.parts and dollars(detail.usd_with_parts),
        "budget": status.budget_usd is not None and dollars(status.budget_usd),
        "to go on": status.alert and status.alert.mend,
    }
    lines = [_line(status), *(f"{name}: {value}" for name, value in facts.items() if value)]
    lines += ["", *_indented(detail.body), ""] if detail.body else [""]
    for event in detail.history:
        lines.append(
            one_line(f"{local_time(event.at)}  {event.by}  {event.what}  {event.text}").rstrip()
        )
        lines += _indented(event.detail)
    return lines


def _indented(text: str) -> list[str]:
    return [f"    {line}".rstrip() for line in text.splitlines()]
