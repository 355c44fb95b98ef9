"""What `tools` and `deny` mean on every harness that has them."""

import re
from itertools import islice
from pathlib import Path

from hive_agent.core.spec import Spec
from swarm_host.config.run_keys import FILE_TOOLS
from swarm_wire.agent_state import Confinement

READ_TOOLS = ("Read", "Glob", "Grep")
EDIT_TOOLS = ("Edit", "Write", "NotebookEdit")

_MAX_FILES_A_RULE = 100


def tools(spec: Spec, sandbox: Confinement) -> list[str]:
    default = [*FILE_TOOLS, *["Bash"] * sandbox.allows_a_shell]
    return default if spec.config.tools is None else spec.config.tools


def denied_files(workdir: Path, deny: list[str]) -> list[Path]:
    """What the rules against reading name in the workdir. `**` stands only for its top."""
    found: set[Path] = set()
    for rule in (rule for rule in deny if rule.startswith("Read(")):
        pattern = rule[5:-1].removeprefix(f"/{exactly(workdir)}/").removeprefix("./")
        pattern = pattern.removeprefix("**/").removesuffix("/**").rstrip("/")
        if not re.search(r"^[/~]|\*\*|(^|/)\.{0,2}(/|$)", pattern):
            found.update(islice(workdir.glob(pattern), _MAX_FILES_A_RULE))
    return sorted(path for path in found if path == path.resolve())


def exactly(path: Path) -> str:
    """Escaped twice: as a pattern, and then as the inside of a rule."""
    pattern = re.sub(r"[*?\[\]\\]", r"\\\g<0>", str(path).rstrip("/"))
    return re.sub(r"[()\\]", r"\\\g<0>", pattern)
