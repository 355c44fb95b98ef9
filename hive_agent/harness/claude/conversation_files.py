"""Where Claude Code keeps a conversation, and taking one into the sandbox or out of it."""

import os
import shutil
from pathlib import Path

from hive_agent.core.spec import Spec


def config_dir(spec: Spec, *, isolated: bool) -> str:
    if isolated:
        return str(spec.home / ".claude")
    environment = os.environ | spec.config.env
    return environment.get("CLAUDE_CONFIG_DIR") or f"{environment.get('HOME')}/.claude"


def copy_transcript(session: str, source: Path, target: Path, own_home: Path) -> None:
    """Both are config dirs. In `own_home` the agent may have laid links, which are not followed."""
    for found in source.glob(f"projects/*/{session}.jsonl"):
        copy = target / found.relative_to(source)
        if all(one == one.resolve() for one in (found, copy) if one.is_relative_to(own_home)):
            copy.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            shutil.copy(found, copy)
