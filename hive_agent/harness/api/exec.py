"""`exec`: a shell command, within the limits that the agent's config sets."""

from typing import Annotated, ClassVar

import anyio
import msgspec

from hive_agent.core.spec import Spec
from hive_agent.core.toolbox import Arguments, Call, Definition, ToolResult
from hive_agent.harness.api.config import api_config
from hive_agent.sandbox.policy import Needs
from hive_agent.sandbox.programs import Output, run_program
from hive_agent.sandbox.sandbox import Sandbox
from swarm_wire.agent_mail import Origin
from swarm_wire.errors import SwarmError

_DESCRIPTION = """\
Run a shell `command`, and get its exit code and its output. It has a time limit, reads no input, \
and leaves nothing running. If it fails, the calls after it in the same response are not run."""
_MAX_COMMAND_CHARS = 100_000


class ExecArguments(Arguments):
    command: Annotated[str, msgspec.Meta(min_length=1, max_length=_MAX_COMMAND_CHARS)]


class Exec:
    definition: ClassVar = Definition("exec", _DESCRIPTION, ExecArguments)

    def __init__(self, spec: Spec, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self._spec = spec

    async def call(self, arguments: ExecArguments, call: Call) -> ToolResult:
        return await shell(arguments.command, self._spec, self._sandbox, call.chain.origin)


async def shell(
    command: str, spec: Spec, sandbox: Sandbox, origin: Origin = Origin.OWNER
) -> ToolResult:
    config, code = api_config(spec.config), None
    half = config.exec_output_bytes // 2
    output = Output(half, config.exec_output_bytes - half)
    # One argument, so that no part of the command can act outside the prefix.
    program = [*config.exec_prefix, "sh", "-c", "--", command]
    try:
        sandbox.check()
        needs = Needs([config.exec_prefix] if config.exec_prefix else [])
        launch = await sandbox.prepare(program, needs, model=False)
        launch.session.origin = origin
        with anyio.move_on_after(config.exec_seconds):
            code = await run_program(launch, spec.workdir, output)
    except (OSError, SwarmError, ValueError) as error:
        return ToolResult(f"did not start: {error}", is_error=True)
    end = (
        f"ended at its time limit of {config.exec_seconds:g} s" if code is None else f"exit {code}"
    )
    text = output.text(f"\n[{output.left_out} bytes left out]\n")
    why = launch.explain(text, spec.workdir)
    lines = (end, text.rstrip("\n"), why and f"[{why}]")
    return ToolResult("\n".join(filter(None, lines)), is_error=code != 0)
