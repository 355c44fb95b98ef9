"""`report`, fitted to one screen."""

import shlex
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING

from rich.cells import cell_len, set_cell_size

from swarm_controller.cli.app import Common, command
from swarm_controller.cli.arguments import Since, parse_since
from swarm_controller.cli.tables import local_time
from swarm_host.terminal import one_line, say_json
from swarm_wire.alerts import AlertCode
from swarm_wire.money import dollars

if TYPE_CHECKING:
    from swarm_controller.views.report import AgentSummary, HowToMerge, Report
    from swarm_controller.views.report_needs import Need
    from swarm_controller.views.tasks import TaskStatus

HEIGHT, WIDTH = 40, 100

_OF_ONE_TASK = (AlertCode.TASK_BLOCKED, AlertCode.TASK_FAILED, AlertCode.TASK_APPROVAL)
_WIDEST_CELL = 32


@command()
async def report(common: Common, since: Since = "24h") -> None:
    """Show on one screen what needs you, what has landed or failed, its cost, and how to merge."""
    age = parse_since(since)
    async with common.connect() as controller:
        found = await controller.report(since=age)
    if common.as_json:
        return say_json(found)
    return common.show(found, *Screen(found, common, since).lines())


@dataclass
class _Section:
    heading: str
    entries: Sequence[list[str]]
    """Each is shown whole or not at all. Only the first `HEIGHT` need be there."""
    count: int
    lists_all: str
    shown: int = 0

    def lines(self) -> list[str]:
        more = self.count - self.shown
        body = [line for entry in self.entries[: self.shown] for line in entry]
        return ["", self.heading, *body, *[f"  and {more} more: {self.lists_all}"] * bool(more)]


@dataclass
class Screen:
    report: "Report"
    common: Common
    since: str
    """As it was typed."""

    def __post_init__(self) -> None:
        report = self.report
        tasks = (*report.failed, *report.blocked, *report.under_way)
        self._tasks = {task.id: task for task in tasks}

    def lines(self) -> list[str]:
        """The sections take turns to show one more entry, for as long as there is room."""
        top, sections = self._top(), [one for one in self._sections() if one.count]

        def drawn() -> list[str]:
            return [*top, *(line for one in sections for line in one.lines())]

        growing = sections
        while growing := [one for one in growing if one.shown < len(one.entries)]:
            for section in list(growing):
                section.shown += 1
                if _height(drawn()) > HEIGHT:
                    section.shown -= 1
                    growing = [one for one in growing if one is not section]
        return drawn()

    def _top(self) -> list[str]:
        report = self.report
        groups = {
            "landed": report.landed,
            "failed": report.failed,
            "blocked": report.blocked,
            "under way": report.under_way,
            f"cancelled ({_cost(report.cancelled)})": report.cancelled,
        }
        counts = ", ".join(f"{len(tasks)} {name}" for name, tasks in groups.items() if tasks)
        calm = "" if report.needs_you else " Nothing needs you."
        spend = self._typed(f"swarm-controller spend --days {report.spend_days}")
        since = f"{report.spend_since:%Y-%m-%d %H:%M %Z}"
        return [
            _fit(f"Since {_minute(report.since)}: {counts or 'no tasks'}.{calm}"),
            f"Spent {_fit(dollars(report.usd), 16)} since {since}, in whole days: {spend}",
        ]

    def _sections(self) -> Iterable[_Section]:
        report = self.report
        since = "" if self.since == "24h" else f" --since {shlex.quote(self.since.strip())}"
        whole = self._typed(f"swarm-controller report{since} --json")
        task_list = self._typed("swarm-controller task list")
        failures = [one for one in report.needs_you if _is_a_failure(one)]
        others = [one for one in report.needs_you if not _is_a_failure(one)]
        for heading, needs, rest in (("Needs you", others, whole), ("Failed", failures, task_list)):
            entries = [self._need(one) for one in needs[:HEIGHT]]
            yield _Section(f"{heading} ({len(needs)})", entries, len(needs), rest)

        landed, under_way = report.landed, report.under_way
        heading = f"Landed ({len(landed)}, for {_cost(landed)})"
        yield _Section(heading, _rows(map(_landed, landed[:HEIGHT])), len(landed), task_list)
        states = Counter(task.state for task in under_way)
        counts = ", ".join(f"{count} {state}" for state, count in states.items())
        rows = _rows(map(_under_way, under_way[:HEIGHT]))
        yield _Section(_fit(f"Under way ({counts})"), rows, len(under_way), task_list)
        rows, count = _rows(map(_agent, report.agents[:HEIGHT])), len(report.agents)
        yield _Section(f"Agents with no tasks ({count})", rows, count, whole)
        yield _Section("To merge", list(map(_merge, report.merge)), len(report.merge), whole)

    def _need(self, need: "Need") -> list[str]:
        commands = [f"    {self._typed(one)}" for one in need.commands]
        behind = f"{need.waiting} task(s) wait behind it" if need.waiting else ""
        if need.tasks and need.code in _OF_ONE_TASK:
            task = self._tasks[need.tasks[0]]
            facts = ", ".join(filter(None, (task.state, dollars(task.usd), behind)))
            about = f"  {_fit(task.id, _WIDEST_CELL)} ({facts}): {_words(task.title)}"
            return [_fit(about), _fit(f"    | {_words(task.reason or '')}"), *commands]
        lines = [_fit(f"  {_words(need.text)}")]
        if need.project:  # Its mend is not an agent's. Any command in it follows on its own line.
            stops = len(need.tasks) + need.waiting
            clauses = [f"{stops} task(s) wait behind it"] * bool(stops)
            clauses += [one for one in need.mend.split("; ") if "`swarm-controller" not in one]
            lines.append(_fit(f"    | {'; '.join(clauses)}"))
        return [*lines, *commands]

    def _typed(self, line: str) -> str:
        """With the options that have led to this swarm, or it would act on another."""
        from swarm_host.git.remote import without_logins

        common = self.common
        options: dict[str, object] = {"--dir": common.swarm_dir, "--ca": common.ca}
        options["--url"] = common.url and without_logins(common.url)
        options["--key-file"] = line.startswith("swarm-controller") and common.key_file
        given = (f"{name} {shlex.quote(str(value))}" for name, value in options.items() if value)
        return " ".join([line, *given])


