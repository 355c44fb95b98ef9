"""Runs a contender in a process of its own, whose methods a measure calls: a JSON line each way.

A contender is an async context manager in `benchmarks.contenders`. It yields an object with async
methods.
"""

import asyncio
import json
import sys
from asyncio.subprocess import Process
from importlib import import_module
from typing import Any

from swarm_wire.errors import SwarmError

_PATIENCE_SECONDS = 600


class Worker:
    def __init__(self, contender: str, process: Process) -> None:
        self._contender = contender
        self._process = process

    @staticmethod
    def command(contender: str, arguments: dict[str, object]) -> list[str]:
        """`contender` is like `floor.sender`."""
        return [sys.executable, "-m", __name__, contender, json.dumps(arguments, default=str)]

    async def call(self, method: str, **arguments: object) -> Any:
        assert self._process.stdin
        self._process.stdin.write(json.dumps([method, arguments]).encode() + b"\n")
        return await self.result()

    async def result(self) -> Any:
        assert self._process.stdout
        line = await asyncio.wait_for(self._process.stdout.readline(), _PATIENCE_SECONDS)
        if not line:
            raise SwarmError(f"{self._contender} has failed; its last words are above")
        return json.loads(line)


async def _serve(contender: str, arguments: str) -> None:
    module, _, name = contender.rpartition(".")
    start = getattr(import_module(f"benchmarks.contenders.{module}"), name)
    calls = asyncio.StreamReader()
    await asyncio.get_running_loop().connect_read_pipe(
        lambda: asyncio.StreamReaderProtocol(calls), sys.stdin
    )
    async with start(**json.loads(arguments)) as started:
        print('"ready"', flush=True)
        async for line in calls:
            method, given = json.loads(line)
            print(json.dumps(await getattr(started, method)(**given)), flush=True)


if __name__ == "__main__":
    asyncio.run(_serve(*sys.argv[1:]))
