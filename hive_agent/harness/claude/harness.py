"""One Claude Code conversation that outlives its process and its model."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from hive_agent.core import prompts
from hive_agent.core.imports import import_in_a_thread
from hive_agent.core.journal import Journal
from hive_agent.core.metered import Metered
from hive_agent.core.spec import Spec, WorkdirMissing
from hive_agent.harness.claude.bookmark import Bookmark, Bookmarked
from hive_agent.harness.claude.cloud_cost import CloudCost
from hive_agent.harness.claude.declaration import KIND
from hive_agent.harness.claude.project import read_project
from hive_agent.harness.failures import after_overflow, cannot_launch, harness_failing
from hive_agent.harness.protocol import Ending, Harness, Outcome, Person, Persona, Turn
from hive_agent.harness.rules import tools
from hive_agent.sandbox.sandbox import Sandbox, SandboxRefuses
from swarm_host.config import credentials
from swarm_wire import envelope
from swarm_wire.agent_inference import Effective
from swarm_wire.alerts import Alert, AlertCode
from swarm_wire.errors import SwarmError
from swarm_wire.names import listed

if TYPE_CHECKING:
    from hive_agent.harness.claude.options import Setup
    from hive_agent.harness.claude.process import ClaudeProcess


class ClaudeHarness(Harness):
    kind = KIND

    def __init__(self, spec: Spec, journal: Journal, sandbox: Sandbox, persona: Persona) -> None:
        super().__init__(spec, journal, sandbox, persona)
        self._process: ClaudeProcess | None = None
        self._kept = Bookmarked(spec, journal, sandbox, persona.journal_prefix, self.close)

    @property
    def memory(self) -> Bookmarked:
        return self._kept

    @property
    def reads_files(self) -> bool:
        return not {"Read", "Bash"}.isdisjoint(tools(self._spec, self._sandbox.kind))

    async def run_turn(self, turn: Turn, on: Effective) -> Outcome:
        process = await self._warm_process(turn, on)
        if isinstance(process, Outcome):
            return process
        from hive_agent.harness.claude.exchange import Exchange
        from hive_agent.harness.claude.process import UNEXPECTED_TURN

        turn.alert(UNEXPECTED_TURN)
        turn.alert("workdir env", _ignored(process.setup.project.ignored_env))
        prompt, exchange = turn.prompt, Exchange(turn.meter, turn, self._kept)
        if self._kept.bookmark.overflowed:
            prompt = f"{envelope.swarm_notice(prompts.FRESH_START)}\n\n{prompt}"
        outcome = Outcome(Ending.HALTED)
        try:
            outcome = await process.run(prompt, exchange)
            if outcome.ending is Ending.OVERFLOW:
                outcome = after_overflow(
                    outcome, was_fresh=self._kept.bookmark.last_answered is None
                )
            return outcome
        finally:
            self._kept.on_ending(outcome.ending)
            turn.alert("stuck tools", *map(_stuck, exchange.stuck))
            exchange.log_last_words(outcome)
            # A process that has fallen back may stay on the older model, and a server stay stuck.
            is_spoilt = outcome.fell_back_to or exchange.stuck
            if outcome.ending is not Ending.ANSWERED or is_spoilt or exchange.compacted:
                await self.close()
            if exchange.compacted and outcome.ending is Ending.ANSWERED:
                await self._kept.tidy()

    async def run_aside(self, prompt: str, on: Effective, meter: Metered) -> Outcome:
        setup = await self._setup(on, ())
        if isinstance(setup, Outcome):
            return setup
        process = await self._start(setup, side=True)
        if isinstance(process, Outcome):
            return process
        from hive_agent.harness.claude.exchange import Exchange

        try:
            await process.servers.down()  # It calls none, but their tools are in the cached prompt.
            return await process.run(prompt, Exchange(meter))
        finally:
            await process.close()

    async def run_attached(self, person: Person, on: Effective) -> Outcome:
        await self.close()
        setup = await self._setup(on, person.granted_rules)
        if isinstance(setup, Outcome):
            return setup
        from hive_agent.harness.claude.attached import run_attached

        await self._kept.tidy()
        return await run_attached(
            self._spec, self._persona, self._sandbox, setup, self._kept, person
        )

    async def start_afresh(self) -> None:
        await self.close()
        self._kept.set(Bookmark(overflowed=True))

    async def close(self) -> None:
        process, self._process = self._process, None
        if process:
            if process.ran_unasked:  # Whatever woke it must not stay in the conversation.
                self._kept.set(replace(self._kept.bookmark, rewind=True))
            await process.close()

    async def _setup(self, on: Effective, granted_rules: Sequence[str]) -> "Setup | Outcome":
        await import_in_a_thread(f"{__package__}.process")
        from hive_agent.harness.claude.options import Setup, runs_programs

        try:
            self._sandbox.check(runs_programs=runs_programs(self._spec))
            self._spec.make_workdir()
            project = read_project(self._spec, self._sandbox)
        except (WorkdirMissing, SandboxRefuses) as error:
            return cannot_launch(error)
        except SwarmError as error:
            return harness_failing(error.problem, error.mend or "mend that file")
        self._kept.locate()  # It may have got a sandbox only now.
        return Setup(on.model, on.effort, project, self._sandbox.kind, tuple(granted_rules))

    async def _warm_process(self, turn: Turn, on: Effective) -> "ClaudeProcess | Outcome":
        setup = await self._setup(on, turn.granted_rules)
        if isinstance(setup, Outcome):
            await self.close()
            return setup
        warm = self._process
        if warm and warm.alive and warm.setup == setup and not warm.launch.has_lost_a_guard():
            servers_down = await warm.servers.down()
            if warm.alive and not servers_down:
                return warm
        await self.close()
        await self._kept.tidy()
        process = await self._start(setup, side=False)
        if isinstance(process, Outcome):
            return process
        if process.is_fresh and self._kept.bookmark.last_answered:
            turn.warn(
                "conversation_lost", "its conversation could not be resumed, so it starts anew"
            )
        self._process = process
        if down := await process.servers.down():
            await self.close()
            text = "; ".join(f"the MCP server {name} is down: {why}" for name, why in down.items())
            text += f" {process.launch.explain(text, self._spec.workdir)}".rstrip()
            mend = "mend that server, or take it out of `mcp_servers` or .mcp.json"
            return Outcome(Ending.OUTAGE, text, alert_code=AlertCode.MCP_SERVER_DOWN, mend=mend)
        return process

    async def _start(self, setup: "Setup", *, side: bool) -> "ClaudeProcess | Outcome":
        from hive_agent.harness.claude.options import needs
        from hive_agent.harness.claude.process import CannotStart, ClaudeProcess, NoSuchHistory

        spec, calls, cloud_cost, problem = self._spec, self._sandbox.gateway.calls, None, ""
        if credentials.uses_a_cloud(spec.config, os.environ):
            await calls.load_prices()
            cloud_cost = CloudCost(calls)
        for session, entry in self._kept.ways_to_resume():
            try:
                wanted = needs(spec, setup.project)
                launch = await self._sandbox.prepare(wanted.programs[0], wanted, model=True)
                process = ClaudeProcess(spec, self._persona, setup, launch, cloud_cost, side=side)
                fresh = None if session or side else self._kept.new_session()
                await process.start(session, entry, fresh)
                return process
            except NoSuchHistory as error:
                problem = str(error)
            except SwarmError as error:
                return cannot_launch(error)
            except (CannotStart, OSError, ValueError) as error:
                problem = str(error)
                break
        return harness_failing(f"Claude Code did not start: {problem}")


def _ignored(variables: list[str]) -> Alert | None:
    text = f"its settings files may not set {listed(variables)}"
    mend = "take that out of them, and put what it needs in its `env` in swarm.toml"
    return Alert(AlertCode.SETTING_IGNORED, text, mend) if variables else None


def _stuck(text: str) -> Alert:
    mend = "mend that server, or raise `silence_seconds` if the tool needs longer"
    return Alert(AlertCode.TOOL_STUCK, text, mend)


HARNESS = ClaudeHarness
