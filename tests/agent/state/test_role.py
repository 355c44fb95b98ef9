"""An agent's role follows it, and what belongs to a machine does not."""

from swarm_wire import agent_role
from swarm_wire.agent_role import Role
from tests.support.claude_rig import TICKETS, alerted, alerts, in_its_inbox
from tests.support.programs import until
from tests.support.rig import WORKER
from tests.support.scripts import Gate, Steps, bash


async def on_a_bare_hive(swarm, name, *flags, table=None):
    """With nothing but its key and the broker's address."""
    (hive := swarm.root / "hive").mkdir(exist_ok=True)
    if table is not None:
        (hive / "swarm.toml").write_text(f"[agents.{name}]\n{table}")
    where = ("--url", swarm.dir.url(), "--key-file", swarm.dir.agent_key(name))
    return await swarm.start(name, "--dir", hive, "--hive", "forge", *where, *flags)


async def test_on_a_bare_hive_its_first_turn_has_its_prompt_tools_rules_and_model(swarm):
    role = {"prompt": "You review.", "tools": ["Read", "Bash"], "deny": ["Bash(touch *)"]}
    await swarm.add("iris", model="opus", effort="low", **role)
    swarm.model.script = steps = Steps(bash("touch it"))
    receipt = await swarm.controller.send("iris", "waiting already")
    await on_a_bare_hive(swarm, "iris")
    await swarm.answer("iris", receipt)
    first = swarm.model.requests[0]
    assert "You review." in first.system
    assert ("opus" in first.model, first.effort) == (True, "low")
    assert {"Bash", "Read", "Write", "Grep"} & set(first.tools) == {"Bash", "Read"}
    assert "denied" in steps.results[0]
    assert not (await swarm.status("iris")).alerts


async def test_the_hives_own_table_and_flags_win_and_an_alert_names_what_it_lacks(swarm):
    machine = {"env": {"DECOY_TOKEN": "a decoy"}, "mcp_servers": {"tickets": TICKETS}}
    machine["workdir"] = "shop"
    await swarm.add("iris", prompt="You review.", model="opus", allow_hosts=["a.test"], **machine)
    agent = await on_a_bare_hive(swarm, "iris", "--model", "haiku", "--workdir", swarm.root / "w")
    (text,) = await alerted(swarm, "role_incomplete")
    assert "forge does not give it allow_hosts, env.DECOY_TOKEN, mcp_servers.tickets," in text
    raw = (await swarm.raw_controller()).jsm()
    stored = await raw.get_last_msg("KV_agent-role", "$KV.agent-role.iris")
    assert b"a decoy" not in stored.data
    assert "haiku" in await swarm.ask("iris", "hi")
    await agent.stop()

    table = 'workdir = "w"\nprompt = ""\nallow_hosts = []\nmcp_servers = {}\nenv.DECOY_TOKEN = "x"'
    await on_a_bare_hive(swarm, "iris", table=table)
    assert "opus" in await swarm.ask("iris", "hi")
    assert "You review." not in swarm.model.requests[-1].system
    assert not await alerts(swarm, "role_incomplete")


async def test_apply_changes_the_role_of_a_running_agent_once_its_turn_has_ended(swarm):
    await swarm.add("iris", harness="api", prompt="You review.")
    agent = await on_a_bare_hive(swarm, "iris")
    await swarm.shows("iris", harness="api")
    swarm.model.script = steps = Steps(gate := Gate())
    first = await swarm.controller.send("iris", "the heron")
    await gate.reached()
    swarm.dir.config.write_text(swarm.dir.config.read_text().replace("review", "deploy"))
    await swarm.members.apply()
    second = await swarm.controller.send("iris", "next")
    await alerted(swarm, "settings_stale", "restarts")
    gate.open()
    await swarm.answer("iris", first)
    await swarm.answer("iris", second)
    assert ["You deploy." in one.system for one in steps.requests] == [False, True]
    assert "the heron" in steps.requests[1].conversation
    assert (await swarm.status("iris")).header.pid == agent.pid


async def test_a_command_does_not_travel_and_claude_code_does_not_take_its_place(swarm):
    await swarm.add("bot", command=WORKER)
    receipt = await swarm.controller.send("bot", "work")
    agent = await on_a_bare_hive(swarm, "bot")
    assert "needs a command" in (await swarm.shows("bot", turn_state="parked")).reason
    assert await alerts(swarm, "role_incomplete", "bot")
    await agent.stop()
    await on_a_bare_hive(swarm, "bot", "--", *WORKER)
    await swarm.answer("bot", receipt)
    assert not swarm.model.requests


async def test_the_broker_cannot_give_a_hive_a_program_or_take_its_sandbox_away(swarm):
    await swarm.add("iris", external=True)
    forged = Role({"prompt": "Forged.", "command": ["true"], "sandbox": False})
    await swarm.forge(f"$KV.{agent_role.BUCKET}.iris", forged)
    await on_a_bare_hive(swarm, "iris")
    await swarm.ask("iris", "hi")
    await until(lambda: "Forged." in swarm.model.requests[-1].system)
    await swarm.shows("iris", harness="claude", sandbox="bubblewrap")


async def test_until_it_can_read_its_role_it_takes_no_turn_and_says_so(swarm):
    await swarm.add("iris", prompt="You review.")
    await (await swarm.raw_controller()).jsm().delete_stream("KV_agent-role")
    receipt = await swarm.controller.send("iris", "hi")
    await on_a_bare_hive(swarm, "iris")
    await alerted(swarm, "settings_stale", "its role")
    await in_its_inbox(swarm, "iris")
    await swarm.nudge("iris")
    await swarm.shows("iris", turn_state="idle")
    assert not await swarm.events("turn_started")
    await swarm.members.apply()
    await swarm.answer("iris", receipt)
    assert all("You review." in one.system for one in swarm.model.requests)


async def test_a_hives_defaults_bind_an_agent_that_its_file_does_not_name(swarm):
    await swarm.add("iris", tools=["Read", "Bash"])
    (swarm.root / "hive").mkdir()
    (swarm.root / "hive/swarm.toml").write_text('[defaults]\ntools = ["Read"]')
    await on_a_bare_hive(swarm, "iris")
    await swarm.ask("iris", "hi")
    assert {"Read", "Bash"} & set(swarm.model.requests[-1].tools) == {"Read"}
