"""The programs that an agent runs: the variables that they get, and ending them with it."""

import os
import subprocess
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

import anyio
from anyio.abc import ByteReceiveStream, Process

from hive_agent.core.spec import Spec
from swarm_host import process_tree
from swarm_host.config import credentials
from swarm_host.config.schema import RunConfig

_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")
_ALLOWED = (
    *("PATH", "HOME", "USER", "LOGNAME", "TMPDIR"),
    *("LANG", "LANGUAGE", "LC_*", "LOCALE_ARCHIVE*", "TZ", "TZDIR"),
    *_PROXIES,
    *map(str.lower, _PROXIES),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "NIX_SSL_CERT_FILE"),
    *("GIT_SSL_CAINFO", "GIT_SSL_CAPATH", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"),
    *("DO_NOT_TRACK", "DISABLE_TELEMETRY", "DISABLE_ERROR_REPORTING", "DISABLE_GROWTHBOOK"),
    *("DISABLE_AUTOUPDATER", "DISABLE_BUG_COMMAND", "DISABLE_FEEDBACK_COMMAND"),
)


@dataclass
class Output:
    """Keeps so many bytes of the start and of the end of what a program writes."""

    head_bytes: int = 0
    tail_bytes: int = 0
    left_out: int = 0
    written_at: float = field(default_factory=time.monotonic)
    _kept: bytearray = field(default_factory=bytearray)

    def add(self, chunk: bytes) -> None:
        self.written_at = time.monotonic()
        self._kept += chunk
        excess = max(len(self._kept) - self.head_bytes - self.tail_bytes, 0)
        del self._kept[self.head_bytes : self.head_bytes + excess]
        self.left_out += excess

    def text(self, gap: str = "") -> str:
        """`gap` stands for what was left out, if anything was."""
        head, tail = self._kept[: self.head_bytes], self._kept[self.head_bytes :]
        return (head + (gap.encode() if self.left_out else b"") + tail).decode(errors="replace")


def in_process_tree(
    program: list[str], config: RunConfig, *also: str, model_key: bool = True
) -> list[str]:
    """The command line that runs `program` with only the allowed variables, and `also`."""
    if model_key:
        rules = [
            *config.kind.credentials.passed_on,
            *credentials.cloud_variables(config, os.environ),
            *(*config.env, *config.pass_env),
            *_without(credentials.withheld(config, os.environ)),
            *map("=".join, credentials.placeholders(config, os.environ).items()),
        ]
    else:
        rules = [
            *(*config.env, *_without(credentials.cloud_secrets(config, os.environ))),
            *(*config.pass_env, *_without(credentials.FOR_THE_MODEL)),
        ]
    return [*process_tree.tree_prefix([*_ALLOWED, *rules, *also]), *program]


def _without(names: Iterable[str]) -> list[str]:
    return [f"!{name}" for name in names]


async def run_program(
    program: list[str],
    spec: Spec,
    stdout: Output,
    stderr: Output | None = None,
    *,
    stdin: str = "",
    variables: Mapping[str, str] = {},
    model_key: bool,
) -> int:
    """Returns its exit code. Nothing that it started outlives the call, even a cancelled one.

    With no `stderr`, that goes to `stdout`. Raises `SwarmError` if it has no workdir, and
    `OSError` if it cannot start.
    """
    spec.make_workdir()
    process = await anyio.open_process(
        in_process_tree(program, spec.config, *variables, model_key=model_key),
        cwd=spec.workdir,
        env=os.environ | spec.config.env | dict(variables),
        stderr=subprocess.PIPE if stderr else subprocess.STDOUT,
        start_new_session=True,
    )
    try:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(_feed, process, stdin)
            for stream, output in ((process.stdout, stdout), (process.stderr, stderr)):
                if stream and output:
                    tasks.start_soon(_collect, stream, output)
        return await process.wait()
    finally:
        with anyio.CancelScope(shield=True):
            with suppress(ProcessLookupError):
                process.terminate()  # Never SIGKILL: its guard must live to end the rest.
            await process.aclose()


async def _feed(process: Process, text: str) -> None:
    assert process.stdin is not None
    # A program need not read what it is given.
    with suppress(anyio.BrokenResourceError, ConnectionError):
        await process.stdin.send(text.encode())
        await process.stdin.aclose()


async def _collect(stream: ByteReceiveStream, output: Output) -> None:
    async for chunk in stream:
        output.add(chunk)
