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
    real, to_go, links = "/", list(reversed(path.absolute().parts[1:])), dict[Path, str]()
    followed = 0
    while to_go and followed < _MAX_LINKS:
        step = os.path.normpath(os.path.join(real, to_go.pop()))  # noqa: PTH118
        try:
            target = os.readlink(step)  # noqa: PTH115
        except OSError:  # It is no link.
            real = step
            continue
        links[Path(step)], followed = target, followed + 1
        real = "/" if target.startswith("/") else real
        to_go += reversed([part for part in target.split("/") if part])
    return Followed(Path(real), links)


def within(path: Path, folder: Path) -> bool:
    """As `Path.is_relative_to`, which is too slow to call a thousand times for each command."""
    return f"{path}/".startswith(str(folder).rstrip("/") + "/")
