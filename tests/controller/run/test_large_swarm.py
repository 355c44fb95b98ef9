"""What a large swarm needs of its machine."""

import re
import resource

import anyio
import psutil

from swarm_controller.run import local_agents
from swarm_host.lifetime import task_group
from tests.support.programs import until
from tests.support.rig import BIN


async def crowd(swarm, count):
    names = [f"a{number}" for number in range(count)]
    swarm.dir.config.write_text("".join(f"[agents.{name}]\n" for name in names))
    await swarm.members.apply()
    return names


def limited(soft, hard, program, *arguments):
    script = f'ulimit -Sn {soft} && ulimit -Hn {hard} && exec "$@"'
    return "/bin/sh", "-c", script, "sh", BIN / program, *arguments


async def test_a_low_limit_on_open_files_is_raised_or_explained(swarm):
    names = await crowd(swarm, 30)
    refused = swarm.spawn(*limited(128, 128, "hive-agent", "run", *names))
    assert await refused.ended() == 1
    assert re.fullmatch(r"error: 30 agent\(s\) need 274 .* limit is 128; .*ulimit.*\n", refused.err)

    agents = swarm.spawn(*limited(128, 1024, "hive-agent", "run", *names))
    for name in names:
        await swarm.shows(name, turn_state="idle")
    process = psutil.Process(agents.pid)
    assert process.rlimit(resource.RLIMIT_NOFILE) == (664, 1024)
    assert 128 < process.num_fds() <= 274
    assert "open files" not in agents.err
    await agents.stop()

    tight = swarm.spawn(*limited(128, 300, "hive-agent", "run", *names))
    await until(lambda: re.search("limit of 300 open files may not do .* to 664 with", tight.err))


async def test_a_broker_that_will_be_short_of_files_is_explained(rig):
    rig.dir.root.mkdir()
    rig.dir.config.write_text("".join(f"[agents.a{number}]\n" for number in range(100)))
    how = ("--port", "0", "--nats-server", rig.nats_server)
    broker = rig.spawn(*limited(128, 128, "swarm-controller", "broker", *how))
    await until(lambda: broker.out)
    assert re.search(r"the broker may fail: 100 agent\(s\) need \d+ .* is 128; ", broker.err)
    applied = await rig.run("apply")
    assert applied.code == 1
    assert re.search(r"^error: .* raise its limit on open files .*\n\Z", applied.err, re.MULTILINE)


async def test_up_advises_against_a_process_for_each_of_a_crowd(swarm, monkeypatch, caplog):
    monkeypatch.setattr(local_agents, "_A_CROWD", 2)
    await crowd(swarm, 2)
    async with task_group() as tasks:
        agents = local_agents.LocalAgents(swarm.dir, tasks, swarm.environment, False, anyio.Event())
        tasks.start_soon(agents.follow)
        await until(lambda: re.search("2 local agents .* `hive-agent run A B", caplog.text))
