"""Has each turn's repositories disarmed when it ends, or after a crash, at the next start."""

import json
import os
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from hive_agent.core.journal import Journal
from hive_agent.sandbox.disarming import Disarming
from hive_agent.sandbox.policy import Access, Policy

_RECORD = "turn.json"
_JOURNAL_NAME = "own-repositories"
_MAX_REMEMBERED = 1000
_OUTLIVES_NS = 3 * 10**9
"""How long a sandbox may have run after its last sign of life."""


@dataclass
class OpenTurns:
    journal: Journal

    def agents_own(self) -> set[Path]:
        """The checkouts that it has made. No mount guards those, so that it can delete them."""
        known = self.journal.load(_JOURNAL_NAME, dict[str, int]) or {}
        return {Path(tree) for tree, inode in known.items() if _inode(Path(tree)) == inode}

    def begin(self, folder: Path, policy: Policy) -> None:
        """`folder` is that of a launch. A turn that is open stays so."""
        if (folder / _RECORD).exists():
            return
        record = {
            "since": time.time_ns(),
            "entries": {str(path): access.name for path, access in policy.entries.items()},
            "folders": list(map(str, policy.folders)),
            "absent": list(map(str, policy.absent)),
        }
        (folder / _RECORD).write_text(json.dumps(record))

    def go_on(self, folder: Path) -> None:
        with suppress(FileNotFoundError):
            os.utime(folder / _RECORD)

    def end(self, folder: Path, tell: Callable[[str], None], *, crashed: bool = False) -> None:
        try:
            record = json.loads((folder / _RECORD).read_text())
            last_seen = (folder / _RECORD).stat().st_mtime_ns if crashed else time.time_ns()
        except (OSError, ValueError):
            return
        policy = Policy(
            {Path(path): Access[name] for path, name in record["entries"].items()},
            folders=list(map(Path, record["folders"])),
            absent=list(map(Path, record["absent"])),
        )
        disarming = Disarming(policy, record["since"], last_seen + _OUTLIVES_NS)
        for taken in disarming.run():
            tell(f"Since git would run it outside, the sandbox took out {taken}.")
        if disarming.made:
            own = [*self.agents_own(), *disarming.made][-_MAX_REMEMBERED:]
            named = {str(one): _inode(one) for one in own if str(one).isprintable()}
            self.journal.save(_JOURNAL_NAME, named)
        (folder / _RECORD).unlink()


def _inode(tree: Path) -> int:
    with suppress(OSError):
        return (tree / ".git" if os.path.lexists(tree / ".git") else tree).lstat().st_ino
    return 0
