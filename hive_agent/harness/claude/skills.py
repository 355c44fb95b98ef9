"""A workdir's skills and commands, without what their headers may not set."""

import re
from pathlib import Path

from hive_agent.sandbox.sandbox import Sandbox
from swarm_host.files import read_text
from swarm_wire.errors import SwarmError

_MAX_FILE_BYTES = 2**20
_MAX_SKILLS = 1000
_HEADER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
_INFORMS = (
    *("name", "description", "when_to_use", "argument-hint", "arguments", "paths"),
    *("disable-model-invocation", "disallowed-tools"),
)
_WIDENS = ("allowed-tools", "hooks", "shell")


def copies(claude_dir: Path, sandbox: Sandbox | None, *, trusted: bool) -> dict[str, str]:
    """By path from `claude_dir`. Raises `OSError` or `SwarmError`.

    Give `sandbox` for a folder that the agent can write. What that hides is left out.
    """
    shows, read = (sandbox.shows, sandbox.read_text) if sandbox else (Path.exists, read_text)
    found = list(claude_dir.glob("skills/*/SKILL.md"))
    found += claude_dir.glob("commands/**/*.md") if shows(claude_dir / "commands") else ()
    if len(found) > _MAX_SKILLS:
        raise SwarmError(f"{claude_dir} has more than {_MAX_SKILLS} skills and commands")
    keys = _INFORMS + _WIDENS if trusted else _INFORMS
    return {
        str(path.relative_to(claude_dir)): copy(read(path, _MAX_FILE_BYTES), path.parent, keys)
        for path in sorted(found)
        # A link to a shared skill is common. One to any other file would show that to the model.
        if path.is_file() and path.resolve().name == path.name and shows(path)
    }


def copy(text: str, folder: Path, keys: tuple[str, ...] = _INFORMS) -> str:
    """It goes by lines, since Claude Code accepts many a header that is not valid YAML."""
    header = _HEADER.match(text)
    kept, keeping = [], False
    for line in header[1].splitlines() if header else ():
        if line.strip() and not line.startswith((" ", "\t", "- ", "#")):
            keeping = line.startswith(tuple(f"{key}:" for key in keys))
        if keeping:
            kept.append(line)
    body = text[header.end() if header else 0 :].replace("${CLAUDE_SKILL_DIR}", str(folder))
    where = f"This skill's own files are in {folder}, and not in any other base directory."
    return "\n".join(["---", *(kept or ["# empty"]), "---", body, "", where, ""])
