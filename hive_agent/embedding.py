"""An agent inside a Python program, which may give it tools of its own."""

from collections.abc import Callable, Iterable
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import asyncio


async def run(
    name: str,
    *,
    tools: Iterable[Callable[..., object]] = (),
    stop: "asyncio.Event | None" = None,
    swarm_dir: str | PathLike[str] | None = None,
    url: str | None = None,
    key_file: str | PathLike[str] | None = None,
    ca: str | PathLike[str] | None = None,
    settings: dict[str, Any] | None = None,
) -> None:
    """Runs an enrolled agent, as `hive-agent run` would, but handles no signal.

    Each of `tools` is a function, plain or async, with a docstring and annotated parameters.
    `settings` replace keys of the agent's table in `swarm.toml`. Once `stop` is set, a running turn
    gets its grace period and the call returns; cancelling it gives none.
    """
    # Here, so that importing the package stays quick.
    import asyncio

    from hive_agent.core.spec import Flags, specs
    from hive_agent.process import open_agent
    from hive_agent.tools.function import FunctionTool

    flags = Flags(
        swarm_dir=Path(swarm_dir) if swarm_dir else None,
        url=url,
        key_file=Path(key_file) if key_file else None,
        ca=ca,
        overrides=settings or {},
    )
    (spec,) = specs([name], flags)
    with open_agent(spec, [FunctionTool(function) for function in tools]) as agent:
        stop = stop or asyncio.Event()
        while successor := await agent.run(stop):
            agent = successor
