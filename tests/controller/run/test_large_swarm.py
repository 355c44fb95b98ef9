"""What a large swarm needs of its machine."""

import asyncio
import os
import re
import resource
from pathlib import Path

import psutil
import pytest
import tomlkit

from swarm_controller.doctor import readiness
from swarm_controller.run.local_agents import processes_for
from swarm_controller.run.up import running_swarm
from swarm_host.files import write_text
from swarm_wire import SwarmError
from tests.support.programs import alive, until
from tests.support.rig import BIN, WORKER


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


async def test_up_says_first_of_all_that_the_agents_will_not_fit(rig, monkeypatch, caplog):
    monkeypatch.setattr(readiness, "memory_mb", lambda: 50)
    write_text(rig.dir.config, "".join(f"[agents.a{number}]\n" for number in range(100)))
    with pytest.raises(SwarmError, match="no-such-server"):
        async with running_swarm(rig.dir, port=0, nats_server=str(rig.root / "no-such-server")):
            pass
    assert "100 idle agents need 85 MiB of memory, and there are 50" in caplog.text


async def test_all_that_share_a_process_come_back_after_the_broker_does(rig):
    up = await rig.up()
    (broker,) = psutil.Process(up.pid).children()
    await declare(rig, {f"a{number}": {"command": WORKER} for number in range(20)})
    for number in range(20):
        await rig.shows(f"a{number}", turn_state="idle")
    broker.kill()
    await until(lambda: up.err.count(": connected") >= 40)
    assert "read: hi" in await rig.ask("a19", "hi")


def test_a_few_agents_get_a_process_each_and_many_share(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 4)
    monkeypatch.setattr(resource, "getrlimit", lambda _: (1024, 2**20))
    assert [processes_for(agents) for agents in (0, 8, 9, 2000, 10_000)] == [0, 8, 4, 4, 20]
    monkeypatch.setattr(resource, "getrlimit", lambda _: (1024, 1064))
    assert processes_for(1000) == 20


async def declare(rig, tables):
    write_text(rig.dir.config, tomlkit.dumps({"agents": tables}))
    await rig.members.apply()


async def test_agents_that_share_a_process_fail_restart_and_leave_alone(rig):
    names = [f"a{number}" for number in range(41)]
    tables = {name: {"command": WORKER, "env": {"EDIT": name}} for name in names}

    up = await rig.up()
    await declare(rig, tables)
    pids = {name: (await rig.shows(name, turn_state="idle")).pid for name in names}
    assert len(set(pids.values())) <= 8
    together = (one for one in names if pids[one] == pids["a0"])
    busy, edited, removed, leaving, broken, looping, *_ = together
    held, last = await rig.hold(busy), await rig.hold(leaving)
    await rig.hold(removed)
    cut_short = rig.running_worker(removed)

    tables[edited] = {"command": ["echo", "new"]}
    (in_the_way := rig.root / "in-the-way").touch()
    tables[broken]["harness_dir"] = str(in_the_way / "harness")
    (loop := rig.root / "loop").symlink_to(loop)
    tables[looping]["workdir"] = str(loop)
    tables[leaving]["external"] = True
    await declare(rig, tables)
    await rig.members.remove_agent(removed, drop_mail=True)
    assert await rig.ask(edited, "hi") == "new"
    await until(lambda: not alive(cut_short))
    await until(lambda: up.err.count(f"{broken} has stopped: ") >= 2)
    await until(lambda: f"{looping} has stopped: " in up.err)
    assert "in-the-way" in (await rig.shows(broken, turn_state="offline")).reason
    in_the_way.unlink()
    assert "read: hi" in await rig.ask(broken, "hi")

    for name, receipt in ((leaving, last), (busy, held)):
        rig.release(name)
        await rig.answer(name, receipt)
        assert len(rig.turns(name)) == 1
    await rig.shows(leaving, turn_state="offline")
    assert f"{removed} has stopped" not in up.err
    await rig.shows(busy, pid=pids[busy], turn_state="idle")

    psutil.Process(pids[busy]).kill()
    assert await rig.ask(edited, "again") == "new"
    assert (await rig.status(leaving)).header.turn_state == "offline"


async def test_no_program_of_an_agents_can_read_its_processes_roster(rig):
    await rig.up()
    await rig.add("iris", command=WORKER)
    pid = (await rig.shows("iris", turn_state="idle")).pid
    assert Path(f"/proc/{pid}/fd/0").resolve() == Path(os.devnull)


async def test_apply_waits_until_the_agents_process_has_heard_of_it(rig):
    await rig.up()
    await declare(rig, {"iris": {"command": ["echo", "old"]}})
    process = psutil.Process((await rig.shows("iris", turn_state="idle")).pid)
    process.suspend()
    applying = asyncio.create_task(declare(rig, {"iris": {"command": ["echo", "new"]}}))
    await until(lambda: "new" in rig.dir.applied_config.read_text())
    assert not (await asyncio.wait([applying], timeout=2))[0]
    process.resume()
    await applying
    assert await rig.ask("iris", "hi") == "new"

    process.suspend()
    await rig.members.remove_agent("iris", drop_mail=True)
    await until(lambda: not alive(process))


async def test_an_agent_that_restarts_sees_a_tool_that_was_installed_since(rig):
    await rig.up()
    folder = rig.root / "tool" / "bin"
    table = {"command": ["sh", "-c", "tool || echo none"], "env": {"PATH": f"{folder}:/bin"}}
    await declare(rig, {"iris": table})
    assert await rig.ask("iris", "hi") == "none"
    write_text(folder / "tool", "#!/bin/sh\necho found\n")
    (folder / "tool").chmod(0o755)
    await declare(rig, {"iris": table | {"grace_seconds": 1}})
    assert await rig.ask("iris", "hi") == "found"


async def test_an_agent_that_is_made_local_again_first_finishes_its_turn(rig):
    up = await rig.up()
    await declare(rig, {"iris": {"command": WORKER}})
    held = await rig.hold("iris")
    for external in (True, False):
        await declare(rig, {"iris": {"command": WORKER, "external": external}})
    children = psutil.Process(up.pid).children()
    assert sum(one.name() != "nats-server" for one in children) == 1
    rig.release("iris")
    await rig.answer("iris", held)
    assert "read: hi" in await rig.ask("iris", "hi")
