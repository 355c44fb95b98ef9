"""The fleet as a table, once or live."""

import shutil
import sys
from collections import Counter
from contextlib import aclosing
from datetime import datetime, timedelta

import anyio

from swarm_controller.cli.app import Common, command
from swarm_controller.cli.arguments import SomeAgents
from swarm_controller.cli.tables import cut, local_time, table
from swarm_controller.views.status import AgentStatus
from swarm_host.lifetime import task_group, until_signalled
from swarm_host.terminal import keep_pace, note, say, say_json
from swarm_wire.agent_state import NEVER_RAN, Header, TurnState
from swarm_wire.alerts import Alert, AlertCode
from swarm_wire.money import dollars

_HEADING = (
    "AGENT",
    "STATE",
    "TASK",
    "MODEL",
    "EFFORT",
    "MAIL",
    "SUBAGENTS",
    "TODAY",
    "SANDBOX",
    "HIVE",
    "NOTE",
)
_NO_AGENTS = "The swarm has no agents. Add one with `swarm-controller add-agent NAME`."
_HAS_A_QUESTION = "it has a question; see `swarm-controller questions`"
_MOST_MENDS = 10
_MOST_URGENT_FIRST = (TurnState.WAITING, TurnState.PARKED, TurnState.OFFLINE)


@command()
async def status(common: Common, agents: SomeAgents = None) -> None:
    """Show each agent's state, what it runs on, and its alerts."""
    async with common.connect() as controller:
        statuses = await controller.status(agents)
    common.show([one.to_json() for one in statuses], *table(_HEADING, list(map(_row, statuses))))
    if not statuses and not common.as_json:
        note(_NO_AGENTS)
    if not common.as_json:
        for line in _mends(statuses):
            say(line)


@command(stays=True)
async def watch(common: Common, agents: SomeAgents = None) -> None:
    """Keep that table up to date, until Ctrl-C. With --json, print each header as it comes."""

    async def print_headers() -> None:
        async with common.connect() as controller, aclosing(controller.watch(agents)) as headers:
            async for header in headers:
                say_json(header)
                await keep_pace()

    await until_signalled(print_headers if common.as_json else lambda: _live(common, agents))


async def _live(common: Common, agents: str | None) -> None:
    from rich.live import Live
    from rich.text import Text

    from swarm_controller.views.fleet import Fleet

    async with common.connect() as controller:
        chosen = None if agents is None else set(await controller.agents(agents))
    access, shown = common.access(), list[str]()
    async with access.connect() as link, task_group() as tasks:
        fleet, on_screen = Fleet(link), sys.stdout.isatty()
        tasks.start_soon(fleet.follow)
        with Live(screen=on_screen, auto_refresh=False, transient=on_screen) as screen:
            while True:
                version = fleet.version
                rows = [r.status for n, r in fleet.rows.items() if chosen is None or n in chosen]
                now = link.now() if on_screen else None
                lines = [_summary(rows, fleet.problem), *_table(rows, now)]
                if on_screen and (fleet.loaded or fleet.problem):
                    text = Text("\n".join(_fitted(lines)), no_wrap=True, overflow="ellipsis")
                    screen.update(text, refresh=True)
                elif (fleet.loaded or fleet.problem) and lines != shown:
                    shown = lines
                    for line in (*lines, ""):
                        say(line)
                await keep_pace()
                await anyio.sleep(0.1)
                await fleet.change_after(version, 0.9)


def _summary(statuses: list[AgentStatus], problem: str | None) -> str:
    if problem:
        return f"STALE: {problem}"
    states = Counter(one.header.turn_state for one in statuses)
    known = [f"{states.pop(state)} {state}" for state in TurnState if state in states]
    other = [f"{states.total()} other"] if states else []
    spent = dollars(sum(one.spend_today_usd for one in statuses))
    return f"{', '.join(known + other)}; {spent} today" if statuses else _NO_AGENTS


