"""The `command` harness: any program, one process a turn."""

import os
from contextlib import suppress

import anyio
from anyio.abc import ByteReceiveStream, Process

from hive_agent.harness import Ending, Metered, Outcome, Turn
from hive_agent.harness.environment import tethered
from hive_agent.spec import Spec
from swarm_wire import agent_answer
from swarm_wire.agent_inference import Effective
from swarm_wire.errors import SwarmError

# Enough for one character more than an answer keeps, so that the cut is noticed.
_MAX_STDOUT_BYTES = 4 * (agent_answer.MAX_TEXT_CHARS + 1)
_MAX_STDERR_BYTES = 1000
_CANNOT_RUN = 127


class CommandHarness:
    has_tools = False

    def __init__(self, spec: Spec) -> None:
        self._spec = spec

    async def run_turn(self, turn: Turn, on: Effective) -> Outcome:
        return await self._run(turn.prompt, on, "mail")

    async def answer(self, prompt: str, on: Effective, meter: Metered) -> Outcome:
        return await self._run(prompt, on, "ask")

    async def close(self) -> None:
        """No process outlives its turn."""

    async def _run(self, prompt: str, on: Effective, kind: str) -> Outcome:
        config = self._spec.config
        ours = {
            "HIVE_AGENT": self._spec.name,
            "HIVE_MODEL": on.model,
            "HIVE_EFFORT": on.effort,
            "HIVE_TURN_KIND": kind,
        }
        try:
            self._spec.make_workdir()
            process = await anyio.open_process(
                tethered(config.command, config, ours),
                cwd=self._spec.workdir,
                env=os.environ | config.env | ours,
                start_new_session=True,
            )
        except (OSError, SwarmError) as error:
            return Outcome(Ending.OUTAGE, f"cannot start the command: {error}")
        stdout, stderr = bytearray(), bytearray()
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(_feed, process, prompt)
                tasks.start_soon(_collect, process.stdout, stdout, slice(_MAX_STDOUT_BYTES, None))
                tasks.start_soon(_collect, process.stderr, stderr, slice(-_MAX_STDERR_BYTES))
            code = await process.wait()
        finally:
            with anyio.CancelScope(shield=True):
                with suppress(ProcessLookupError):
                    process.terminate()  # Never SIGKILL: the tether must live to end the rest.
                await process.aclose()
        if code == 0:
            return Outcome(Ending.ANSWERED, stdout.decode(errors="replace").rstrip("\r\n"))
        complaint = stderr.decode(errors="replace").strip()
        if code == _CANNOT_RUN and complaint.startswith(f"cannot run {config.command[0]}: "):
            return Outcome(Ending.OUTAGE, complaint)
        return Outcome(Ending.FAILED, f"the command exited with {code}: {complaint}".rstrip(": "))


async def _feed(process: Process, prompt: str) -> None:
    assert process.stdin is not None
    # A program need not read what it is given.
    with suppress(anyio.BrokenResourceError, ConnectionError):
        await process.stdin.send(prompt.encode() + b"\n")
        await process.stdin.aclose()


async def _collect(stream: ByteReceiveStream | None, kept: bytearray, excess: slice) -> None:
    assert stream is not None
    async for chunk in stream:
        kept += chunk
        del kept[excess]
