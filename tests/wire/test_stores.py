"""The one table of streams."""

from dataclasses import replace

import pytest

from swarm_wire.stores import CONTROL, STORES
from tests.support.rig import WORKER


async def test_the_table_has_exactly_the_streams_that_a_used_swarm_has(swarm):
    await swarm.add("iris", "atlas", command=WORKER)
    await swarm.start("iris")
    await swarm.controller.set_model("iris", "opus")
    await swarm.controller.set_limits(max_pending=5)
    await swarm.ask("iris", "work")
    streams = (await swarm.raw_controller()).jsm()

    async def names():
        return {info.config.name for info in await streams.streams_info()}

    assert await names() == {one.name(agent) for one in STORES for agent in ("iris", "atlas")}
    await swarm.members.remove_agent("atlas")
    assert await names() == {one.name("iris") for one in STORES}


def test_a_stream_that_a_backup_could_not_restore_cannot_be_declared():
    with pytest.raises(ValueError, match="which message is the latest"):
        replace(CONTROL, subject=lambda agent: f"agent-tasks.{agent}.*")
