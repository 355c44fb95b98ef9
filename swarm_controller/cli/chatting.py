"""`chat`: an agent's work as it happens, with a line to write on."""

import re
import sys
from contextlib import aclosing, suppress

import anyio
from prompt_toolkit import PromptSession
from prompt_toolkit.application import run_in_terminal
from prompt_toolkit.output import create_output

from swarm_controller.cli.telling import Teller, asking
from swarm_controller.controller import Controller
from swarm_host.lifetime import task_group
from swarm_host.terminal import one_line, printable
from swarm_wire.agent_events import Event, EventType
from swarm_wire.agent_progress import Question
from swarm_wire.agent_state import Header
from swarm_wire.errors import SwarmError

_EVENTS_SHOWN_FIRST = 30
_LOOK_SECONDS = 0.5
_HELP = (
    "What you type steers it, or answers its question. /send TEXT is always mail, /interrupt ends "
    "its turn, and Ctrl-C leaves it running."
)


class Chat:
    def __init__(self, controller: Controller, agent: str) -> None:
        self._controller = controller
        self._agent = agent
        self._teller = Teller(agent, fold=True)
        self._header: Header | None = None
        self._open: Question | None = None
        self._answering: Question | None = None
        """What was open as the line was begun. A later question cannot take that line."""
        self._sent: set[str] = set()
        self._output = create_output(sys.__stdout__)
        self._session = PromptSession[str](output=self._output, bottom_toolbar=self._state)
        self._session.default_buffer.on_text_changed += lambda _: self._aim()

    async def run(self) -> None:
        page = await self._controller.transcript(self._agent)
        await self._tell(*page.events[-_EVENTS_SHOWN_FIRST:])
        await self._print(_HELP)
        async with task_group() as tasks:
            tasks.start_soon(self._follow_events, page.after, page.epoch)
            tasks.start_soon(self._follow_header)
            tasks.start_soon(self._follow_questions)
            with suppress(KeyboardInterrupt, EOFError):
                while True:
                    await self._take_a_line()

    async def _take_a_line(self) -> None:
        self._answering = self._open
        line = await self._session.prompt_async(self._prompt, handle_sigint=False)
        question, (word, _, rest) = self._answering, line.strip().partition(" ")
        try:
            if word in ("/exit", "/quit"):
                raise EOFError
            if word == "/interrupt":
                await self._controller.interrupt(self._agent)
            elif word == "/send":
                await self._send(rest)
            elif re.fullmatch("/[a-z-]+", word):
                await self._print(f"There is no {word}. {_HELP}")
            elif word and question:
                await self._controller.answer(question.id, line)
                self._open = None
            elif word:
                await self._send(line)
        except SwarmError as error:
            await self._print(one_line(f"error: {error}"))

    async def _send(self, text: str) -> None:
        receipt = await self._controller.send(self._agent, text, may_be_long=True)
        self._sent.add(receipt.message_id)

    async def _follow_events(self, after: int, epoch: object) -> None:
        while True:
            with suppress(SwarmError):
                page = await self._controller.transcript(self._agent, after=after)
                if page.epoch != epoch:  # Its first turn, or the broker's store was replaced.
                    page = await self._controller.transcript(self._agent)
                after, epoch = page.after, page.epoch
                await self._tell(*(one for one in page.events if not self._was_shown(one)))
            await anyio.sleep(_LOOK_SECONDS / 2)

    async def _follow_header(self) -> None:
        async with aclosing(self._controller.watch(self._agent)) as headers:
            async for self._header in headers:
                self._session.app.invalidate()

    async def _follow_questions(self) -> None:
        while True:
            with suppress(SwarmError):
                asked = [one.question for one in await self._controller.questions(self._agent)]
                if (first := next(iter(asked), None)) != self._open:
                    if first:
                        await self._print("\n".join(map(one_line, asking(self._agent, first))))
                    self._open = first
                    self._aim()
                    self._session.app.invalidate()
            await anyio.sleep(_LOOK_SECONDS)

    def _aim(self) -> None:
        if not self._session.default_buffer.text and self._session.app.is_running:
            self._answering = self._open

    def _was_shown(self, event: Event) -> bool:
        is_own = event.event == EventType.TAKEN and event.message_id in self._sent
        self._sent.discard(event.message_id or "")
        return is_own or event.event == EventType.QUESTION_ASKED

    def _prompt(self) -> str:
        return "answer> " if self._answering else f"{self._agent}> "

    def _state(self) -> str:
        if not (header := self._header):
            return self._agent
        facts = (header.turn_state, header.model, header.reason)
        return one_line(f"{self._agent}: {' · '.join(filter(None, facts))}")

    async def _tell(self, *events: Event) -> None:
        if told := "\n".join(filter(None, map(self._teller.tell, events))):
            await self._print(told)

    async def _print(self, text: str) -> None:
        def write() -> None:
            self._output.write(printable(text) + "\n")
            self._output.flush()

        await run_in_terminal(write)
