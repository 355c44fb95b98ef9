"""Whether an ACP agent may make a call, by the rules in `tools` and `deny`. It does no I/O.

The rules are spelt as Claude Code's are, so that a table means the same on every harness.
"""

import os
import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from hive_agent.harness.rules import EDIT_TOOLS, READ_TOOLS
from swarm_host.config.run_keys import OWN_MCP_SERVER

SWARMS_OWN = f"mcp__{OWN_MCP_SERVER}__"
"""How the name of each of the swarm's tools begins."""

_READERS = tuple(f"{name} *" for name in ("cat", "grep", "head", "ls", "nl", "tail", "wc"))
"""Codex has no tool that reads a file, and runs these."""
_SEPARATORS = "&|;\n"
_CANNOT_BE_FOLLOWED = re.compile(r"[$`\\]")
_ENDS_A_COMMAND = re.compile(r"[&|;\n(){}`]")
_IN_A_WORD = re.compile(r"[^\s&|;()<>=`]+")
_BEGINS_A_WORD = re.compile(r"(?<![^\s/])(?=\S)")


@dataclass(frozen=True)
class Use:
    """One call of a tool."""

    tool: str
    """`Bash`, `Read`, `Edit`, `WebFetch`, `mcp__SERVER__TOOL`, or else the agent's own name."""
    arguments: Mapping[str, Any] = field(default_factory=dict)
    command: str = ""
    paths: Sequence[Path] = ()
    is_harmless: bool = False
    """Whether it changes nothing and reads no file, and so needs no rule."""
    instead: str | None = None
    """What to tell the model, for a tool that has no use in a swarm."""

    @property
    def grants(self) -> list[str]:
        """The rule that would allow just this from now on, if there is one."""
        if self.tool == "Bash":
            return [f"Bash({self.command})"] if re.fullmatch(r"[^*\\]+", self.command) else []
        return [self.tool] if self.tool.startswith("mcp__") else []


class Verdict(Enum):
    ALLOW = auto()
    ASK = auto()
    DENY = auto()


@dataclass(frozen=True)
class Permits:
    allow: Sequence[str]
    deny: Sequence[str]
    workdir: Path
    home: Path
    isolated: bool
    is_its_own: Callable[[Path], bool]
    """Whether a file lies in the folders that it works in."""

    def verdict(self, use: Use) -> Verdict:
        if any(self._forbids(pattern, use) for pattern in _patterns(self.deny, use.tool)):
            return Verdict.DENY
        if use.command and self._names_a_denied_file(use.command):
            return Verdict.DENY
        is_allowed = use.tool.startswith(SWARMS_OWN) or self._allows(use)
        return Verdict.ALLOW if is_allowed else Verdict.ASK

    def only_reads(self, use: Use) -> bool:
        return use.tool == "Read" or (use.tool == "Bash" and _each_matches(use.command, _READERS))

    def _allows(self, use: Use) -> bool:
        patterns = list(_patterns(self.allow, use.tool))
        if use.tool == "Bash":
            # Only a sandbox keeps a command to the files that the agent may read.
            may_read = self.isolated and "" in _patterns(self.allow, "Read")
            known = [*patterns, *(_READERS if may_read else ())]
            return bool({"", use.command} & {*patterns}) or _each_matches(use.command, known)
        if use.tool not in ("Read", "Edit"):
            return "" in patterns
        if use.tool == "Read" and self.isolated and "" in patterns:
            return True
        return bool(use.paths) and all(
            any(self._covers(one, path) if one else self.is_its_own(path) for one in patterns)
            for path in use.paths
        )

    def _names_a_denied_file(self, line: str) -> bool:
        """A command that reads a folder, or a pattern of files, is not seen through."""
        denied = list(filter(None, _patterns(self.deny, "Read")))
        words = _IN_A_WORD.findall(re.sub(r"[\"'\\]", "", line)) if denied else []
        named = (re.sub("^~(?=/)", lambda _: str(self.home), word) for word in words)
        paths = [Path(os.path.normpath(self.workdir / one)) for one in named]
        return any(self._covers(pattern, path) for pattern in denied for path in paths)

    def _forbids(self, pattern: str, use: Use) -> bool:
        if pattern and use.tool == "Bash":
            return any(_matches(pattern, one) for one in _might_run(use.command))
        return not pattern or any(self._covers(pattern, path) for path in use.paths)

    def _covers(self, pattern: str, path: Path) -> bool:
        """`//` is the root, `~` the home, and all else is in the workdir. A folder covers all."""
        if pattern.startswith(("//", "~/")):
            pattern = pattern[1:] if pattern[0] == "/" else f"{self.home}{pattern[1:]}"
        elif path.is_relative_to(self.workdir):
            path = Path("/", path.relative_to(self.workdir))
            anywhere = "/" not in pattern.rstrip("/")
            pattern = f"/**/{pattern}" if anywhere else f"/{pattern.removeprefix('./').lstrip('/')}"
        else:
            return False
        return _leads_to(Path(pattern).parts, path.parts)


def _patterns(rules: Sequence[str], tool: str) -> Iterator[str]:
    """What is in the brackets of each rule for that tool. An empty one stands for any call."""
    tool = _as_codex_spells(tool)
    for rule in rules:
        name, _, rest = rule.strip().partition("(")
        name = _as_codex_spells(name)
        name = "Read" if name in READ_TOOLS else "Edit" if name in EDIT_TOOLS else name
        is_its_server = name.startswith("mcp__") and tool.startswith(f"{name.rstrip('_*')}__")
        if name == tool or is_its_server:
            yield "" if rest == "*)" else rest[:-1]


def _as_codex_spells(tool: str) -> str:
    return re.sub(r"[-.]", "_", tool)


def _leads_to(pattern: Sequence[str], parts: Sequence[str]) -> bool:
    if not (pattern and parts):
        return all(one == "**" for one in pattern)
    if pattern[0] == "**":
        return any(_leads_to(pattern[1:], parts[skip:]) for skip in range(len(parts) + 1))
    return fnmatchcase(parts[0], pattern[0]) and _leads_to(pattern[1:], parts[1:])


def _matches(pattern: str, command: str) -> bool:
    pattern = re.sub(r":\*$", " *", pattern)
    only_stars = re.sub(r"[?\[]", r"[\g<0>]", pattern)
    return fnmatchcase(command, only_stars) or command == pattern.removesuffix(" *")


def _each_matches(line: str, patterns: Sequence[str]) -> bool:
    """False for a line that redirects or substitutes, since that could do anything."""
    words = shlex.shlex(line, posix=True, punctuation_chars=f"{_SEPARATORS}()<>")
    words.whitespace, words.whitespace_split, words.commenters = " \t", True, ""
    commands: list[list[str]] = [[]]
    try:
        for word in words:
            if word and not word.strip(_SEPARATORS):
                commands.append([])
            elif word.startswith("#") or (word and not word.strip(words.punctuation_chars)):
                return False
            else:
                commands[-1].append(word)
    except ValueError:
        return False
    spelt = [" ".join(one) for one in commands if one]
    is_plain = bool(spelt) and not _CANNOT_BE_FOLLOWED.search(line)
    return is_plain and all(any(_matches(one, each) for one in patterns) for each in spelt)


def _might_run(line: str) -> Iterator[str]:
    """Each word may begin a command, as after `env` or in `sh -c`."""
    for piece in _ENDS_A_COMMAND.split(re.sub(r"\\\n|[\"'\\]", "", line)):
        command = " ".join(piece.split())
        yield from (command[start.start() :][:1000] for start in _BEGINS_A_WORD.finditer(command))
