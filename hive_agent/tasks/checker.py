"""`hive-agent check`: runs the lander's checks, one after another, until its input ends."""

import sys
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import anyio
from anyio.streams.memory import MemoryObjectSendStream

from hive_agent.core.journal import Journal
from hive_agent.core.spec import Spec
from hive_agent.gateway.gateway import Gateway
from hive_agent.sandbox.sandbox import Sandbox
from hive_agent.tasks.checking import check
from swarm_host.checks import CLONE, Reply, Request
from swarm_host.config.schema import RunConfig
from swarm_host.files import make_private_dir
from swarm_host.layout import SwarmDir
from swarm_host.lifetime import task_group
from swarm_wire.agent_mail import Origin
from swarm_wire.codec import decode, encode
from swarm_wire.errors import SwarmError

_NAME = "check"


@dataclass
class _NobodyToAsk:
    rules: tuple[str, ...] = ()

    def ask(self, rule: str, origin: Origin) -> str:
        return "The project's own `allow_hosts` is the one that counts here."


async def serve(swarm: SwarmDir, folder: Path) -> None:
    """The end of its input also ends a running check, so none outlives the lander."""
    make_private_dir(folder / "state")
    put, requests = anyio.create_memory_object_stream[bytes]()
    with closing(Journal(folder / "state" / "journal.sqlite")) as journal, put, requests:
        async with task_group() as tasks:
            tasks.start_soon(_read, put, tasks.cancel_scope)
            async for line in requests:
                reply = await _check(decode(line, Request), swarm, folder, journal)
                sys.stdout.buffer.write(encode(reply) + b"\n")
                sys.stdout.buffer.flush()


async def _read(put: MemoryObjectSendStream[bytes], whole: anyio.CancelScope) -> None:
    while line := await anyio.to_thread.run_sync(sys.stdin.buffer.readline, abandon_on_cancel=True):
        await put.send(line)
    whole.cancel()


async def _check(request: Request, swarm: SwarmDir, folder: Path, journal: Journal) -> Reply:
    config = RunConfig(sandbox=request.project.sandbox, read_dirs=request.read_dirs)
    spec = Spec(
        _NAME, "", swarm.url, swarm.agent_key(_NAME), folder, folder / CLONE, config, config.kind,
        swarm, in_a_clone=True,
    )  # fmt: skip
    gateway = Gateway(config, _NobodyToAsk())
    try:
        sandbox = Sandbox(spec, journal, gateway, lambda _: None, lambda *_: None)
        return Reply(await check(sandbox, spec.workdir, request.project))
    except SwarmError as error:
        return Reply(problem=error.problem, mend=error.mend)
    except OSError as error:
        return Reply(problem=str(error))
    finally:
        await gateway.close()
