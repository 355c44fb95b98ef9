"""AGENTS, as people type it: `iris`, `iris,atlas`, `@tag` or `@all`."""

from collections.abc import Collection, Iterable
from itertools import islice
from typing import TypeAlias

from swarm_wire.errors import InvalidInput, UnknownAgent
from swarm_wire.names import parse_name, suggest
from swarm_wire.swarm_directory import Directory

Agents: TypeAlias = str | Iterable[str]

EVERYONE = "@all"
MAX_TERMS = 20_000


def parse(agents: Agents) -> list[str]:
    """Checks the spelling, which needs no broker."""
    given = agents.split(",", MAX_TERMS) if isinstance(agents, str) else agents
    if len(parts := list(islice(given, MAX_TERMS + 1))) > MAX_TERMS:
        raise InvalidInput(f"more than {MAX_TERMS:,} agents were named", "use @TAG or @all")
    terms = [part.strip() for part in parts if part.strip()]
    if not terms:
        raise InvalidInput("no agent was named", "give a name, NAME,NAME, @TAG or @all")
    return [
        "@" + parse_name(term[1:], "tag") if term.startswith("@") else parse_name(term)
        for term in terms
    ]


def select(terms: list[str], directory: Directory) -> list[str]:
    """Each agent once, in the order named. One unknown name fails them all."""
    chosen: list[str] = []
    for term in dict.fromkeys(terms):
        if term == EVERYONE:
            chosen += directory.agents
        elif term.startswith("@"):
            chosen += _tagged(term[1:], directory)
        else:
            chosen.append(known(term, directory.agents))
    if not chosen:
        raise UnknownAgent("the swarm has no agents", "add one with `swarm-controller add-agent`")
    return list(dict.fromkeys(chosen))


def covered(terms: Collection[str], directory: Directory) -> list[str]:
    """As `select`, for terms that may have come to stand for nobody."""
    wanted = set(terms)
    return [
        name
        for name, member in directory.agents.items()
        if not wanted.isdisjoint([EVERYONE, name, *(f"@{tag}" for tag in member.tags)])
    ]


def known(name: str, names: Collection[str], what: str = "agent") -> str:
    if name not in names:
        raise UnknownAgent(f"no {what} is named {name!r}", suggest(name, names))
    return name


def _tagged(tag: str, directory: Directory) -> list[str]:
    tags = {tag for member in directory.agents.values() for tag in member.tags}
    known(tag, tags | {"all"}, "tag")
    return [name for name, member in directory.agents.items() if tag in member.tags]
