"""One Claude Code conversation that outlives its process and its model."""

import importlib
import shutil
from typing import TYPE_CHECKING

import anyio
from msgspec.structs import replace

from hive_agent.core import prompts
from hive_agent.core.journal import Journal
from hive_agent.core.spec import Spec, WorkdirMissing
from hive_agent.harness.claude.declaration import KIND
from hive_agent.harness.claude.project import Project, read_project
from hive_agent.harness.claude.rules import config_dir
from hive_agent.harness.failures import after_overflow, no_workdir
from hive_agent.harness.protocol import Ending, Harness, Metered, Outcome, Persona, Turn
from swarm_wire import envelope
from swarm_wire.agent_inference import Effective
from swarm_wire.alerts import Alert, AlertCode
from swarm_wire.codec import Payload
from swarm_wire.errors import SwarmError
from swarm_wire.names import listed

if TYPE_CHECKING:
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

    def __init__(self, spec: Spec, journal: Journal, persona: Persona) -> None:
        super().__init__(spec, journal, persona)
        # A transcript is in one config dir. A run with another must not make us forget it.
        self._journal_name = f"{persona.journal_prefix}claude-conversation:{config_dir(spec)}"
        self._bookmark = journal.load(self._journal_name, Bookmark) or Bookmark()
        self._process: ClaudeProcess | None = None
        self._runs_on: tuple[str, str, Project] | None = None
        if not persona.is_subagent:  # What a killed agent left.
            shutil.rmtree(spec.launch_dir, ignore_errors=True)

    async def run_turn(self, turn: Turn, on: Effective) -> Outcome:
        process = await self._warm_process(on)
        if isinstance(process, Outcome):
            return process
        from hive_agent.harness.claude.exchange import Exchange
        from hive_agent.harness.claude.process import UNEXPECTED_TURN

        turn.alert(UNEXPECTED_TURN)
        turn.alert("workdir env", _ignored(process.project.ignored_env))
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
        project = self._read_workdir()
        if isinstance(project, Outcome):
            return project
        process = await self._start(on, project, side=True)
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

    def _read_workdir(self) -> Project | Outcome:
        try:
            self._spec.make_workdir()
            return read_project(self._spec)
        except WorkdirMissing as error:
            return no_workdir(error)
        except SwarmError as error:
            return _cannot_run(str(error), "mend that file")

    async def _warm_process(self, on: Effective) -> "ClaudeProcess | Outcome":
        project = self._read_workdir()
        if isinstance(project, Outcome):
            await self.close()
            return project
        # None of this can change in a live process, and a restart takes a quarter of a second.
        runs_on, warm = (on.model, on.effort, project), self._process
        if warm and warm.alive and self._runs_on == runs_on:
            servers_down = await warm.servers.down()
            if warm.alive and not servers_down:
                return warm
        await self.close()
        process = await self._start(on, project, side=False)
        if isinstance(process, Outcome):
            return process
        self._process, self._runs_on = process, runs_on
        if down := await process.servers.down():
            await self.close()
            text = "; ".join(f"the MCP server {name} is down: {why}" for name, why in down.items())
            mend = "mend that server, or take it out of `mcp_servers` or .mcp.json"
            return Outcome(Ending.OUTAGE, text, alert_code=AlertCode.MCP_SERVER_DOWN, mend=mend)
        return process

    async def _start(
        self, on: Effective, project: Project, *, side: bool
    ) -> "ClaudeProcess | Outcome":
        # The SDK takes a second to import, and heartbeats should not wait for that.
        await anyio.to_thread.run_sync(importlib.import_module, "hive_agent.harness.claude.process")
        from hive_agent.harness.claude.process import CannotStart, ClaudeProcess, NoSuchHistory

        problem = ""
        for session, entry in self._ways_to_resume():
            process = ClaudeProcess(self._spec, self._persona, project, side=side)
            try:
                await process.start(on, session, entry)
                return process
            except NoSuchHistory as error:
                problem = str(error)
            except CannotStart as error:
                problem = str(error)
                break
        return _cannot_run(f"Claude Code did not start: {problem}", "mend that cause")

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
            self._journal.save_unsynced(self._journal_name, bookmark)


def _cannot_run(text: str, mend: str) -> Outcome:
    return Outcome(Ending.OUTAGE, text, alert_code=AlertCode.HARNESS_FAILING, mend=mend)


def _ignored(variables: list[str]) -> Alert | None:
    text = f"its workdir's settings may not set {listed(variables)}"
    mend = "take that out of them, and put what it needs in its `env` in swarm.toml"
    return Alert(AlertCode.SETTING_IGNORED, text, mend) if variables else None


def _stuck(text: str) -> Alert:
    mend = "mend that server, or raise `silence_seconds` if the tool needs longer"
    return Alert(AlertCode.TOOL_STUCK, text, mend)


HARNESS = ClaudeHarness
