"""The `command` harness: any program, one process a turn."""

from hive_agent.children import Output, run_program
from hive_agent.harness import Ending, Metered, Outcome, Turn, Wants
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
    wants = Wants.MAIL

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
        stdout, stderr = Output(head_bytes=_MAX_STDOUT_BYTES), Output(tail_bytes=_MAX_STDERR_BYTES)
        try:
            code = await run_program(
                config.command,
                self._spec,
                stdout,
                stderr,
                stdin=f"{prompt}\n",
                variables=ours,
                model_key=True,
            )
        except (OSError, SwarmError) as error:
            return Outcome(Ending.OUTAGE, f"cannot start the command: {error}")
        if code == 0:
            return Outcome(Ending.ANSWERED, stdout.text().rstrip("\r\n"))
        complaint = stderr.text().strip()
        if code == _CANNOT_RUN and complaint.startswith(f"cannot run {config.command[0]}: "):
            return Outcome(Ending.OUTAGE, complaint)
        return Outcome(Ending.FAILED, f"the command exited with {code}: {complaint}".rstrip(": "))
