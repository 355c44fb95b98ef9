"""Some libraries take a second to import. An idle agent does without, and no heartbeat waits."""

from importlib import import_module

import anyio

_imported: set[str] = set()


async def import_in_a_thread(module: str) -> None:
    if module not in _imported:
        await anyio.to_thread.run_sync(import_module, module)
        _imported.add(module)
