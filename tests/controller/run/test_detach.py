"""`up --detach` and `down`."""

import asyncio
import os
import pty
import re
import signal
import socket
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from swarm_controller import Controller
from swarm_controller.run import log_keeper
from swarm_host.locks import locked
from tests.support.programs import alive, until
from tests.support.rig import BIN, WORKER

ANY_PORTS = ("--port", "0", "--http-port", "0")


def left_running(rig):
    """Whatever has this test's own directory on its command line."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            found += [process] * any(str(rig.dir.root) in word for word in process.cmdline())
    return found


@pytest.fixture
async def detached(rig):
    """The arguments that start one. A test that fails leaves none behind."""
    yield "up", "--detach", *ANY_PORTS, "--nats-server", rig.nats_server
    for process in left_running(rig):
        with suppress(psutil.Error):
            process.kill()


async def test_a_detached_swarm_outlives_its_terminal_until_down(rig, detached):
    await rig.members.add_agent("iris", command=WORKER)
    ours, theirs = pty.openpty()
    os.set_blocking(ours, False)
    # As a terminal's shell: it leads the session, and has the terminal as its controlling one.
    become_shell = "import os, sys; os.login_tty(0); os.execvp('sh', ['sh', '-c', *sys.argv[1:]])"
    script = '"$0" "$@"; echo "code $?"; exec sleep 600'
    shell = subprocess.Popen(
        [sys.executable, "-c", become_shell, script, BIN / "swarm-controller", *detached],
        stdin=theirs,
        env=rig.environment,
    )
    os.close(theirs)
    screen = bytearray()

    def has_returned():
        with suppress(BlockingIOError):
            screen.extend(os.read(ours, 4096))
        return re.search(rb"code \d", screen)

    try:
        await until(has_returned)
        assert b"code 0" in screen, screen
        async with Controller.connect(rig.dir.root) as rig.controller:  # At once, so it is ready.
            os.close(ours)
            assert await until(shell.poll) == -signal.SIGHUP
            assert "read: hi" in await rig.ask("iris", "hi")
    finally:
        shell.kill()
    assert f"Log: {rig.dir.up_log}" in screen.decode()
    token = re.search(r"token=(\w+)", screen.decode())[1]
    assert "already running" in (await rig.run(*detached)).refusal()

    (up,) = [one for one in left_running(rig) if "--ready-fd" in one.cmdline()]
    family = up.children(recursive=True)
    assert (await rig.run("down")).out == f"The swarm in {rig.dir.root} is down.\n"
    assert not any(map(alive, family))
    await until(lambda: not left_running(rig))
    log = rig.dir.up_log.read_text()
    assert "the swarm is up" in log
    assert [word for word in (token, "Traceback", "offline:") if word in log] == []


async def test_a_start_that_fails_gives_its_own_cause(rig, detached):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        failed = await rig.run(*detached, "--port", port)
        assert failed.refusal() == (await rig.run("up", "--port", port)).refusal()
    assert port in failed.err
    assert not left_running(rig)


async def test_down_after_kill_9_finds_nothing_and_a_new_start_works(rig, detached):
    nothing = f"No `up` is running for {rig.dir.root}.\n"
    assert (await rig.run("down")).out == nothing
    assert not rig.dir.root.exists()
    started = (await rig.run(*detached, "--json")).json
    assert "token=" in started["dashboard"]
    assert "token=" not in rig.dir.up_log.read_text()
    psutil.Process(started["pid"]).kill()
    await until(lambda: not left_running(rig))
    ran = await rig.run("down")
    assert (ran.code, ran.out) == (0, nothing)
    with locked(rig.dir.up_lock, "as `broker` holds it"):
        assert "no `up` that `down` can reach" in (await rig.run("down")).refusal()
    await rig.up()
    assert (await rig.run("down", "--json")).json["stopped"]


async def test_down_lets_a_turn_finish_unless_it_is_told_not_to(rig):
    up = await rig.up()
    await rig.add("iris", "atlas", command=WORKER, grace_seconds=600)
    await asyncio.gather(rig.hold("iris"), rig.hold("atlas"))
    assert "has not ended within" in (await rig.run("down", "--timeout", "0.1")).refusal()
    waiting = rig.background("down")
    rig.release("iris")
    await rig.at_least(1, "handled", "iris")
    assert (waiting.running, alive(rig.running_worker("atlas"))) == (True, True)
    assert (await rig.run("down", "--now")).code == 0
    assert (await up.ended(), await waiting.ended()) == (0, 0)


def test_the_log_keeps_its_newest_lines_within_its_bound(tmp_path):
    lines = b"".join(b"%d %s\n" % (number, b"x" * 10_000) for number in range(1300))
    keeper = [sys.executable, "-I", "-S", log_keeper.__file__, tmp_path / "up.log"]
    subprocess.run(keeper, input=lines, check=True)
    newer, older = (path.read_bytes() for path in sorted(tmp_path.iterdir()))
    assert len(newer) < len(older) <= log_keeper.MAX_BYTES
    assert lines.endswith(older + newer)
