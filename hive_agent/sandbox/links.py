"""Follows symbolic links, and remembers each: one that an agent can write may lead anywhere."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

_MAX_LINKS = 40


@dataclass(frozen=True)
class Followed:
    real: Path
    links: dict[Path, str]
    """Those on the way, and what each says."""

    def passes_through(self, folders: Iterable[Path]) -> Path | None:
        """The first of its links that lies in one of them."""
        return next((one for one in self.links for f in folders if within(one, f)), None)


def follow(path: Path) -> Followed:
    real, parts, links = "/", list(path.absolute().parts[:0:-1]), dict[Path, str]()
    for _ in range(_MAX_LINKS):
        while parts:
            step = os.path.normpath(os.path.join(real, parts.pop()))  # noqa: PTH118
            try:
                links[Path(step)] = target = os.readlink(step)  # noqa: PTH115
                break
            except OSError:
                real = step
        else:
            break
        real = "/" if target.startswith("/") else real
        parts += reversed([part for part in target.split("/") if part])
    return Followed(Path(real), links)


def within(path: Path, folder: Path) -> bool:
    """As `Path.is_relative_to`, which is too slow to call a thousand times for each command."""
    return f"{path}/".startswith(str(folder).rstrip("/") + "/")
