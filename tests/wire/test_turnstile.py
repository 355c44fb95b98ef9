"""Many links in one process, and a server that is slow or away."""

import asyncio
from contextlib import asynccontextmanager

from swarm_wire import keys
from swarm_wire.client import AgentClient, turnstile
from swarm_wire.client.background import in_background
from swarm_wire.client.dialer import Dialer
from swarm_wire.client.link import agent_link
from tests.support.programs import until
from tests.support.tap import Tap


@asynccontextmanager
async def dialling(tmp_path, answer):
    """Fifty links keep trying a server that `answer`s."""
    (key := tmp_path / "key").write_text(keys.new_seed())
    async with await asyncio.start_server(answer, "127.0.0.1", 0) as server:
        url = f"nats://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        links = [agent_link(f"a{number}", Dialer(lambda: url, key, None)) for number in range(50)]
        async with in_background(*(link.keep for link in links)):
            yield links


async def test_of_a_crowd_few_keep_trying_and_then_all_follow_the_first_through(swarm, monkeypatch):
    names = [f"a{number}" for number in range(40)]
    swarm.dir.config.write_text("".join(f"[agents.{name}]\n" for name in names))
    await swarm.members.apply()
    await swarm.broker.kill()
    monkeypatch.setattr(turnstile, "_CROWDED_PAUSE_SECONDS", 5)
    tries = []

    def url():
        tries.append(None)
        return swarm.dir.url()

    links = [agent_link(name, Dialer(url, swarm.dir.agent_key(name), None)) for name in names]
    async with in_background(*(link.keep for link in links)):
        await until(lambda: all(link.has_tried.is_set() for link in links))
        tries.clear()
        await asyncio.sleep(1)
        assert len(tries) < len(links) / 2
        await swarm.start_broker()
        await until(lambda: all(link.connected for link in links))
    for link in links:
        await link.close()


async def test_a_few_dial_a_silent_server_and_all_learn_that_it_is_away(tmp_path):
    dials = []

    async def say_nothing(reader, writer):
        dials.append(writer)
        await reader.read()
        writer.close()

    async with dialling(tmp_path, say_nothing) as links:
        await until(lambda: dials)
        await asyncio.sleep(0.5)
        assert len(dials) <= turnstile.AT_ONCE
        await until(lambda: all(link.has_tried.is_set() for link in links))
        assert len(dials) < len(links) / 2


async def test_an_agent_asks_no_more_of_a_broker_that_is_shutting_down(swarm, caplog):
    caplog.set_level("INFO")
    await swarm.add("iris")
    streams, pull = (await swarm.raw_controller()).jetstream(), "$JS.API.CONSUMER.MSG"

    async def has_pulled():
        return (await streams.consumer_info("MAIL_iris", "inbox")).num_waiting

    async with (
        Tap(swarm.dir.url()) as tap,
        AgentClient.connect("iris", url=tap.url, key_file=swarm.dir.agent_key("iris")) as iris,
    ):
        receiving = asyncio.create_task(iris.receive())
        await until(has_pulled)
        tap.lingers, pulls = True, tap.seen[pull]
        caplog.clear()
        await swarm.broker.stop()
        await until(lambda: "iris: lost the broker" in caplog.text)
        assert tap.seen[pull] == pulls
        tap.lingers = False
        await swarm.start_broker()
        await until(lambda: swarm.controller.send("iris", "hi"))
        assert (await receiving).body == "hi"
