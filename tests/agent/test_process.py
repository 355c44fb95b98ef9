"""`hive-agent run a b c`: one agent's trouble is its own."""

import re
import sqlite3
import sys
from contextlib import closing

from swarm_host.locks import locked
from tests.support.programs import until
from tests.support.rig import WORKER


def journal(swarm, name):
    path = swarm.dir.harness_dir(name) / "state" / "journal.sqlite"
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


async def offline_because(swarm, name, words):
    async def says_so():
        header = (await swarm.status(name)).header
        return header.turn_state == "offline" and words in header.reason

    await until(says_so)


async def test_agents_that_cannot_start_say_why_and_the_others_run(swarm):
    await swarm.add("garbage", "tableless", "keyless", "locked", "twin", "sound", command=WORKER)
    (swarm.root / "a-file").touch()
    await swarm.add("homeless", command=WORKER, workdir=str(swarm.root / "a-file" / "work"))
    await swarm.add("stateless", command=WORKER, harness_dir=str(swarm.root / "a-file" / "harness"))
    journal(swarm, "garbage").write_bytes(b"garbage" * 1000)
    await (await swarm.start("tableless")).stop()
    with closing(sqlite3.connect(journal(swarm, "tableless"))) as database:
        database.execute("DROP TABLE state")
    swarm.dir.agent_key("keyless").write_text("garbage")
    twin = await swarm.start("twin")
    in_header = {
        "garbage": journal(swarm, "garbage"),
        "tableless": journal(swarm, "tableless"),
        "locked": swarm.dir.harness_dir("locked"),
        "homeless": swarm.root / "a-file" / "work",
        "stateless": swarm.root / "a-file",
    }
    in_log = in_header | {"keyless": swarm.dir.agent_key("keyless"), "twin": "already running"}

    await swarm.broker.stop()  # The headers must wait for it.
    with locked(journal(swarm, "locked").with_name("lock"), ""):
        agents = swarm.launch(*in_log, "sound", "--health-file", "healthy")
        await until(lambda: agents.err.count("has stopped") == len(in_log))
    await swarm.restart_broker()
    assert "read: hi" in await swarm.ask("sound", "hi")
    for name, file in in_log.items():
        assert re.search(rf"\b{name} has stopped: .*{file}", agents.err)
    for name, file in in_header.items():
        await offline_because(swarm, name, str(file))
    await swarm.shows("twin", pid=twin.pid, turn_state="idle")
    assert not (swarm.root / "healthy").exists()


async def test_a_lone_agent_that_cannot_start_exits_1_and_its_header_says_why(swarm):
    await swarm.add("iris", command=WORKER)
    journal(swarm, "iris").write_bytes(b"garbage" * 1000)
    refusal = (await swarm.run("run", "iris", program="hive-agent")).refusal()
    assert refusal.startswith("error: iris: ")
    assert str(journal(swarm, "iris")) in refusal
    await offline_because(swarm, "iris", str(journal(swarm, "iris")))


FAULTY = """
from hive_agent import cli
from hive_agent.core.journal import Journal

keep_answer = Journal.keep_answer

def fail_on_boom(self, answer, *more):
    assert "boom" not in answer.text, "a fault of ours"
    keep_answer(self, answer, *more)

Journal.keep_answer = fail_on_boom
cli.main()
"""


async def test_an_unexpected_error_stops_one_agent_which_can_then_be_started_again(swarm):
    await swarm.add("iris", "atlas", command=WORKER)
    agents = swarm.spawn(sys.executable, "-c", FAULTY, "run", "iris", "atlas")
    held = await swarm.hold("atlas")
    receipt = await swarm.controller.send("iris", "boom")
    await offline_because(swarm, "iris", "AssertionError: a fault of ours")
    await until(lambda: "iris has stopped: it failed with AssertionError" in agents.err)
    swarm.release("atlas")
    await swarm.answer("atlas", held)
    assert len(swarm.turns("atlas")) == 1

    await swarm.start("iris")
    assert (await swarm.answer("iris", receipt)).endswith("boom")
    assert await agents.stop() == 0
    swarm.forget(agents)
