"""A reader that is slow, or reads nothing, and a history that is large."""

import fcntl
import os
import re
import sys
from contextlib import suppress
from datetime import UTC, datetime

import psutil
import pytest

from swarm_controller import Controller
from swarm_controller.store import following, jetstream
from swarm_controller.store.access import Access
from swarm_wire import agent_events
from swarm_wire.client.event_log import kept_log
from swarm_wire.client.link import Link
from tests.support.programs import until
from tests.support.rig import WORKER


class FullPipe:
    """A named pipe with no room for one more byte, until the test reads it."""

    def __init__(self, path):
        os.mkfifo(path)
        self.path, self._read = path, bytearray()
        self.descriptor = os.open(path, os.O_RDWR | os.O_NONBLOCK)
        os.write(self.descriptor, b"\n" * fcntl.fcntl(self.descriptor, fcntl.F_GETPIPE_SZ))

    def read(self):
        """All that has come so far."""
        with suppress(BlockingIOError):
            while True:
                self._read += os.read(self.descriptor, 2**20)
        return self._read.decode(errors="replace").lstrip("\n")


@pytest.fixture
def pipe(rig):
    pipe = FullPipe(rig.root / "pipe")
    yield pipe
    os.close(pipe.descriptor)


def batch(*texts):
    return {"events": [{"at": datetime.now(UTC), "event": "said", "text": t} for t in texts]}


async def answers_pings(swarm, program):
    """Waits until the broker has had answers to several of its pings from the program."""
    ports = await until(
        lambda: [c.laddr.port for c in psutil.Process(program.pid).net_connections()]
    )
    system, round_trips = await swarm.raw(swarm.dir.system_key), set()

    async def measured_again():
        reply = await system.request("$SYS.REQ.SERVER.PING.CONNZ")
        round_trips.update(
            re.findall(rf'"port":{ports[0]},[^}}]*"rtt":"(.+?)"', reply.data.decode())
        )
        return len(round_trips) > 5

    await until(measured_again)


async def test_a_command_whose_reader_waits_keeps_its_broker_and_prints_every_line(rig, pipe):
    await rig.configure_broker()
    quick_pings = rig.broker_config.read_text().replace('"5s"', '"1s"')
    rig.broker_config.write_text(quick_pings)
    await rig.start_broker()
    await rig.members.apply()
    for first in range(0, 10_000, 50):
        texts = [f"{number} {'x' * 300}" for number in range(first, first + 50)]
        await rig.forge("agent-events.iris", batch(*texts))
    command = rig.shell(f"exec swarm-controller logs --json >{pipe.path}")
    await answers_pings(rig, command)
    await until(lambda: (pipe.read(), not command.running)[1])
    assert (await command.ended(), command.err) == (0, "")
    assert re.findall(r'"text":"(\d+)', pipe.read()) == list(map(str, range(10_000)))


async def test_a_command_does_all_its_work_while_its_reader_waits(swarm, pipe):
    names = [f"a{number}" for number in range(40)]
    swarm.dir.config.write_text("".join(f"[agents.{name}]\n" for name in names))
    await swarm.members.apply()
    command = swarm.shell(f"exec swarm-controller send @all hi >{pipe.path}")
    await swarm.at_least(len(names), "accepted")
    assert command.running
    await until(lambda: (pipe.read(), not command.running)[1])
    assert await command.ended() == 0
    assert sorted(line.split()[0] for line in pipe.read().splitlines()) == sorted(names)


async def test_up_and_its_agents_work_and_stop_while_nobody_reads_their_output(rig, pipe):
    await rig.members.add_agent("iris", command=WORKER)
    how = f"--port 0 --http-port 0 --nats-server {rig.nats_server}"
    up = rig.shell(f"exec swarm-controller up {how} >{pipe.path} 2>&1")
    await until(rig.dir.applied_config.exists)
    async with Controller.connect(rig.dir.root) as rig.controller:
        assert "read: hi" in await rig.ask("iris", "hi")
        await rig.drained("iris")
        psutil.Process((await rig.status("iris")).header.pid).kill()
        assert "read: again" in await rig.ask("iris", "again")
    assert await up.stop() == 0


LOGGER = """
import logging, pathlib, time, typer
from swarm_host.terminal import log_to_stderr, run_app

app = typer.Typer()

@app.command()
def log():
    log_to_stderr(as_json=False)
    for number in range(5000):
        logging.warning("kept %s", "x" * 1000)
    pathlib.Path("logged").touch()
    time.sleep(600)

run_app(app, [])
"""


async def test_an_unread_log_is_bounded_and_says_how_many_lines_it_dropped(rig, pipe):
    rig.shell(f'exec {sys.executable} -c "$LOGGER" 2>{pipe.path}', LOGGER=LOGGER)
    await until((rig.root / "logged").exists)
    dropped = await until(lambda: re.search(r"(\d+) line\(s\) of this log were dro", pipe.read()))
    assert pipe.read().count("kept") + int(dropped[1]) == 5000
    assert len(pipe.read()) < 1.1 * 2**20


async def test_long_events_are_stored_whole_and_in_order_in_small_batches(swarm):
    texts = [f"{number} {'🐝' * 1900}" for number in range(400)]
    async with Access.local(swarm.dir).connect() as link:
        async with kept_log(link, "iris") as log:
            for text in texts:
                log.add("said", text=text)
            said = await swarm.at_least(len(texts), "said")
        stored = jetstream.walk(link, agent_events.STREAM, "agent-events.iris")
        assert max([len(one.data) async for one in stored]) <= 256 * 2**10
    assert [event.text for event in said] == texts


async def test_large_batches_are_read_whole_with_few_bytes_under_way(swarm, monkeypatch):
    await swarm.add("iris")
    sizes = [10, 3_000_000, 400_000, 400_000, 400_000, 7_000_000, 10, *[700_000] * 4]
    await swarm.forge("agent-events.iris", *(batch("x" * size) for size in sizes))
    publish, read, pulls = Link.publish, [], []

    async def noting_pulls(link, subject, *more, **how):
        pulls.extend([len(read)] if "MSG.NEXT" in subject else [])
        await publish(link, subject, *more, **how)

    monkeypatch.setattr(Link, "publish", noting_pulls)
    async for entry in swarm.controller.logs():
        read.append(len(entry.event.text))
    assert read == sizes
    for first, end in zip(pulls, [*pulls[1:], len(sizes)], strict=True):
        assert end - first == 1 or sum(sizes[first:end]) <= 2**20
    page = await swarm.controller.transcript("iris")
    assert [len(event.text) for event in page.events] == sizes[-len(page.events) :]


async def test_a_pull_whose_bytes_are_used_up_exactly_is_followed_by_another(swarm, monkeypatch):
    await swarm.forge("agent-events.iris", *(batch(str(number)) for number in range(5)))
    size_at_most, exact = following._size_at_most, []

    def noting(message):
        exact.append(len(message.subject) + len(message.reply) + len(message.data))
        return size_at_most(message)

    monkeypatch.setattr(following, "_size_at_most", noting)
    await swarm.events("said")
    start, starts = following._start, []
    monkeypatch.setattr(following, "_start", lambda *at: starts.append(at) or start(*at))
    for limit in (exact[0], exact[0] + 1, exact[0] + exact[1]):
        monkeypatch.setattr(following, "_PULL_BYTES", limit)
        assert [event.text for event in await swarm.events("said")] == list("01234")
    assert len(starts) == 3  # None had to begin again.
