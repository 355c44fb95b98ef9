"""Runs a project's `setup` and `check` in a sandbox."""

from pathlib import Path

import anyio

from hive_agent.sandbox.policy import Needs
from hive_agent.sandbox.programs import Output, run_program
from hive_agent.sandbox.sandbox import Sandbox
from swarm_host.checks import Verdict
from swarm_wire.task_log import Project

_HEAD_BYTES, _TAIL_BYTES = 3000, 12_000


async def set_up(sandbox: Sandbox, clone: Path, project: Project) -> Verdict:
    """Raises `SwarmError` or `OSError` if it cannot be started, as `check` does."""
    return await _run("setup", project.setup, sandbox, clone, project)


async def check(sandbox: Sandbox, clone: Path, project: Project) -> Verdict:
    """With `setup` first, since the work may have changed what that installs."""
    verdict = await set_up(sandbox, clone, project)
    return (
        verdict if verdict.failure else await _run("check", project.check, sandbox, clone, project)
    )


async def _run(what: str, line: str, sandbox: Sandbox, clone: Path, project: Project) -> Verdict:
    if not line:
        return Verdict()
    output, code = Output(_HEAD_BYTES, _TAIL_BYTES), None
    sandbox.check()
    needs = Needs([line.split()], hosts=project.allow_hosts)
    launch = await sandbox.prepare(["sh", "-c", "--", line], needs, model=False)
    launch.environment["CI"] = "true"  # Or some test runners would watch for changes.
    with anyio.move_on_after(project.check_seconds):
        code = await run_program(launch, clone, output)
    text = output.text(f"\n[{output.left_out:,} bytes left out]\n").rstrip()
    if code == 0:
        return Verdict(output=text)
    how = f"took more than {project.check_seconds:g} s" if code is None else f"exited with {code}"
    return Verdict(f"the {what} {how}", f"{text}\n{launch.explain(text, clone)}".strip())
