"""An ACP agent behind the least that a client can be: a JSON line each way, and no library."""

import asyncio
import itertools
import json
import os
from asyncio.subprocess import PIPE
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from benchmarks.contenders.timing import Timing
from swarm_host import process_tree

_MAX_LINE_BYTES = 2**24


@asynccontextmanager
async def asker(program: str, cwd: str, variables: dict[str, str]) -> AsyncIterator[Timing]:
    agent = await asyncio.create_subprocess_exec(
        *process_tree.tree_prefix(["*"]),
        program,
        stdin=PIPE,
        stdout=PIPE,
        cwd=cwd,
        env=os.environ | variables,
        limit=_MAX_LINE_BYTES,
    )
    ids, said = itertools.count(), list[str]()

    async def request(method: str, **params: object) -> Any:
        assert agent.stdin
        assert agent.stdout
        asked = {"jsonrpc": "2.0", "id": next(ids), "method": method, "params": params}
        agent.stdin.write(json.dumps(asked).encode() + b"\n")
        async for line in agent.stdout:
            match json.loads(line):
                case {"params": {"update": {"sessionUpdate": "agent_message_chunk"} as chunk}}:
                    said.append(chunk["content"]["text"])
                case {"result": result}:
                    return result
                case {"id": _}:
                    raise RuntimeError(f"{program} answered {method} with {line!r}")
        raise RuntimeError(f"{program} has ended")

    async def ask(number: int) -> None:
        said.clear()
        prompt = [{"type": "text", "text": f"question {number}"}]
        await request("session/prompt", sessionId=session, prompt=prompt)
        assert f"question {number}" in "".join(said), said

    try:
        await request("initialize", protocolVersion=1, clientCapabilities={})
        session = (await request("session/new", cwd=cwd, mcpServers=[]))["sessionId"]
        # Or it would have the model write one.
        await request("session/set_title", sessionId=session, title="bare")
        yield Timing(ask)
    finally:
        if agent.returncode is None:
            agent.terminate()
        await agent.wait()
