"""One Claude Code conversation that outlives its process and its model."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from hive_agent.core import prompts
from hive_agent.core.imports import import_in_a_thread
from hive_agent.core.journal import Journal
from hive_agent.core.metered import Metered
from hive_agent.core.spec import Spec, WorkdirMissing
from hive_agent.harness.claude.cloud_cost import CloudCost
from hive_agent.harness.claude.conversation_files import config_dir, copy_transcript
from hive_agent.harness.claude.declaration import KIND
from hive_agent.harness.claude.project import read_project
from hive_agent.harness.failures import after_overflow, cannot_launch
from hive_agent.harness.protocol import Ending, Harness, Outcome, Persona, Turn
from hive_agent.sandbox.sandbox import Sandbox, SandboxRefuses
from swarm_host.config import credentials
from swarm_wire import envelope
from swarm_wire.agent_inference import Effective
from swarm_wire.alerts import Alert, AlertCode
from swarm_wire.codec import Payload
from swarm_wire.errors import SwarmError
from swarm_wire.names import listed

if TYPE_CHECKING:
    from hive_agent.harness.claude.options import Setup
    from hive_agent.harness.claude.process import ClaudeProcess


class Bookmark(Payload, frozen=True):
    """Where the conversation is in Claude Code's transcripts."""

    session: str | None = None
    last_answered: str | None = None
    """The transcript entry that ended the last good turn."""
    last_kept: str | None = None
    """The last entry worth keeping: that one, or later work of a turn that was cut short."""
    rewind: bool = False
    """Whether the next process must forget what came after `last_kept`; with None, everything."""
    overflowed: bool = False
    """The last conversation was dropped, for that reason or another, and the model must be told."""


class ClaudeHarness(Harness):
    kind = KIND

    def __init__(self, spec: Spec, journal: Journal, sandbox: Sandbox, persona: Persona) -> None:
        super().__init__(spec, journal, sandbox, persona)
        self._journal_name = ""
        self._bookmark = Bookmark()
        self._process: ClaudeProcess | None = None
        self._find_bookmark()

    async def run_turn(self, turn: Turn, on: Effective) -> Outcome:
        process = await self._warm_process(turn, on)
        if isinstance(process, Outcome):
            return process
        from hive_agent.harness.claude.exchange import Exchange
        from hive_agent.harness.claude.process import UNEXPECTED_TURN

        turn.alert(UNEXPECTED_TURN)
        turn.alert("workdir env", _ignored(process.setup.project.ignored_env))
        prompt, exchange = turn.prompt, Exchange(turn.meter, turn, self._on_entry)
        if self._bookmark.overflowed:
            prompt = f"{envelope.swarm_notice(prompts.FRESH_START)}\n\n{prompt}"
        outcome = Outcome(Ending.HALTED)
        try:
            outcome = await process.run(prompt, exchange)
            if outcome.ending is Ending.OVERFLOW:
                outcome = after_overflow(outcome, was_fresh=self._bookmark.last_answered is None)
            return outcome
        finally:
            self._move_bookmark(outcome.ending)
            turn.alert("stuck tools", *map(_stuck, exchange.stuck))
            # A process that has fallen back may stay on the older model, and a server stay stuck.
            if outcome.ending is not Ending.ANSWERED or outcome.fell_back_to or exchange.stuck:
                await self.close()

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

    async def start_afresh(self) -> None:
        await self.close()
        self._remember(Bookmark(overflowed=True))

    async def close(self) -> None:
        process, self._process = self._process, None
        if process:
            if process.ran_unasked:  # Whatever woke it must not stay in the conversation.
                self._remember(replace(self._bookmark, rewind=True))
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
            return _cannot_run(error.problem, error.mend or "mend that file")
        self._find_bookmark()  # It may have got a sandbox only now.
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
        process = await self._start(setup, side=False)
        if isinstance(process, Outcome):
            return process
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
        for session, entry in self._ways_to_resume():
            try:
                wanted = needs(spec, setup.project)
                launch = await self._sandbox.prepare(wanted.programs[0], wanted, model=True)
                process = ClaudeProcess(spec, self._persona, setup, launch, cloud_cost, side=side)
                await process.start(session, entry)
                return process
            except NoSuchHistory as error:
                problem = str(error)
            except SwarmError as error:
                return cannot_launch(error)
            except (CannotStart, OSError, ValueError) as error:
                problem = str(error)
                break
        return _cannot_run(f"Claude Code did not start: {problem}", "mend that cause")

    def _find_bookmark(self) -> None:
        """A transcript is in one config dir, and a run with another must not make us forget it.

        But it follows the agent into its sandbox, and out again.
        """
        isolated, prefix = self._sandbox.kind.isolates, self._persona.journal_prefix
        here, there = (config_dir(self._spec, isolated=one) for one in (isolated, not isolated))
        name, other_name = (f"{prefix}claude-conversation:{one}" for one in (here, there))
        if name == self._journal_name:
            return
        if other := self._journal.load(other_name, Bookmark):
            with suppress(OSError):  # It would then start anew, and say so.
                copy_transcript(other.session or "", Path(there), Path(here), self._spec.home)
            with self._journal.transaction():
                self._journal.save(name, other)
                self._journal.save(other_name, None)
        self._journal_name, self._bookmark = name, self._journal.load(name, Bookmark) or Bookmark()

    def _ways_to_resume(self) -> list[tuple[str | None, str | None]]:
        """The best first. After a kill, the transcript may lack the entry or not exist."""
        now = self._bookmark
        session, entry, rewind = now.session, now.last_kept, now.rewind
        ways: list[tuple[str | None, str | None]] = []
        if session and rewind and entry:
            ways.append((session, entry))
        if session and (entry or not rewind):
            ways.append((session, None))
        return [*ways, (None, None)]

    def _on_entry(self, session: str, entry: str) -> None:
        """The model or a tool has spoken, so a crash now leaves something to resume."""
        before = self._bookmark
        last_answered = before.last_answered if session == before.session else None
        self._remember(Bookmark(session, last_answered, entry))

    def _move_bookmark(self, ending: Ending) -> None:
        """Claude Code keeps a prompt that got no answer. After a failure it would fail every later
        turn too, and through a long outage it would pile up.
        """
        now = self._bookmark
        if ending is Ending.ANSWERED:
            self._remember(replace(now, last_answered=now.last_kept))
        elif ending is Ending.OVERFLOW:
            self._remember(Bookmark(overflowed=True))
        elif ending is Ending.FAILED:
            self._remember(replace(now, last_kept=now.last_answered, rewind=True))
        else:
            self._remember(replace(now, rewind=True))

    def _remember(self, bookmark: Bookmark) -> None:
        if bookmark != self._bookmark:
            self._bookmark = bookmark
            # Claude Code does not sync the transcript that it points into.
            with self._journal.unsynced():
                self._journal.save(self._journal_name, bookmark)


def _cannot_run(text: str, mend: str) -> Outcome:
    return Outcome(Ending.OUTAGE, text, alert_code=AlertCode.HARNESS_FAILING, mend=mend)


def _ignored(variables: list[str]) -> Alert | None:
    text = f"its settings files may not set {listed(variables)}"
    mend = "take that out of them, and put what it needs in its `env` in swarm.toml"
    return Alert(AlertCode.SETTING_IGNORED, text, mend) if variables else None


def _stuck(text: str) -> Alert:
    mend = "mend that server, or raise `silence_seconds` if the tool needs longer"
    return Alert(AlertCode.TOOL_STUCK, text, mend)


HARNESS = ClaudeHarness
