import asyncio
import os
from types import SimpleNamespace

import psutil

from hive_agent.sandbox.programs import Output, run_program
from tests.support.programs import PATIENCE_SECONDS, alive, until


async def test_a_sandbox_that_is_killed_as_it_starts_leaves_no_child_to_wait_for(tmp_path):
    """bubblewrap's child then waits for ever, with the pipes open. The shell stands in for it,
    since a test cannot hit that millisecond."""
    launch = SimpleNamespace(
        command=["/bin/sh", "-c", "sleep 600 & echo $!; kill -9 $$"],
        environment={"PATH": os.environ["PATH"]},
        ends_with_its_parent=True,
        begin_turn=lambda: None,
        close=lambda: asyncio.sleep(0),
    )
    running = run_program(launch, tmp_path, output := Output(tail_bytes=100))
    assert await asyncio.wait_for(running, PATIENCE_SECONDS) == -9
    pid = int(output.text())
    await until(lambda: not any(alive(one) for one in psutil.process_iter() if one.pid == pid))
