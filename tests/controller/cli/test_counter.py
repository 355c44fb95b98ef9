"""A command that keeps its operator waiting says how far it has got."""

import json
import os
from contextlib import suppress

from swarm_controller.store import counting, mailboxes
from tests.support.programs import until
from tests.support.rig import BIN


async def crowd(swarm, count):
    names = [f"a{number}" for number in range(count)]
    swarm.dir.config.write_text("".join(f"[agents.{name}]\n" for name in names))
    await swarm.members.apply()
    return names


async def test_a_long_wait_for_many_agents_says_how_far_it_has_got(swarm):
    first, *_ = await crowd(swarm, 25)
    waiting = swarm.background("set-model", "@all", "opus", "--timeout", "600", "--json")
    await until(lambda: "taking effect: 0 of 25 agents\n" in waiting.err)
    await swarm.start(first)
    await until(lambda: "taking effect: 1 of 25 agents\n" in waiting.err)
    assert [json.loads(line)["agent"] for line in waiting.out.splitlines()] == [first]


async def test_on_a_terminal_that_is_one_line_which_makes_way_for_results(swarm):
    names = await crowd(swarm, 25)
    ours, theirs = os.openpty()
    os.set_blocking(ours, False)
    screen = bytearray()

    def shows(text):
        with suppress(BlockingIOError):
            screen.extend(os.read(ours, 2**16))
        return text in screen

    command = (BIN / "swarm-controller", "set-model", "@all", "opus", "--timeout", "600")
    redirected = f'exec "$@" >{os.ttyname(theirs)} 2>&1'
    try:
        waiting = swarm.spawn("/bin/sh", "-c", redirected, "sh", *command)
        await until(lambda: shows(b"\rtaking effect: 0 of 25 agents\x1b[K"))
        swarm.launch(*names)
        await until(lambda: shows(b"") and screen.count(b"in effect\r\n") == 25)
        assert await waiting.ended() == 0
        shows(b"")
    finally:
        os.close(ours)
        os.close(theirs)
    left = [line.rpartition(b"\r")[2] for line in screen.split(b"\r\n")]
    assert not any(b"taking effect" in line for line in left)


async def test_a_command_needs_no_stderr(swarm):
    await swarm.add("iris")
    command = swarm.spawn("/bin/sh", "-c", '"$0" pause iris 2>&-', BIN / "swarm-controller")
    assert (await command.ended(), command.out) == (0, "iris: paused\n")


async def test_apply_counts_the_mailboxes_that_it_has_set_up(swarm, monkeypatch):
    seen, shape = [], mailboxes.shape

    async def watched(*arguments):
        (step,) = counting.under_way
        seen.append((step.doing, step.total, step.done))
        return await shape(*arguments)

    monkeypatch.setattr(mailboxes, "shape", watched)
    await crowd(swarm, 25)
    assert (seen[0], counting.under_way) == (("setting up mailboxes", 25, 0), [])
    assert seen[-1][2] >= 25 - 8
