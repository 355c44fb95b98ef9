"""One conversation with an ACP agent, which outlives its process and its model."""

import hashlib
import os
import secrets
from contextlib import suppress
from typing import TYPE_CHECKING, ClassVar

from msgspec.structs import replace

from hive_agent.core import prompts
from hive_agent.core.agents_files import AgentsFiles
from hive_agent.core.imports import import_in_a_thread
from hive_agent.core.journal import Journal
from hive_agent.core.metered import Metered
from hive_agent.core.spec import Spec, WorkdirMissing
from hive_agent.harness.acp.declaration import KIND, AcpKind
from hive_agent.harness.acp.exchange import Exchange
from hive_agent.harness.acp.kept import Bookmark, Kept
from hive_agent.harness.acp.preset import Preset
from hive_agent.harness.failures import after_overflow, cannot_launch, harness_failing
from hive_agent.harness.protocol import Ending, Harness, Outcome, Persona, Turn
from hive_agent.sandbox.sandbox import Sandbox, SandboxRefuses
from swarm_wire import envelope
from swarm_wire.agent_inference import Effective
from swarm_wire.errors import SwarmError

if TYPE_CHECKING:
    from hive_agent.harness.acp.session import Session
    from hive_agent.harness.acp.starting import Starter

_MAX_INSTRUCTIONS_BYTES = 2**20


class AcpHarness(Harness):
    kind: ClassVar[AcpKind] = KIND
    preset: ClassVar[Preset] = Preset()

    def __init__(self, spec: Spec, journal: Journal, sandbox: Sandbox, persona: Persona) -> None:
        super().__init__(spec, journal, sandbox, persona)
        self._session: Session | None = None
        self._kept = Kept(spec, journal, self.preset, persona.journal_prefix, self.close)
        self._unanswered: object = None
        """The session and the mail of a prompt that it has kept, though the model never got it."""

    @property
    def memory(self) -> Kept:
        return self._kept

    @property
    def reads_files(self) -> bool:
        return True

    async def run_turn(self, turn: Turn, on: Effective) -> Outcome:
        session = await self._warm_session(turn, on)
        if isinstance(session, Outcome):
            return session
        turn.runs_on(session.model, session.effort)
        kept, mail, outcome = self._kept, turn.mail, Outcome(Ending.HALTED)
        before = kept.glance()
        exchange = Exchange(self._spec, self.preset, session.start.launch, turn.meter, turn)
        is_again = self._unanswered == (session.id, mail)
        prompt = envelope.swarm_notice(prompts.TRY_AGAIN) if is_again else turn.prompt
        try:
            outcome = await session.run(self._introduced(prompt, session, kept.bookmark), exchange)
        finally:
            self._unanswered = None
            if outcome.ending is not Ending.ANSWERED or outcome.fell_back_to:
                await self.close()
            # Through a long outage the same prompt would pile up.
            if exchange.was_turned_away and self.preset.only_appends:
                with suppress(OSError):
                    kept.cut_back(before)
            elif exchange.was_turned_away and self.preset.asks_first:
                self._unanswered = session.id, mail
        if outcome.ending is Ending.ANSWERED:
            role = _digest(session.start.role)
            kept.set(replace(kept.bookmark, has_answered=True, role=role, overflowed=False))
        elif outcome.ending is Ending.OVERFLOW:
            outcome = after_overflow(outcome, was_fresh=not kept.bookmark.has_answered)
            await self.start_afresh()
        return outcome

    async def run_aside(self, prompt: str, on: Effective, meter: Metered) -> Outcome:
        """In a process of its own, on a copy of the conversation."""
        files = AgentsFiles(self._spec.tmp)
        folder, session = files.root / f"aside-{secrets.token_hex(6)}", None
        try:
            starter = await self._starter(on)
            earlier = self._kept.copy_to(files, folder)
            opened = await starter.start(files, folder, earlier)
            if isinstance(opened, Outcome):
                return opened
            session = opened
            exchange = Exchange(self._spec, self.preset, session.start.launch, meter, None)
            bookmark = self._kept.bookmark if session.is_resumed else Bookmark()
            return await session.run(self._introduced(prompt, session, bookmark), exchange)
        except (SwarmError, OSError) as error:
            return _cannot_start(error)
        finally:
            if session:
                await session.process.close()
            with suppress(OSError):
                files.remove(folder)

    async def start_afresh(self) -> None:
        await self.close()
        self._kept.set(Bookmark(overflowed=True))

    async def close(self) -> None:
        session, self._session = self._session, None
        if session:
            await session.process.close()

    async def _warm_session(self, turn: Turn, on: Effective) -> "Session | Outcome":
        kept = self._kept
        try:
            starter = await self._starter(on)
            warm = self._session
            if (
                warm
                and warm.process.alive
                and (warm.start.on, warm.start.role) == (on, starter.role)
            ):
                return warm
            await self.close()
            kept.tidy()
            session = await starter.start(kept.files, kept.folder, kept.resumable)
        except (SwarmError, OSError) as error:
            await self.close()
            return _cannot_start(error)
        if isinstance(session, Outcome):
            return session
        self._session = session
        if not session.is_resumed:
            if kept.bookmark.has_answered:
                text = "its conversation could not be resumed, so it starts anew"
                turn.warn("conversation_lost", text)
            kept.set(Bookmark(session.id, overflowed=kept.bookmark.overflowed))
        return session

    async def _starter(self, on: Effective) -> "Starter":
        """Raises `SwarmError` or `OSError`."""
        await import_in_a_thread(f"{__package__}.starting")
        from hive_agent.harness.acp.starting import Starter

        spec, sandbox = self._spec, self._sandbox
        sandbox.check()
        spec.make_workdir()
        role = [self._persona.system_prompt, prompts.SANDBOX * sandbox.kind.isolates]
        found = (one for one in self.preset.instructions if os.path.isfile(spec.workdir / one))  # noqa: PTH113
        if (name := next(found, None)) and sandbox.shows(spec.workdir / name):
            text = sandbox.read_text(spec.workdir / name, _MAX_INSTRUCTIONS_BYTES)
            role.append(prompts.of_the_project(name, text))
        whole = "\n\n".join(filter(None, role))
        return Starter(spec, self.kind, self.preset, sandbox, self._persona, on, whole)

    def _introduced(self, prompt: str, session: "Session", bookmark: Bookmark) -> str:
        role = session.start.role
        has_an_older = self.preset.keeps_its_first_role and bookmark.role is not None
        is_configured = session.configured.has_the_role and not has_an_older
        knows_it = is_configured or bookmark.role == _digest(role)
        fresh = envelope.swarm_notice(prompts.FRESH_START) * bookmark.overflowed
        return "\n\n".join(filter(None, ("" if knows_it else role, fresh, prompt)))


def _digest(role: str) -> str:
    return hashlib.sha256(role.encode()).hexdigest()[:16]


def _cannot_start(error: SwarmError | OSError) -> Outcome:
    if isinstance(error, WorkdirMissing | SandboxRefuses):
        return cannot_launch(error)
    if isinstance(error, SwarmError):
        return harness_failing(error.problem, error.mend or "mend that file")
    return harness_failing(f"cannot start its harness: {error}")


HARNESS = AcpHarness
