"""`swarm.toml`, and the commands that edit and apply it."""

import asyncio
import os
import pty
import subprocess
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from swarm_controller import Membership, UnreadMail
from swarm_controller.members.config_edit import with_member, without_member
from swarm_host.config.loading import load_config
from swarm_wire import MailRefused, SwarmError, keys
from tests.support.programs import until
from tests.support.rig import BIN

CONFIG = """\
# My swarm.
version = 1

# The builder.
[agents.iris]
model = "opus"  # The dear one.
effort = "high"
tags = ["builders"]
prompt = '''
Two
lines.'''

[agents.iris.env]
A = "b"

# The checker.
[agents.atlas]
command = ["cat"]
"""


@pytest.mark.parametrize(
    "raw",
    [
        CONFIG.encode("utf-8-sig"),
        CONFIG.replace("\n", "\r\n").encode("utf-8-sig"),
        CONFIG.replace("\n", "\r\n").encode("utf-16"),
        CONFIG.replace("]\n", "]  \t\n  ").replace('"opus"', '" Opus "').encode(),
        CONFIG.replace('"high"', '"High "').replace("builders", "Builders").encode(),
        CONFIG.replace(" = ", "\xa0= ").encode(),
    ],
    ids=["bom", "crlf", "utf-16", "blanks", "capitals", "no-break"],
)
def test_swarm_toml_reads_the_same_however_it_was_saved(tmp_path, raw):
    (tmp_path / "plain").write_text(CONFIG)
    (tmp_path / "variant").write_bytes(raw)
    assert load_config(tmp_path / "variant") == load_config(tmp_path / "plain")


def test_no_break_spaces_between_keys_are_forgiven_and_those_in_a_prompt_are_kept(tmp_path):
    (tmp_path / "swarm.toml").write_text(
        '[agents.iris]\n\xa0prompt\xa0=\xa0"Dis\xa0: «\xa0oui\xa0»" # it\'s\xa0French\n'
        "description\xa0= '''10\xa0km'''\n"
    )
    iris = load_config(tmp_path / "swarm.toml").agents["iris"]
    assert (iris.prompt, iris.description) == ("Dis\xa0: «\xa0oui\xa0»", "10\xa0km")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("version = 1\n[agents.iris\n", "line 2"),
        ('[agents.iris]\n\nprompt = """never closed', "line 3"),
        ('[agents.iris]\nmodle = "opus"', "agents.iris.modle: no such key; did you mean model?"),
        ("[agent.iris]", "agent: no such key; did you mean agents?"),
        ("[broker]\nprot = 1", "broker.prot: no such key; did you mean port?"),
        ('[agents."a.b"]', "'a.b' is not a valid agent name"),
        ('[agents.iris]\neffort = "turbo"', "agents.iris.effort: 'turbo' is not an effort"),
        ('[agents.iris]\nmodel = "-x"', "agents.iris.model: '-x' is not a model"),
        ('[agents.iris]\npeers = "atlas"', "agents.iris.peers: should be a list"),
        ('[agents.iris]\nexternal = "no"', "should be true or false"),
        ('[agents.iris]\nharness = "command"', "agents.iris: the command harness needs a command"),
        ("[agents.iris]\nreply = true", "belong to the command harness"),
        ('[agents.iris]\ntools = ["Task"]', "Task would go around the swarm's limits"),
        ('[agents.iris]\ntools = ["Read,Agent"]', "is not a tool"),
        ('[agents.iris]\npass_env = ["*"]', "is not a variable's name"),
        ("[agents.iris.mcp_servers.x]\ncomand = 1", "did you mean command?"),
        ('[broker]\nhost = "0.0.0.0"', "allow_plaintext = true"),
        ("version = 2", "format version 2"),
    ],
)
def test_a_wrong_swarm_toml_is_told_by_its_line_or_key(tmp_path, text, said):
    (tmp_path / "swarm.toml").write_text(text)
    with pytest.raises(SwarmError) as refusal:
        load_config(tmp_path / "swarm.toml")
    assert said in str(refusal.value)


async def test_adding_and_removing_keep_comments_line_endings_and_the_mark(swarm):
    original = CONFIG.replace("\n", "\r\n").encode("utf-8-sig")
    swarm.dir.config.write_bytes(original)
    await swarm.run("add-agent", "Echo", "--tag", "a,b", "--peers", "iris", "--", "sh", "-c", "cat")
    assert swarm.dir.config.read_bytes().startswith(original)
    echo = load_config(swarm.dir.config).agents["echo"]
    assert (echo.tags, echo.peers, echo.command) == (["a", "b"], ["iris"], ["sh", "-c", "cat"])
    await swarm.members.remove_agent("iris")
    assert b"# The checker.\r\n[agents.atlas]\r\n" in swarm.dir.config.read_bytes()
    assert list(load_config(swarm.dir.config).agents) == ["atlas", "echo"]


LAYOUTS = [
    CONFIG,
    "agents = { iris = {}, atlas = { reply = false } }",
    "[agents]\niris = {}\natlas.reply = false\natlas.tags = []\n# The end.",
    "[agents.iris]\n# 1\n[observers.w]\n[agents.atlas]\n# 2\n[agents.iris.env]\nA = 'b'\n# End",
    "[agents]\n[agents.atlas]\n[agents.iris.env]\nA = 'b'\n\n# The end.\n",
]


