"""Runs the command once for each turn: the mail is its input, and its output is the answer."""

import time

import anyio

from hive_agent.core.metered import Metered
from hive_agent.harness.command.declaration import KIND
from hive_agent.harness.failures import cannot_launch
from hive_agent.harness.protocol import Ending, Harness, Outcome, Turn
from hive_agent.sandbox.policy import Needs
from hive_agent.sandbox.programs import Output, run_program
from swarm_wire import agent_answer
from swarm_wire.agent_inference import Effective
from swarm_wire.alerts import Alert, AlertCode
from swarm_wire.errors import SwarmError

# Enough for one character more than an answer keeps, so that the cut is noticed.
_MAX_STDOUT_BYTES = 4 * (agent_answer.MAX_TEXT_CHARS + 1)
_MAX_STDERR_BYTES = 1000
_CANNOT_RUN = 127
_ALERT_AFTER_SECONDS = 300
_LOOK_EVERY_SECONDS = 1


class CommandHarness(Harness):
    kind = KIND

    async def run_turn(self, turn: Turn, on: Effective) -> Outcome:
        try:
            return await self._run(turn.prompt, on, turn.meter, turn)
        finally:
            turn.alert("command")

    async def run_aside(self, prompt: str, on: Effective, meter: Metered) -> Outcome:
        return await self._run(prompt, on, meter, None)

    async def close(self) -> None:
        """No process outlives its turn."""

    async def _run(self, prompt: str, on: Effective, meter: Metered, turn: Turn | None) -> Outcome:
        ours = {
            "HIVE_AGENT": self._spec.name,
            "HIVE_MODEL": on.model,
            "HIVE_EFFORT": on.effort,
            "HIVE_TURN_KIND": "mail" if turn else "ask",
        }
        if task := turn and turn.task:
            ours |= {"HIVE_TASK": task.id, "HIVE_TURN_KIND": "review" if task.is_review else "task"}
        stdout, stderr = Output(head_bytes=_MAX_STDOUT_BYTES), Output(tail_bytes=_MAX_STDERR_BYTES)
        outcome = _hung(self._spec.config.silence_seconds)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._end_if_silent, tasks.cancel_scope, turn, stdout, stderr)
            outcome = await self._run_to_its_end(prompt, ours, meter, stdout, stderr)
            tasks.cancel_scope.cancel()
        return outcome

    async def _run_to_its_end(
        self, prompt: str, variables: dict[str, str], meter: Metered, stdout: Output, stderr: Output
    ) -> Outcome:
        command, workdir = self._spec.config.command, self._spec.workdir
        try:
            self._sandbox.check()
            launch = await self._sandbox.prepare(command, Needs([command]), model=True)
            launch.environment |= variables
            launch.session.meter = meter
            code = await run_program(launch, workdir, stdout, stderr, stdin=f"{prompt}\n")
        except SwarmError as error:
            return cannot_launch(error)
        except OSError as error:
            return _cannot_start(f"cannot start the command: {error}")
        if code == 0:
            return Outcome(Ending.ANSWERED, stdout.text().rstrip("\r\n"))
        complaint = stderr.text().strip()
        if code == _CANNOT_RUN and complaint.startswith(f"cannot run {command[0]}: "):
            return _cannot_start(complaint)
        if "HIVE_TASK" in variables:  # A reviewer's notes, or a worker's last words.
            complaint = f"{stdout.text()[-_MAX_STDERR_BYTES:]}\n{complaint}".strip()
        why = f"{complaint} {launch.explain(complaint, workdir)}".strip()
        return Outcome(Ending.FAILED, f"the command exited with {code}: {why}".rstrip(": "))

    async def _end_if_silent(
        self, scope: anyio.CancelScope, turn: Turn | None, *outputs: Output
    ) -> None:
        limit = self._spec.config.silence_seconds
        long = min(limit / 2, _ALERT_AFTER_SECONDS)
        text = f"its command has written nothing for {long:g} s, and will be ended at {limit:g} s"
        alert = Alert(AlertCode.TOOL_STUCK, text, "if it hangs, `pause` and `resume` run it anew")
        while (silent := time.monotonic() - max(one.written_at for one in outputs)) < limit:
            if turn:
                turn.alert("command", alert if silent >= long else None)
            await anyio.sleep(min(limit / 8, _LOOK_EVERY_SECONDS))
        scope.cancel()


def _hung(seconds: float) -> Outcome:
    text = f"the command was silent for {seconds:g} s, and was ended"
    mend = (
        "raise `silence_seconds` if it was at work; "
        "if this mail always hangs it, run `dead-letters set-aside`"
    )
    return Outcome(Ending.OUTAGE, text, alert_code=AlertCode.TOOL_STUCK, mend=mend)


def _cannot_start(text: str) -> Outcome:
    mend = "install the program, or mend `command`; it tries again by itself"
    return Outcome(Ending.OUTAGE, text, alert_code=AlertCode.HARNESS_FAILING, mend=mend)


HARNESS = CommandHarness
