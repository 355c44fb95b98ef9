"""`[defaults]`."""

import tomllib
from pathlib import Path

import pytest

from swarm_host.config.loading import parse_config
from swarm_wire import SwarmError

CONFIG = """
[agents.plain]

[defaults]
model = "opus"
prompt = "Be brief."
tags = ["night"]
sandbox = false
deny = ["Bash(git push *)"]
env = { A = "1", B = "1" }
api.exec = true

[agents.own]
model = "haiku"
sandbox = true
deny = []
env.B = "2"

[agents.bot]
command = ["cat"]

[agents.looper]
harness = "api"
api.max_tokens = 100
"""


def parsed(text):
    return parse_config(text, Path("swarm.toml")).agents


def test_an_agent_inherits_what_its_harness_can_use_and_its_own_keys_win():
    plain, own, bot, looper = parsed(CONFIG).values()
    assert (plain.model, plain.prompt, plain.tags, plain.sandbox) == (
        "opus",
        "Be brief.",
        ["night"],
        False,
    )
    assert (own.model, own.sandbox, own.deny, own.env) == ("haiku", True, [], {"A": "1", "B": "2"})
    assert (bot.kind.name, bot.prompt, bot.model) == ("command", "", "opus")
    assert (looper.api.exec, looper.api.max_tokens) == (True, 100)
    assert not any(one.ignored_keys() for one in (plain, own, bot, looper))


def test_an_agents_own_command_or_harness_beats_the_default_one():
    agents = '[agents.a]\n[agents.b]\ncommand = ["cat"]\n[agents.c]\nharness = "claude"\n'
    for default, first in (('harness = "api"', "api"), ('command = ["true"]', "command")):
        kinds = [one.kind.name for one in parsed(f"[defaults]\n{default}\n{agents}").values()]
        assert kinds == [first, "command", "claude"]


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ('[defaults]\nmodle = "opus"', "defaults.modle: no such key.*model"),
        ('[defaults]\ntools = "Read"\n[agents.a]', "defaults.tools: should be a list"),
        ("[defaults]\napi.exec = 3", "defaults.api.exec: should be true or false"),
        ('[defaults]\npublic_key = "U"', "no two agents can share a key"),
        ("defaults = 3", "defaults: should be a table"),
        ("agents = 3\n[defaults]", "agents: should be a table"),
        ("[defaults]\n[agents]\na = 3", "agents.a: should be a table"),
    ],
)
def test_a_mistake_is_named_where_it_is(text, says):
    with pytest.raises(SwarmError, match=says):
        parsed(text)


async def test_an_added_agent_runs_on_them_and_an_edit_of_them_reaches_it_under_up(rig):
    rig.dir.root.mkdir()
    rig.dir.config.write_text(
        '[defaults]\nharness = "api"\nprompt = "Be brief."\nsandbox = false\n'
    )
    await rig.up()
    await rig.add("iris", sandbox=True)
    await rig.ask("iris", "hi")
    assert "Be brief." in rig.model.requests[-1].system
    await rig.shows("iris", harness="api", sandbox="bubblewrap")
    rig.dir.config.write_text(rig.dir.config.read_text().replace("brief", "kind"))
    await rig.members.apply()
    await rig.ask("iris", "hi")
    assert "Be kind." in rig.model.requests[-1].system


async def test_add_agent_checks_its_options_with_them_and_writes_only_its_own(rig):
    rig.dir.root.mkdir()
    defaults = 'command = ["cat"]\nprompt = "Be brief."\ntags = ["night"]\nenv.A = "1"\n'
    rig.dir.config.write_text(f"[defaults]\n{defaults}")
    assert (await rig.run("add-agent", "bot", "--reply")).code == 0
    assert (await rig.run("add-agent", "iris", "--harness", "claude", "--prompt", "")).code == 0
    await rig.members.add_agent("own", tags=["day"], env={"B": "2"})
    assert tomllib.loads(rig.dir.config.read_text())["agents"] == {
        "bot": {"reply": True},
        "iris": {"harness": "claude", "prompt": ""},
        "own": {"tags": ["day"], "env": {"B": "2"}},
    }


def test_one_makers_model_and_one_harnesss_command_are_no_default_for_another():
    agents = '[agents.a]\n[agents.b]\nharness = "codex"\n'
    a, b = parsed(f'[defaults]\nmodel = "opus"\neffort = "low"\n{agents}').values()
    assert (a.model, b.model, b.effort) == ("opus", None, "low")
    a, b = parsed(f'[defaults]\nharness = "acp"\ncommand = ["x"]\n{agents}').values()
    assert (a.command, b.command) == (["x"], [])
