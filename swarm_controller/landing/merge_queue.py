"""Decides what can land. Each task is merged onto those before it, and all are checked at once.

A task is blamed for a conflict or a failed check only on top of the branch itself, and only if the
check passes there without it. Until then it is passed over, so that it holds up no other.
"""

import re
from dataclasses import dataclass

from swarm_controller.landing.checks import Checks
from swarm_controller.landing.mirror import Mirror
from swarm_host.checks import Verdict
from swarm_host.git import transfer
from swarm_host.git.vetting import Unfit
from swarm_host.terminal import printable
from swarm_wire import task_log
from swarm_wire.client.chunks import ChunkMissing
from swarm_wire.client.link import Link
from swarm_wire.names import listed
from swarm_wire.task import Task
from swarm_wire.task_log import Entry, Trouble, Work

_MAX_SUMMARY_CHARS = 2000
_BASE_IS_TRIED_AGAIN_SECONDS = 300


@dataclass(frozen=True)
class Candidate:
    task: Task
    work: Work
    commit: str
    output: str


@dataclass(frozen=True)
class Decision:
    landable: list[Candidate]
    """Each is on top of the one before, and has passed."""
    entries: list[tuple[Task, Work, Entry]]


@dataclass
class MergeQueue:
    link: Link
    mirror: Mirror
    checks: Checks

    def __post_init__(self) -> None:
        self._taken: set[Work] = set()
        self._merged: dict[tuple[str, Work, str], str | Entry] = {}

    async def decide(self, tasks: list[Task], tip: str) -> Decision:
        decision, parent, queued, is_clear = Decision([], []), tip, 0, True
        earlier, self._merged = self._merged, {}
        for task, work in [(task, task.work) for task in tasks if task.work]:
            if queued >= self.mirror.config.max_checks:
                break
            key = task.id, work, parent
            self._merged[key] = merged = earlier.get(key) or await self._merge(task, work, parent)
            verdict = self.checks.verdict_on(merged) if isinstance(merged, str) else None
            entry: Entry | None = None
            if isinstance(merged, str) and not (verdict and verdict.failure):
                is_clear &= verdict is not None
                if verdict and is_clear:
                    decision.landable.append(Candidate(task, work, merged, verdict.output))
                parent, queued = merged, queued + 1
                entry = task_log.Delayed() if task.delay else None
            elif parent != tip:
                is_clear = False  # It is judged once those before it have landed.
            elif not isinstance(merged, str):
                entry = merged
            elif verdict:
                entry = self._blame(task, merged, verdict, tip)
            if entry:
                decision.entries.append((task, work, entry))
        self._taken &= {task.work for task in tasks}
        return decision

    def _blame(self, task: Task, commit: str, failed: Verdict, tip: str) -> Entry | None:
        self.checks.forget_a_failure(tip, older_than=_BASE_IS_TRIED_AGAIN_SECONDS)
        # Even a tip that passed as it landed: a registry may have gone down since.
        without = self.checks.verdict_on(tip)
        if without is None:
            return None
        if not without.failure and task.delay:  # What has failed then may pass now too.
            self.checks.forget_a_failure(commit)
            return task_log.Delayed()
        if not without.failure:
            branch = self.mirror.config.branch
            reason = f"{failed.failure} on top of {branch}{failed.last_words}"
            return task_log.Returned(reason, failed.output)
        trouble = Trouble(
            f"its check fails on the base, {tip[:10]}, without any task's work ({without.failure})",
            f"mend that on {self.mirror.base_name}, or mend `check`; "
            f"`swarm-controller task show {task.id}` has the output",
        )
        return None if task.delay == trouble else task_log.Delayed(trouble, without.output)

    async def _merge(self, task: Task, work: Work, parent: str) -> str | Entry:
        """The commit that would land, or else why there is none."""
        repository, branch = self.mirror.repository, self.mirror.config.branch
        if work not in self._taken:
            try:
                await transfer.get_work(self.link, task.project, work, repository)
            except (Unfit, ChunkMissing) as error:
                return task_log.Returned(f"its work cannot be taken: {error}")
            self._taken.add(work)
        merge = await repository.replay(work, parent)
        if merge.conflicts:
            return task_log.Returned(f"it conflicts with {branch} in {listed(merge.conflicts, 5)}")
        if merge.tree == await repository.tree_of(parent):
            return task_log.Blocked(f"{branch} has all of its change already")
        return await repository.commit(merge.tree, [parent], message(task), work.author)


def message(task: Task) -> str:
    """Nothing that an agent has written can pass for the trailer, or move a terminal's cursor."""
    summary = task.summary.strip()
    summary = summary[:_MAX_SUMMARY_CHARS] + " [...]" * (len(summary) > _MAX_SUMMARY_CHARS)
    title = " ".join(task.title.split())
    text = printable(f"{title}\n\n{summary}".strip())
    return re.sub(r"(?im)^(?=task\s*:|---)", " ", text) + f"\n\nTask: {task.id}\n"
