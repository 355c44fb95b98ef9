"""Reads a secret key from its file."""

from pathlib import Path

from swarm_wire import keys
from swarm_wire.errors import SwarmError


def read_seed(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            seed = file.read(256).strip()
    except OSError as error:
        raise SwarmError(f"cannot read the key file {path}: {error.strerror}") from None
    if not keys.is_seed(seed):
        raise SwarmError(f"{path} is not a key file", "it should hold one line that begins with SU")
    return seed
