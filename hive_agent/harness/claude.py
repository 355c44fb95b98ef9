"""The `claude` harness: one Claude Code conversation that outlives its process and its model."""

import importlib
import os
from typing import TYPE_CHECKING

import anyio
import msgspec
from msgspec.structs import replace

from hive_agent import prompts
from hive_agent.harness import Ending, Metered, Outcome, Role, Turn, Wants
from hive_agent.harness.failures import after_overflow
from hive_agent.journal import Journal
from hive_agent.spec import Spec
from swarm_wire import envelope
from swarm_wire.agent_inference import Effective
from swarm_wire.codec import Payload

if TYPE_CHECKING:
    from hive_agent.harness.claude_process import ClaudeProcess


class Bookmark(Payload, frozen=True):
    """Where the conversation is in Claude Code's transcripts."""

    session: str | None = None
    last_answered: str | None = None
    """The transcript entry that ended the last good turn."""
    last_kept: str | None = None
    """The last entry worth keeping: that one, or later work of a turn that was cut short."""
    rewind: bool = False
    """Whether the next process must forget what came after `last_kept`; with None, everything."""
    totals: dict[str, float] = msgspec.field(default_factory=dict)
    """What Claude Code last said that the session had cost, by model."""
    overflowed: bool = False


class ClaudeHarness:
    has_tools = True
    wants = Wants.MAIL

    def __init__(self, spec: Spec, journal: Journal, role: Role) -> None:
        self._spec = spec
        self._journal = journal
        self._role = role
        # A transcript is in one config dir. A run with another must not make us forget it.
        environment = os.environ | spec.config.env
        home = environment.get("CLAUDE_CONFIG_DIR") or f"{environment.get('HOME')}/.claude"
        self._journal_name = f"{role.journal_prefix}claude-conversation:{home}"
        self._bookmark = journal.load(self._journal_name, Bookmark) or Bookmark()
        self._process: ClaudeProcess | None = None
        self._runs_on: tuple[str, str] | None = None

    async def run_turn(self, turn: Turn, on: Effective) -> Outcome:
        process = await self._warm_process(on)
        if isinstance(process, Outcome):
            return process
        from hive_agent.harness.claude_exchange import Exchange

        prompt = turn.prompt
        if self._bookmark.overflowed:
            prompt = f"{envelope.swarm_notice(prompts.FRESH_START)}\n\n{prompt}"
        outcome = Outcome(Ending.HALTED)
        try:
            outcome = await process.run(prompt, Exchange(turn.meter, turn, self._on_progress))
            if outcome.ending is Ending.OVERFLOW:
                outcome = after_overflow(outcome, was_fresh=self._bookmark.last_answered is None)
            return outcome
        finally:
            self._move_bookmark(outcome.ending, dict(process.cost.odometer.totals))
            # A process that has fallen back may stay on the older model.
            if outcome.ending is not Ending.ANSWERED or outcome.fell_back_to:
                await self.close()

    async def answer(self, prompt: str, on: Effective, meter: Metered) -> Outcome:
        process = await self._start(on, side=True)
        if isinstance(process, Outcome):
            return process
        from hive_agent.harness.claude_exchange import Exchange

        try:
            return await process.run(prompt, Exchange(meter))
        finally:
            await process.close()

    async def close(self) -> None:
        process, self._process = self._process, None
        if process:
            await process.close()

    async def _warm_process(self, on: Effective) -> "ClaudeProcess | Outcome":
        # Effort cannot change in a live process, and a restart takes a quarter of a second.
        if self._process and self._runs_on == (on.model, on.effort) and self._process.alive:
            return self._process
        await self.close()
        process = await self._start(on, side=False)
        if not isinstance(process, Outcome):
            self._process, self._runs_on = process, (on.model, on.effort)
        return process

    async def _start(self, on: Effective, *, side: bool) -> "ClaudeProcess | Outcome":
        # The SDK takes a second to import, and heartbeats should not wait for that.
        await anyio.to_thread.run_sync(importlib.import_module, "hive_agent.harness.claude_process")
        from hive_agent.harness.claude_process import CannotStart, ClaudeProcess, NoSuchHistory

        problem = ""
        for session, entry in self._ways_to_resume():
            totals = self._bookmark.totals if session else {}
            process = ClaudeProcess(self._spec, self._role, totals, side=side)
            try:
                await process.start(on, session, entry)
                return process
            except NoSuchHistory as error:
                problem = str(error)
            except CannotStart as error:
                return Outcome(Ending.OUTAGE, f"Claude Code did not start: {error}")
        return Outcome(Ending.OUTAGE, f"Claude Code did not start: {problem}")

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

    def _on_progress(self, session: str, entry: str) -> None:
        """The model or a tool has spoken, so a crash now leaves something to resume."""
        before = self._bookmark
        if session == before.session:
            self._remember(Bookmark(session, before.last_answered, entry, totals=before.totals))
        else:
            self._remember(Bookmark(session, None, entry))

    def _move_bookmark(self, ending: Ending, totals: dict[str, float]) -> None:
        """Claude Code keeps a prompt that got no answer. After a failure it would fail every later
        turn too, and through a long outage it would pile up.
        """
        now = replace(self._bookmark, totals=totals)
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
            self._journal.jot(self._journal_name, bookmark)
