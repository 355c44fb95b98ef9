"""One process of an ACP agent, driven through the protocol's SDK."""

import asyncio
import re
from collections.abc import Coroutine
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import anyio
import msgspec
from acp import RequestError
from acp.connection import Connection
from anyio.abc import Process

from hive_agent.core.connections import listen
from hive_agent.harness.acp import sockets
from hive_agent.harness.acp.client import Client
from hive_agent.harness.acp.lines import Lines
from hive_agent.harness.acp.preset import (
    HOOK_SOCKET,
    SERVERS_SOCKET,
    TOOLS_SOCKET,
    Configured,
    Start,
)
from hive_agent.harness.protocol import Persona
from hive_agent.sandbox.programs import Output
from swarm_host import process_tree

T = TypeVar("T")

_MAX_STDERR_BYTES = 1000
_LAST_WORDS_SECONDS = 1
_COLOUR = re.compile(r"\x1b\[[\d;]*m")


class Broken(Exception):
    """It has ended, or cannot be understood. The text follows its name in a sentence."""


class Refused(Exception):
    """It has answered a request with an error."""

    def __init__(self, error: RequestError) -> None:
        details = error.data.get("details") if isinstance(error.data, dict) else None
        super().__init__(f"{error}: {details}"[:2000] if details else str(error)[:2000])
        self.code = error.code if isinstance(error.code, int) else 0


class AcpProcess:
    def __init__(self, start: Start, client: Client) -> None:
        self.launch = start.launch
        self._workdir = start.spec.workdir
        self._client = client
        self._stderr = Output(tail_bytes=_MAX_STDERR_BYTES)
        self._stderr_ended = anyio.Event()
        self._tasks: list[asyncio.Task[Any]] = []
        self._process: Process | None = None
        self._connection: Connection | None = None
        self.has_the_tools = False

    async def spawn(self, configured: Configured, persona: Persona) -> None:
        """Raises `OSError`. Call `close` whatever happens."""
        launch, client = self.launch, self._client

        async def serve_tools(stream: sockets.Stream) -> None:
            self.has_the_tools = True
            await sockets.serve_tools(persona.tools, client.call_tool, stream)

        served: dict[str, sockets.Attend] = {
            TOOLS_SOCKET: serve_tools,
            HOOK_SOCKET: partial(sockets.answer_once, client.answer_hook),
            SERVERS_SOCKET: partial(sockets.answer_once, client.on_server_ended),
        }
        for name, attend in served.items():
            self._start(sockets.serve(listen(launch.folder, name), attend))
        self._process = process = await anyio.open_process(
            [*process_tree.tree_prefix(["*"]), *launch.command],
            cwd=self._workdir,
            env=launch.environment | configured.variables,
            start_new_session=True,
        )
        assert process.stdin
        assert process.stdout
        self._lines = Lines(process.stdin, process.stdout)
        self._connection = Connection(client.handle, self._lines)
        self._listening = self._start(self._connection.main_loop())
        self._start(self._keep_stderr(process))

    @property
    def alive(self) -> bool:
        is_spoilt = self._client.server_down or self.launch.has_lost_a_guard()
        return not (self._listening.done() or is_spoilt)

    async def request(self, method: str, expected: type[T], **params: Any) -> T:
        """Raises `Refused` or `Broken`."""
        assert self._connection
        try:
            return msgspec.convert(
                await self._connection.send_request(method, params) or {}, expected
            )
        except RequestError as error:
            raise Refused(error) from None
        except msgspec.ValidationError as error:
            raise Broken(f"answered {method} wrongly: {error}") from None
        except ConnectionError:
            raise Broken(self._lines.problem or await self._how_it_ended()) from None

    async def close(self) -> None:
        """All that it has started ends too."""
        with anyio.CancelScope(shield=True):
            if process := self._process:
                with suppress(ProcessLookupError):
                    process.terminate()  # Never SIGKILL: its guard must live to end the rest.
            if self._connection:
                await self._connection.close()
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)
            if process:
                await process.aclose()
            await self.launch.close()

    def _start(self, work: Coroutine[None, None, None]) -> "asyncio.Task[None]":
        self._tasks.append(asyncio.create_task(work))
        return self._tasks[-1]

    async def _keep_stderr(self, process: Process) -> None:
        assert process.stderr
        async for chunk in process.stderr:
            self._stderr.add(chunk)
        await process.wait()
        self._stderr_ended.set()

    async def _how_it_ended(self) -> str:
        assert self._process
        with anyio.move_on_after(_LAST_WORDS_SECONDS):
            await self._stderr_ended.wait()
        code, said = self._process.returncode, _COLOUR.sub("", self._stderr.text())
        said = " ".join(said.split())
        why = f"{said} {self.launch.explain(said, self._workdir)}".strip()
        how = "closed its output" if code is None else f"exited with {code}"
        return f"{how}: {why}" if why else how
