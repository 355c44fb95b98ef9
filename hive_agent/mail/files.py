"""Long mail as a file in the workdir, with only its two ends in the prompt."""

from pathlib import Path

from msgspec.structs import replace

from hive_agent.core import prompts
from hive_agent.core.agents_files import AgentsFiles
from swarm_wire.agent_mail import Mail

FOLDER = ".hive-mail"
MAX_FILES = 32

_END_CHARS = 4000


def as_a_file(mail: Mail, workdir: Path) -> tuple[Mail, str | None]:
    """What to show of it, and a notice. If it cannot be written, it is shown whole."""
    files, folder, body = AgentsFiles(workdir), workdir / FOLDER, mail.body
    path = folder / f"{mail.id}.txt"
    if len(body) <= 2 * _END_CHARS:
        return mail, None
    try:
        files.entries(workdir)  # A workdir that has vanished is not to be made again here.
        files.write(folder / ".gitignore", [b"*\n"])
        files.write(path, [body.encode()])
        kept = {name: one.st_mtime for name, one in files.entries(folder).items()}
        for name in sorted(kept.keys() - {".gitignore"}, key=kept.__getitem__)[:-MAX_FILES]:
            files.remove(folder / name)
    except OSError:
        return mail, None
    gap = f"\n[{len(body) - 2 * _END_CHARS:,} characters are left out here]\n"
    ends = body[:_END_CHARS] + gap + body[-_END_CHARS:]
    return replace(mail, body=ends), prompts.in_a_file(str(path), body.count("\n") + 1)
