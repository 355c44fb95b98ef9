"""The proxy, and asking the operator about a host or a permission."""

import json

import pytest

from tests.apart.decoys import PUBLIC, execs, shell, start_on
from tests.support.programs import until
from tests.support.scripts import Steps, bash


def get(url, *flags):
    return f"curl -sS -m 20 {' '.join(flags)} {url}"


@pytest.mark.parametrize("machine", ["root", "no user namespaces"])
async def test_an_allowed_host_is_reached_and_a_name_that_leads_inward_is_not(swarm, site, machine):
    await swarm.controller.set_limits(question_seconds=0)
    names = ("allowed.test", "*.allowed.test", "inward.test")
    hosts = [f"{name}:{site.port}" for name in names]
    await swarm.add("iris", harness="api", api={"exec": True}, allow_hosts=hosts)
    await start_on(swarm, machine, "iris")
    for tunnel in ("", "--proxytunnel"):
        reached = ("allowed.test", "files.allowed.test")
        refused = ("inward.test", "other.test", PUBLIC, "127.0.0.1", "0x7f.1", "[::ffff:127.0.0.1]")
        urls = [f"http://{host}:{site.port}/" for host in (*reached, *refused)]
        results = await execs(swarm, *(get(url, tunnel, "--noproxy ''") for url in urls))
        assert ["the page" in one for one in results] == [True] * 2 + [False] * len(refused)
        assert f"it leads to 127.0.0.1:{site.port}, which is private" in results[2]
        assert "`allow_hosts`" in results[3]
    assert [headers["host"].partition(":")[0] for _, headers in site.seen] == [*reached] * 2


async def test_a_port_of_this_machine_is_reached_only_if_it_is_named_as_such(swarm, site):
    hosts = [f"localhost:{site.port}", f"inward.test:{site.port}"]
    await swarm.add("iris", harness="api", api={"exec": True}, allow_hosts=hosts)
    await swarm.start("iris")
    broker = swarm.dir.url().replace("nats", "http")
    results = await execs(swarm, *(get(f"http://{host}/") for host in hosts), get(broker))
    assert ["the page" in one or "INFO" in one for one in results] == [True, True, False]


async def test_many_connections_are_one_question_and_always_outlasts_a_restart(swarm, site):
    agent, host = await swarm.claude("iris"), f"other.test:{site.port}"
    fetch = get(f"http://{host}/", "--proxytunnel")
    steps = swarm.model.script = Steps(bash(f"for n in $(seq 9); do {fetch} & done; wait"))
    await swarm.ask("iris", "go")
    assert "The operator has been asked" in json.dumps(steps.requests[-1].body)
    question = await swarm.question("iris")
    assert (question.kind, question.grants, site.seen) == ("host", (host,), [])
    await swarm.shows("iris", turn_state="idle", questions=1)
    assert "it has a question" in (await swarm.run("status")).out

    await agent.kill()
    agent = await swarm.start("iris")
    steps = swarm.model.script = Steps(bash(fetch))
    assert (await swarm.run("answer", question.id, "Always")).code == 0
    assert await until(lambda: steps.results) == ["the page"]
    assert f"The operator now allows {host}" in steps.requests[0].latest
    await swarm.shows("iris", turn_state="idle")
    await agent.stop()
    await swarm.start("iris")
    assert await shell(swarm, fetch) == ["the page"]

    listed = (await swarm.run("grants", "--json")).json
    assert listed == [{"agent": "iris", "kind": "host", "grant": host}]
    assert (await swarm.run("grants", "revoke", "iris", host)).code == 0
    assert "403" in (await shell(swarm, fetch))[0]
    assert "is not granted" in (await swarm.run("grants", "revoke", "iris", host)).refusal()


async def test_yes_and_no_each_hold_with_no_further_question_and_grant_nothing(swarm, site):
    await swarm.api("iris", exec=True)
    for name, answer, expected in (
        ("other", "no", "did not allow"),
        ("allowed", "yes", "the page"),
    ):
        fetch = get(f"http://{name}.test:{site.port}/")
        await execs(swarm, fetch)
        await swarm.controller.answer((await swarm.question("iris")).id, answer)
        await swarm.shows("iris", questions=0, turn_state="idle")
        await swarm.at_least(1, "taken", sender="iris") if answer == "yes" else None
        await swarm.shows("iris", turn_state="idle")
        assert expected in (await execs(swarm, fetch))[0]
    assert (await swarm.controller.questions(), await swarm.controller.grants()) == ([], [])


async def test_a_scan_of_hosts_leaves_room_for_other_questions(swarm):
    await swarm.api("iris", exec=True)
    await execs(swarm, f"for n in $(seq 30); do {get('http://h$n.test/')}; done")
    assert len(await swarm.controller.questions()) == 4


async def test_always_remembers_a_permission_rule_until_it_is_revoked(swarm):
    added = await swarm.run(
        "add-agent", "iris", "--tools", "Read,Bash(echo a,b)", "--allow-host", "PyPI.org"
    )
    assert added.code == 0
    assert '"Bash(echo a,b)"' in (table := swarm.dir.config.read_text())
    assert "pypi.org" in table.lower()
    agent = await swarm.start("iris")
    command = "python3 -c 'print(6 * (3 + 4))'"
    steps = swarm.model.script = Steps(bash(command), bash(command))
    receipt = await swarm.controller.send("iris", "go")
    question = await swarm.question("iris")
    assert f"always allows: {question.grants[0]}" in (await swarm.run("questions")).out
    await swarm.controller.answer(question.id, "always")
    await swarm.answer("iris", receipt)
    assert steps.results == ["42", "42"]

    await agent.stop()
    await swarm.start("iris")
    await swarm.controller.set_limits(question_seconds=0)
    assert await shell(swarm, command) == ["42"]
    http = await swarm.serve()
    (grant,) = (await http.get("/api/grants")).json()
    await http.post("/api/grants/revoke", json={"agents": "iris", "grant": grant["grant"]})
    assert "denied" in (await shell(swarm, command))[0]
