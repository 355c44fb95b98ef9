"""What a task's work may hold. This file also runs inside the sandbox, so it imports nothing."""

import posixpath

MAX_FILE_BYTES = 32 * 2**20
MAX_BYTES = 512 * 2**20
"""Of all the files that it adds or changes."""
MAX_FILES = 100_000

SCRATCH = "hive-snapshot-"
"""How the temporary folder of `snapshot.py` begins."""
BASELINE = "baseline.json"
"""In the git folder that it is given: what `setup` has left in the clone."""

TOO_LARGE = f"is larger than {MAX_FILE_BYTES // 2**20} MiB"
NESTED = "is a git repository of its own"
LEADS_OUTSIDE = "is a link that leads out of the repository"


def leads_outside(path: str, target: str) -> bool:
    """After a name, `..` could climb from wherever another link leads, so that counts too."""
    steps = [step for step in target.split("/") if step not in ("", ".")]
    climbs = next((at for at, step in enumerate(steps) if step != ".."), len(steps))
    return (
        posixpath.isabs(target)
        or climbs > path.count("/")
        or ".." in steps[climbs:]
        or ".git" in map(str.lower, steps)
    )
