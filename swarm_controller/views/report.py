"""What has happened while the operator was away, and what to type next."""

import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from shlex import quote

from swarm_controller.store import jetstream, progress, whole_swarm
from swarm_controller.store.counting import for_each
from swarm_controller.store.directory import DirectoryReader
from swarm_controller.views import answers, status
from swarm_controller.views.report_needs import Need, find_needs
from swarm_controller.views.spend import read_spend
from swarm_controller.views.tasks import TaskStatus, status_of
from swarm_host.config.loading import load_config
from swarm_host.config.projects import ProjectConfig, is_url
from swarm_host.git.remote import without_logins
from swarm_host.layout import SwarmDir
from swarm_wire import agent_answer
from swarm_wire.agent_progress import KEPT_DAYS
from swarm_wire.client.link import Link
from swarm_wire.client.projects import read_tip
from swarm_wire.errors import SwarmError
from swarm_wire.periods import day_of, midnight, zone_named
from swarm_wire.task_board import Board
from swarm_wire.task_states import OPEN, TaskState

_EPOCH = datetime.fromtimestamp(0, UTC)
_GIST_CHARS = 500


@dataclass(frozen=True)
class AgentSummary:
    agent: str
    turns: int
    """Those that it has answered."""
    has_more_turns: bool
    """Whether some may have been left out, since the broker keeps only the latest answers."""
    usd: float
    """On the report's `spend_days`."""
    last_answer: str | None
    """How that begins."""


@dataclass(frozen=True)
class HowToMerge:
    project: str
    branch: str
    base: str
    repo: str | None
    """None if swarm.toml here does not have the project."""
    command: str
    needs_a_clone: bool
    """Whether the command is to be run in a clone of the repository."""


@dataclass(frozen=True)
class Report:
    """Only what has landed or was cancelled, the turns and the spend are bounded by `since`."""

    since: datetime
    usd: float
    """What all agents have spent on the `spend_days`. A task's own cost is from its start."""
    spend_days: int
    """Spend is kept by the day. These are the days that `since` reaches, today included."""
    spend_since: datetime
    """In the swarm's time zone."""
    needs_you: list[Need]
    landed: list[TaskStatus]
    """The latest first."""
    failed: list[TaskStatus]
    blocked: list[TaskStatus]
    cancelled: list[TaskStatus]
    under_way: list[TaskStatus]
    """All that are open, the furthest first."""
    agents: list[AgentSummary]
    """Those that have held none of these tasks, the costliest first."""
    merge: list[HowToMerge]


async def read(
    link: Link, reader: DirectoryReader, swarm: SwarmDir | None, board: Board, age: timedelta
) -> Report:
    now = await progress.now(link)
    since = now - max(min(age, now - _EPOCH), timedelta())
    zone = zone_named(await whole_swarm.timezone(link))
    days = min(((today := day_of(now, zone)) - day_of(since, zone)).days + 1, KEPT_DAYS)

    def in_state(*states: TaskState, after: datetime = _EPOCH) -> list[TaskStatus]:
        return [status_of(board, one) for one in board.in_state(*states) if one.changed_at >= after]

    landed = in_state(TaskState.LANDED, after=since)[::-1]
    cancelled = in_state(TaskState.CANCELLED, after=since)
    failed, blocked = in_state(TaskState.FAILED), in_state(TaskState.BLOCKED)
    under_way = in_state(*reversed(OPEN))
    tasks = (*landed, *cancelled, *failed, *blocked, *under_way)
    holders = {claim.agent for one in tasks for claim in board.tasks[one.id].costs}

    names = list((await reader.directory()).agents)
    spent = defaultdict[str, float](float)
    for one in await read_spend(link, names, days):
        spent[one.agent] += one.usd
    others = [name for name in names if name not in holders]
    agents = await for_each(
        "reading", lambda name: _summary(link, name, since, spent[name]), others
    )
    return Report(
        since=since,
        usd=round(sum(spent.values()), 9),
        spend_days=days,
        spend_since=midnight(today - timedelta(days=days - 1), zone).astimezone(zone),
        needs_you=await find_needs(link, board, await status.read(link, reader, names)),
        landed=landed,
        failed=failed,
        blocked=blocked,
        cancelled=cancelled,
        under_way=under_way,
        agents=sorted(agents, key=lambda one: (-one.usd, -one.turns, one.agent)),
        merge=await _merges(link, swarm, board, {one.project for one in landed if one.commit}),
    )


async def _summary(link: Link, agent: str, since: datetime, usd: float) -> AgentSummary:
    turns, has_more = await _count_answers(link, agent, since)
    last = await answers.latest(link, agent, 1) if turns else []
    gist = " ".join(last[0].text.split())[:_GIST_CHARS] if last else None
    return AgentSummary(agent, turns, has_more, round(usd, 9), gist)


async def _count_answers(link: Link, agent: str, since: datetime) -> tuple[int, bool]:
    """By bisection, since all of an agent's answers can be hundreds of megabytes."""
    stream = agent_answer.stream(agent)
    info = await jetstream.stream_info(link, stream)
    if info is None or not info.state.messages:
        return 0, False
    first, last = info.state.first_seq, info.state.last_seq
    low, high = first, last + 1
    while low < high:
        stored = await jetstream.get(link, stream, seq=(middle := (low + high) // 2))
        low, high = (low, middle) if stored and stored.when >= since else (middle + 1, high)
    return last + 1 - low, low == first > 1


async def _merges(
    link: Link, swarm: SwarmDir | None, board: Board, projects: set[str]
) -> list[HowToMerge]:
    configs: dict[str, ProjectConfig] = {}
    with suppress(SwarmError, OSError):  # A slip in swarm.toml must not cost the whole report.
        configs = load_config(swarm.config).projects if swarm and projects else {}
    found = []
    for name in sorted(projects & board.projects.keys()):
        if tip := await read_tip(link, name):
            location = configs[name].location(swarm) if swarm and name in configs else None
            found.append(how_to_merge(name, board.projects[name].branch, tip.base, location))
    return found


def how_to_merge(project: str, branch: str, base: str, location: str | None) -> HowToMerge:
    switch, merge = f"git switch {quote(base)}", f"git merge {quote(branch)}"
    if location is None:
        return HowToMerge(project, branch, base, None, f"{switch} && {merge}", True)
    if is_url(location):
        location = _public(location)
    elif not Path(location, "HEAD").is_file():  # Else it is bare.
        command = f"cd {quote(location)} && {switch} && {merge}"
        return HowToMerge(project, branch, base, location, command, False)
    command = f"{switch} && git pull --no-rebase {quote(location)} {quote(branch)}"
    return HowToMerge(project, branch, base, location, command, True)


def _public(url: str) -> str:
    """The user `git` stays: it is nobody's login, and a forge's ssh takes no other."""
    if re.match(r"(ssh://)?git@[^@]*$", url):
        return url
    return re.sub(r"^[^/]*@|\?.*", "", without_logins(url))
