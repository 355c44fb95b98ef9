"""The demo's repository, and the work that its scripted agents will do there."""

from dataclasses import dataclass
from pathlib import Path

from swarm_host.files import write_text
from swarm_host.git.program import git

CHECK = "python3 -m unittest"
QUESTION = "How long is it from high tide to low?"
GOAL = "Sailors want heights in feet, and the range of a tide. Split that into tasks."
MODULE = "tides.py"
README = "# Tide tables\n\nPredicts high and low water for any harbour, from its last 30 days.\n"

_CODE = '''\
"""Heights are in metres."""


def high_water(heights):
    return max(heights)
'''
_TEST = """\
import unittest

import tides


class Tides(unittest.TestCase):
    def test_{name}(self):
        self.assertAlmostEqual(tides.{name}({given}), {wanted}, places=2)
"""


@dataclass(frozen=True)
class Feature:
    """A function at the end of `MODULE`. So any two that are begun together conflict."""

    title: str
    name: str
    code: str
    given: object
    wanted: float

    @property
    def body(self) -> str:
        return f"Add {self.name} to {MODULE}, with a test: {self.given} gives {self.wanted}."

    @property
    def test(self) -> str:
        return _TEST.format(name=self.name, given=self.given, wanted=self.wanted)


MISTAKE, MENDED = "metres * 3\n", "metres / 0.3048\n"
FEET = Feature(
    "Give heights in feet", "in_feet", f"def in_feet(metres):\n    return {MISTAKE}", 2, 6.56
)
RANGE = Feature(
    "Give the range of a tide",
    "tidal_range",
    "def tidal_range(heights):\n    return max(heights) - min(heights)\n",
    [0.5, 4.0],
    3.5,
)


async def make_repository(path: Path) -> None:
    write_text(path / "README.md", README)
    write_text(path / MODULE, _CODE)
    write_text(path / "test_tides.py", _TEST.format(name="high_water", given=[0.5, 4], wanted=4))
    identity = ("-c", "user.name=The demo", "-c", "user.email=demo@example.org")
    await git("-C", path, "init", "--initial-branch", "main")
    await git("-C", path, "add", "--all")
    await git("-C", path, *identity, "commit", "--message", "Find high water")
