"""The interactive Claude Code, for a person, on the agent's conversation and in its sandbox."""

import json
import os
import shlex
from contextlib import suppress
from pathlib import Path
from typing import Any

import anyio
from claude_agent_sdk import ClaudeAgentOptions

from hive_agent.core.agents_files import AgentsFiles
from hive_agent.core.spec import Spec
from hive_agent.harness.claude.bookmark import Bookmarked
from hive_agent.harness.claude.options import Setup, needs, options
from hive_agent.harness.claude.overhearing import Overhearing
from hive_agent.harness.failures import cannot_launch
from hive_agent.harness.protocol import Ending, Outcome, Person, Persona
from hive_agent.sandbox.launch import Launch
from hive_agent.sandbox.sandbox import Sandbox
from swarm_host.lifetime import task_group
from swarm_wire.errors import SwarmError

_LOOK_SECONDS = 0.2
_MAX_STATE_BYTES = 16 * 2**20
_KEY_CHARS_REMEMBERED = 20
_PERSON_IS_HERE = (
    "For now the operator works with you at a terminal, and reads what you write. "
    "The swarm's own tools, such as send_message, come back afterwards."
)


async def run_attached(
    spec: Spec, persona: Persona, sandbox: Sandbox, setup: Setup, kept: Bookmarked, person: Person
) -> Outcome:
    try:
        wanted = needs(spec, setup.project)
        launch = await sandbox.prepare(wanted.programs[0], wanted, model=True)
        try:
            code = await _run(spec, persona, setup, launch, kept, person)
        finally:
            await launch.close()
    except SwarmError as error:
        return cannot_launch(error)
    except OSError as error:
        return Outcome(Ending.OUTAGE, f"Claude Code did not start: {error}")
    return (
        Outcome(Ending.FAILED, f"Claude Code exited with {code}")
        if code
        else Outcome(Ending.ANSWERED)
    )


async def _run(
    spec: Spec, persona: Persona, setup: Setup, launch: Launch, kept: Bookmarked, person: Person
) -> int:
    isolated = setup.sandbox.isolates
    launch.environment["TERM"] = person.term
    launch.session.meter = person.meter
    how = options(spec, persona, setup, launch, side=False)
    # `/clear` and `/resume` change the session, and only a hook tells of that.
    told = (spec.home if isolated else launch.folder) / ".attached-session"
    _add_hook(Path(str(how.settings)), f"cat > {shlex.quote(str(told))}")
    if isolated:
        _skip_onboarding(spec, launch)
    command = [str(how.cli_path), *_flags(how, launch.folder), *_session_flags(kept)]
    overhearing = Overhearing(kept, person, told)

    async def overhear() -> None:
        while True:
            await anyio.sleep(_LOOK_SECONDS)
            overhearing.look()

    launch.begin_turn()
    try:
        async with task_group() as tasks:
            tasks.start_soon(overhear)
            return await person.use(command, how.env, spec.workdir)
    finally:
        overhearing.finish()


def _session_flags(kept: Bookmarked) -> list[str]:
    session, entry = kept.ways_to_resume()[0]
    if not (session and kept.sessions.find(session)):
        return [f"--session-id={kept.new_session()}"]
    if entry:  # It takes --resume-session-at only when it has no terminal.
        kept.sessions.cut_after(session, entry)
    return [f"--resume={session}"]


def _flags(how: ClaudeAgentOptions, folder: Path) -> list[str]:
    """It inherits none of this from the conversation."""
    system: Any = how.system_prompt
    (role := folder / "role").write_text(f"{system['append']}\n\n{_PERSON_IS_HERE}", "utf-8")
    values = {
        "model": how.model,
        "effort": how.effort,
        "tools": ",".join(how.tools or ()),
        "permission-mode": "default",
        "settings": how.settings,
        "setting-sources": ",".join(how.setting_sources or ()),
        "append-system-prompt-file": role,
        **{name: value for name, value in how.extra_args.items() if value},
    }
    flags = [f"--{name}={value}" for name, value in values.items()]
    return [*flags, "--strict-mcp-config", *(f"--add-dir={one}" for one in how.add_dirs)]


def _add_hook(settings: Path, command: str) -> None:
    hooks = {"SessionStart": [{"hooks": [{"type": "command", "command": command}]}]}
    settings.write_text(json.dumps(json.loads(settings.read_text()) | {"hooks": hooks}))


def _skip_onboarding(spec: Spec, launch: Launch) -> None:
    """It would call home, and ask about a key that only stands in for the real one."""
    files, path, state = AgentsFiles(spec.home), spec.home / ".claude.json", dict[str, Any]()
    with suppress(OSError, ValueError, TypeError), files.open(path) as file:
        state |= json.loads(file.read(_MAX_STATE_BYTES))
    key = launch.environment.get("ANTHROPIC_API_KEY", "")[-_KEY_CHARS_REMEMBERED:]
    trusted = map(os.fspath, (spec.workdir, launch.folder))
    state |= {
        "hasCompletedOnboarding": True,
        "customApiKeyResponses": {"approved": [key], "rejected": []},
        "projects": {folder: {"hasTrustDialogAccepted": True} for folder in trusted},
    }
    files.write(path, [json.dumps(state).encode()])