@given(st.sampled_from(LAYOUTS), st.text(), st.sampled_from(["iris", "atlas", "echo"]))
def test_an_edit_changes_one_member_whatever_the_layout_and_the_text(layout, prompt, removed):
    fields = {"prompt": prompt, "env": {"A": prompt}, "tags": ["t"]}
    expected = tomllib.loads(layout)
    expected["agents"]["echo"] = fields
    added = with_member(layout, "agents", "echo", fields)
    assert tomllib.loads(added) == expected
    del expected["agents"][removed]
    assert tomllib.loads(without_member(added, "agents", removed)) == expected


async def test_concurrent_additions_are_all_kept(swarm):
    names = [f"agent-{n}" for n in range(6)]
    await asyncio.gather(*(swarm.run("add-agent", name) for name in names))
    assert sorted(load_config(swarm.dir.config).agents) == names == await swarm.controller.agents()


async def test_an_agent_can_be_enrolled_by_its_public_key_alone(swarm):
    key_file = swarm.root / "far.key"
    key_file.write_text(keys.new_seed())
    public = keys.public_key(key_file.read_text())
    added = (await swarm.run("add-agent", "iris", "--public-key", public, "--json")).json
    assert added == {"agent": "iris", "applied": True}
    assert not swarm.dir.agent_key("iris").exists()
    assert (await swarm.raw(key_file)).is_connected
    twin = await swarm.run("add-agent", "atlas", "--public-key", public)
    assert "same key as agent iris" in twin.refusal()
    assert list(load_config(swarm.dir.config).agents) == ["iris"]


async def test_remove_agent_asks_before_it_drops_unread_mail(swarm):
    await swarm.add("iris")
    await swarm.controller.send("iris", "unread")
    assert "1 unread message" in (await swarm.run("remove-agent", "iris")).refusal()
    for typed, code, left in ((b"n\n", 1, ["iris"]), (b"y\n", 0, [])):
        keyboard, terminal = pty.openpty()
        os.write(keyboard, typed)
        ran = await asyncio.to_thread(
            subprocess.run,
            [BIN / "swarm-controller", "remove-agent", "iris"],
            env=swarm.environment,
            stdin=terminal,
            capture_output=True,
        )
        os.close(keyboard)
        os.close(terminal)
        assert b"Drop 1 unread" in ran.stderr
        assert (ran.returncode, await swarm.controller.agents()) == (code, left)


async def test_an_agent_edited_out_by_mistake_is_revoked_and_loses_nothing(swarm):
    await swarm.add("atlas", "iris")
    atlas = await swarm.client("atlas")
    await atlas.send("iris", "unread")
    await swarm.controller.set_model("iris", "opus")
    iris, whole = await swarm.raw_agent("iris"), swarm.dir.config.read_text()
    swarm.dir.config.write_text(whole.replace("[agents.iris]", ""))
    assert "iris has left swarm.toml with 1 unread" in (await swarm.run("apply")).err
    await until(lambda: iris.is_closed)
    with pytest.raises(MailRefused, match="unknown_session"):
        await atlas.send("iris", "more")
    with pytest.raises(UnreadMail):
        await swarm.members.remove_agent("iris")

    swarm.dir.config.write_text(whole)
    await swarm.members.apply()
    status = await swarm.status("iris")
    assert (status.pending, status.requested.model) == (1, "opus")


async def test_adding_a_namesake_does_not_bring_a_revoked_key_back(swarm):
    empty = swarm.dir.config.read_text()
    await swarm.add("iris")
    leaked = swarm.dir.agent_key("iris").read_text()
    swarm.dir.config.write_text(empty + '[broker]\nsync_interval = "2m"\n')
    assert "when the broker restarts" in (await swarm.run("apply")).err
    await swarm.add("iris")
    assert swarm.dir.agent_key("iris").read_text() != leaked


async def test_a_broker_that_runs_elsewhere_takes_the_printed_config(rig):
    rig.members = Membership(rig.root / 'a "swarm" $HOME \\ é')
    flags = ("--dir", rig.root / 'a "swarm" $HOME \\ é')
    assert "takes effect at the next" in (await rig.run("add-agent", "iris", *flags)).err
    config = rig.root / "elsewhere.conf"
    config.write_text((await rig.run("broker-config", "--port", "0", *flags)).out)
    broker = rig.spawn(rig.nats_server, "--config", config)
    await until(lambda: "Server is ready" in broker.err)
    assert (await rig.run("apply", "--json", *flags)).json["added"] == ["iris"]
    assert (flags[1] / "broker" / "data" / "jetstream").is_dir()

    async def install():
        config.write_text((await rig.run("broker-config", "--port", "0", *flags)).out)

    with (flags[1] / "swarm.toml").open("a") as file:
        file.write("peers = []\n")
    assert "of an older swarm.toml" in (await rig.run("apply", *flags)).refusal()
    await install()
    assert (await rig.run("apply", *flags)).code == 0

    assert "its key still works" in (await rig.run("remove-agent", "iris", *flags)).refusal()
    await install()
    assert (await rig.run("remove-agent", "iris", *flags)).code == 0
    assert (await rig.run("status", "--json", *flags)).json == []


@pytest.mark.parametrize("restart", [False, True])
async def test_a_storage_limit_can_be_put_on_a_swarm_that_is_in_use(swarm, restart):
    await swarm.add("iris", external=True)
    await swarm.controller.send("iris", "hi")
    await swarm.at_least(1, "accepted")
    swarm.dir.config.write_text(swarm.dir.config.read_text() + "[broker]\nmax_storage_mb = 8\n")
    if restart:
        await swarm.configure_broker()
        await swarm.restart_broker()
    await swarm.members.apply()
    await swarm.add("atlas", external=True)
    assert (await swarm.status("iris")).pending == len(await swarm.events("accepted")) == 1
