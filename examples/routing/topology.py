"""The file that says which nodes are linked, and the addresses that follow from it."""

import re
import tomllib
from collections import deque
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from swarm_wire import InvalidInput

MAX_NODES = 16

_MAX_FILE_BYTES = 65_536

Link = tuple[str, str]


@dataclass(frozen=True)
class End:
    """A link, as one of its nodes sees it."""

    interface: str
    address: str
    neighbour: str
    neighbours_address: str


@dataclass(frozen=True)
class Topology:
    links: tuple[Link, ...]
    down: tuple[Link, ...] = ()

    @property
    def nodes(self) -> list[str]:
        return list(dict.fromkeys(node for link in self.links for node in link))

    def loopback(self, node: str) -> str:
        return f"10.0.0.{self.nodes.index(node) + 1}"

    def end(self, link: Link, node: str) -> End:
        number, side = self.links.index(link), link.index(node)
        interface = [one for one in self.links if node in one].index(link)
        own, other = (f"10.1.{number}.{host}" for host in (1 + side, 2 - side))
        return End(f"eth{interface}", own, link[1 - side], other)

    def ends(self, node: str) -> list[End]:
        """Of its links that are up."""
        up = (link for link in self.links if link not in self.down)
        return [self.end(link, node) for link in up if node in link]

    def reachable_from(self, start: str) -> list[str]:
        """The nearest first."""
        found, queue = [start], deque([start])
        while queue:
            new = [e.neighbour for e in self.ends(queue.popleft()) if e.neighbour not in found]
            found += new
            queue += new
        return found

    def link(self, text: str) -> Link:
        """The one that `A,B` names."""
        wanted = {name.strip().lower() for name in text.split(",")}
        for link in self.links:
            if set(link) == wanted:
                return link
        raise InvalidInput(f"there is no link {text!r}; name one like {','.join(self.links[0])}")


def load(path: Path) -> Topology:
    """Raises `InvalidInput`."""
    try:
        with path.open("rb") as file:
            raw = file.read(_MAX_FILE_BYTES + 1)
        if len(raw) > _MAX_FILE_BYTES:
            raise ValueError("it is larger than 64 KiB")
        text = raw.decode("utf-16" if raw.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig")
        return parse(tomllib.loads(text.replace("\xa0", " ")))
    except OSError as error:
        raise InvalidInput(f"{path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"{path}: {error}") from None


def parse(table: dict[str, object]) -> Topology:
    paths: list[list[str]] = []
    for key, value in table.items():
        if key in ("line", "ring"):
            names = _names(value)
            paths.append([*names, *names[:1]] if key == "ring" else names)
        elif key == "links" and isinstance(value, list):
            paths += [_names(pair, exactly=2) for pair in value]
        else:
            raise ValueError(f'{key}: give ring = 5, line = ["a", "b"] or links = [["a", "b"]]')
    links: dict[frozenset[str], Link] = {}
    for a, b in (link for path in paths for link in pairwise(path)):
        if a == b:
            raise ValueError(f"{a} is linked to itself")
        links.setdefault(frozenset((a, b)), (a, b))
    topology = Topology(tuple(links.values()))
    if not 2 <= len(nodes := topology.nodes) <= MAX_NODES:
        raise ValueError(f"it has {len(nodes)} nodes; give 2 to {MAX_NODES}")
    if apart := set(nodes).difference(topology.reachable_from(nodes[0])):
        raise ValueError(f"no path leads from {nodes[0]} to {', '.join(sorted(apart))}")
    return topology


def _names(value: object, exactly: int | None = None) -> list[str]:
    if type(value) is int and not exactly:
        if not 2 <= value <= MAX_NODES:
            raise ValueError(f"it has {value} nodes; give 2 to {MAX_NODES}")
        return [f"h{number}" for number in range(1, value + 1)]
    if not isinstance(value, list) or len(value) < 2 or exactly not in (None, len(value)):
        raise ValueError(f"{value!r} is not a list of {exactly or 'two or more'} names")
    names = [str(name).strip().lower() for name in value]
    for name in names:
        if not re.fullmatch(r"[a-z0-9][a-z0-9-]{0,19}", name) or name == "operator":
            raise ValueError(f"{name!r} cannot name a node; use up to 20 of a-z, 0-9 and -")
    return names