def _is_a_failure(need: "Need") -> bool:
    return bool(need.tasks) and need.code == AlertCode.TASK_FAILED


def _landed(task: "TaskStatus") -> tuple[str, ...]:
    rounds = f" (sent back {task.rounds}x)" if task.rounds else ""
    commit = task.commit[:7] if task.commit else "split"
    return task.id, commit, dollars(task.usd), task.agent or "", task.title + rounds


def _under_way(task: "TaskStatus") -> tuple[str, ...]:
    return task.id, task.state, dollars(task.usd), task.agent or "", task.title


def _agent(one: "AgentSummary") -> tuple[str, ...]:
    turns = f"{one.turns}{'+' * one.has_more_turns} turn(s)"
    return one.agent, turns, dollars(one.usd), f"| {one.last_answer}" if one.last_answer else ""


def _merge(one: "HowToMerge") -> list[str]:
    where = ", in a clone of its repository" if one.repo else ", in its repository"
    about = f"  {one.project}: {one.branch} into {one.base}{where * one.needs_a_clone}"
    return [_fit(about), f"    {one.command}"]


def _rows(rows: Iterable[tuple[str, ...]]) -> list[list[str]]:
    """In columns, of which the last gets the room that is left."""
    cells = [[*(_fit(one, _WIDEST_CELL) for one in row[:-1]), _words(row[-1])] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    padded = (map(set_cell_size, row[:-1], widths) for row in cells)
    return [
        [_fit("  ".join(["", *filter(None, first), row[-1]]).rstrip())]
        for first, row in zip(padded, cells, strict=True)
    ]


def _cost(tasks: Iterable["TaskStatus"]) -> str:
    return _fit(dollars(round(sum(task.usd for task in tasks), 9)), 16)


def _minute(moment: datetime) -> str:
    return local_time(moment).rpartition(":")[0]


def _words(text: str) -> str:
    return " ".join(text[: 4 * WIDTH].split())


def _fit(text: str, width: int = WIDTH) -> str:
    """As it will be printed, with its escapes."""
    text = one_line(text)
    return text if cell_len(text) <= width else set_cell_size(text, width - 1).rstrip() + "…"


def _height(lines: Iterable[str]) -> int:
    """A command is never cut, so the terminal may wrap it."""
    return sum(max(-(-cell_len(line) // WIDTH), 1) for line in lines)
