"""Has `branch` follow `base`, and so says which commit work is built on."""

from dataclasses import dataclass

from swarm_controller.landing.checks import Checks
from swarm_controller.landing.mirror import Heads, Mirror
from swarm_host.git.repository import Merge
from swarm_wire.names import listed
from swarm_wire.task_log import Trouble


@dataclass(frozen=True)
class Footing:
    tip: str
    """It is in the user's repository already, on `base` or on `branch`."""
    merged: str | None = None
    """A merge of the two that has passed the check, and is to be pushed."""
    is_checking: bool = False
    trouble: Trouble | None = None


@dataclass
class Following:
    mirror: Mirror
    checks: Checks

    def __post_init__(self) -> None:
        self._heads: Heads | None = None
        self._tip = ""
        self._merge: tuple[Merge, str] | None = None
        self._failed: tuple[str, Trouble] | None = None
        """A commit of `base` that could not be merged."""

    def moved_to(self, base: str, commit: str) -> None:
        """After a push of something that has `base` in its history if the last tip had."""
        if self._merge is None or self._merge[1] == commit:
            self._heads, self._tip, self._merge = Heads(base, commit), commit, None

    async def footing(self, heads: Heads, *, is_busy: bool) -> Footing:
        known = self._failed[1] if self._failed and self._failed[0] == heads.base else None
        if heads != self._heads:
            self._tip, self._merge = await self._compare(heads)
            self._heads = heads
        if self._merge is None:
            return Footing(self._tip)
        if known and is_busy:  # It is tried again between tasks, where it holds up none.
            return Footing(self._tip, trouble=known)
        merge, commit = self._merge
        if merge.conflicts:
            return self._fail(heads, f"they conflict in {listed(merge.conflicts, 5)}")
        if (verdict := self.checks.verdict_on(commit)) is None:
            return Footing(self._tip, is_checking=not known, trouble=known)
        if verdict.failure:
            return self._fail(heads, f"together, {verdict.failure}")
        return Footing(self._tip, merged=commit)

    async def _compare(self, heads: Heads) -> tuple[str, tuple[Merge, str] | None]:
        repository, (base, branch) = self.mirror.repository, heads
        if branch is None or await repository.contains(base, branch):
            return base, None
        if await repository.contains(branch, base):
            return branch, None
        merge = await repository.merge(branch, base)
        text = f"Merge {self.mirror.base_name} into {self.mirror.config.branch}\n"
        return branch, (merge, await repository.commit(merge.tree, [branch, base], text))

    def _fail(self, heads: Heads, why: str) -> Footing:
        base, branch = self.mirror.base_name, self.mirror.config.branch
        text = f"{base} cannot be merged into {branch}, so tasks land without its latest: {why}"
        self._failed = heads.base, Trouble(text, "merge the two yourself", stops="nothing")
        return Footing(self._tip, trouble=self._failed[1])