def _table(statuses: list[AgentStatus], now: datetime | None) -> list[str]:
    """Those that need a person come first. With `now`, it says for how long each state has held."""

    def urgency(one: AgentStatus) -> tuple[int, bool, str]:
        state, order = one.header.turn_state, _MOST_URGENT_FIRST
        rank = order.index(state) if state in order else len(order)
        return rank, not one.alerts, one.header.agent

    rows = []
    for one in sorted(statuses, key=urgency):
        agent, state, *rest = _row(one)
        since = one.header.since
        lasted = _span(now - since) if now and since and since.tzinfo else ""
        rows.append((agent, state, lasted, *rest))
    return table((*_HEADING[:2], "FOR", *_HEADING[2:]), rows)


def _span(age: timedelta) -> str:
    seconds = max(int(age.total_seconds()), 0)
    units = (("d", 86400), ("h", 3600), ("m", 60))
    return next(
        (f"{seconds // size}{unit}" for unit, size in units if seconds >= size), f"{seconds}s"
    )


def _fitted(lines: list[str]) -> list[str]:
    height = max(shutil.get_terminal_size().lines, 4)
    if len(lines) <= height:
        return lines
    return [*lines[: height - 1], f"and {len(lines) - height + 1} more"]


def _mends(statuses: list[AgentStatus]) -> list[str]:
    alerts = [(one.header.agent, alert) for one in statuses for alert in one.alerts]
    lines = [f"{agent}: {alert.text}; {alert.mend}" for agent, alert in alerts[:_MOST_MENDS]]
    if len(alerts) > _MOST_MENDS:
        lines.append(
            f"and {len(alerts) - _MOST_MENDS} more; `swarm-controller doctor` lists them all"
        )
    return ["", *lines] if lines else []


def _adds_to(header: Header, alert: Alert) -> bool:
    """Whether it says more than the state and its reason do."""
    return alert.code != AlertCode.OFFLINE and alert.text != header.reason


def _row(status: AgentStatus) -> tuple[object, ...]:
    header = status.header
    notes = [
        header.reason,
        header.until and f"until {local_time(header.until)}",
        _pause_pending(status),
        header.questions and header.turn_state != TurnState.WAITING and _HAS_A_QUESTION,
        *(alert.text for alert in status.alerts if _adds_to(header, alert)),
        header.next_firing and f"next firing {local_time(header.next_firing)}",
    ]
    return (
        header.agent,
        header.turn_state,
        header.task,
        _setting(status, "model"),
        _setting(status, "effort"),
        status.pending,
        _subagents(status.header),
        _spend(status),
        header.sandbox,
        header.hive,
        "; ".join(str(note) for note in notes if note),
    )


def _setting(status: AgentStatus, name: str) -> str:
    effective, source = getattr(status.header, name), getattr(status.header, f"{name}_source")
    shown = f"{effective} ({source})" if effective else "-"
    if name in status.not_in_effect:
        return f"{shown} -> {getattr(status.requested, name) or 'unset'}"
    return shown


def _pause_pending(status: AgentStatus) -> str | None:
    if status.requested_pause == (status.header.turn_state == TurnState.PAUSED):
        return None
    return "a pause is requested" if status.requested_pause else "it is about to resume"


def _subagents(header: Header) -> object:
    most, models = header.max_subagents, header.subagent_models
    if most is None and models is None:
        return header.subagents
    count = f"{header.subagents or 0}" + ("" if most is None else f" of {most}")
    return count if models is None else f"{count} ({cut(','.join(models), 40) or 'no model'})"


def _spend(status: AgentStatus) -> str:
    requested = status.requested_budget_usd
    budget = requested if status.header.reason == NEVER_RAN else status.header.budget_usd
    if budget is None and requested is None and not status.spend_today_usd:
        return ""
    shown = dollars(status.spend_today_usd) + ("" if budget is None else f" of {dollars(budget)}")
    if requested != budget:
        return f"{shown} -> {'no budget' if requested is None else dollars(requested)}"
    return shown
