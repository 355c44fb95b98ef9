"""A mistake gets one line that names it, and changes nothing."""

import signal
import socket
import tomllib

import pytest
import tomlkit
from hypothesis import given, reject
from hypothesis import strategies as st

from swarm_host.config.toml_text import parse_toml
from tests.support.programs import until

MISTAKES = [
    (["set-model", "irsi", "opus"], 1, "no agent is named 'irsi'; did you mean iris?"),
    (["set-model", "iris,nobody", "opus"], 1, "no agent is named 'nobody'"),
    (["set-model", "@bulders", "opus"], 1, "did you mean builders?"),
    (["set-model", "ir.is", "opus"], 2, "not a valid agent name"),
    (["set-model", "*", "opus"], 2, "not a valid agent name"),
    (["set-model", "iris", " "], 2, "is not a model"),
    (["set-model", "iris", "-x"], 2, "does not begin with '-'"),
    (["set-model", "iris", "--", "--help"], 2, "does not begin with '-'"),
    (["set-model", "iris"], 2, "Missing argument"),
    (["set-effort", "iris", "turbo"], 2, "use low, medium, high, xhigh, max"),
    (["set-max-subagents", "iris", "-1"], 2, "from 0 to 4294967295"),
    (["set-max-subagents", "iris", "4294967296"], 2, "from 0 to 4294967295"),
    (["set-subagent-models", "iris", "haiku,-x"], 2, "is not a model"),
    (["unset", "iris", "effort", "modle"], 2, "did you mean model?"),
    (["get", ">"], 2, "not a valid agent name"),
    (["send", "irsi", "hi"], 1, "did you mean iris?"),
    (["send", "iris", " "], 1, "invalid_body"),
    (["send", "iris", "\udcff"], 1, "invalid_body"),
    (["send", "iris", "hi", "--mode", "shout"], 2, "use steer, queue, note"),
    (["send", "iris", "hi", "--timeout", "nan"], 2, "not a number of seconds"),
    (["send", "iris", "hi", "--timeout", "-inf"], 2, "--timeout"),
    (["set-model", "iris", "opus", "--timeout", "NaN"], 2, "not a number of seconds"),
    (["pause", "iris," * 20_001], 2, "more than 20,000 agents"),
    (["set-limits", "--max-pending", "-1"], 2, "from 0 (off)"),
    (["set-limits", "iris", "--max-hops", "3"], 2, "the whole swarm"),
    (["logs", "--since", "yesterday"], 2, "--since takes"),
    (["add-agent", "a.b"], 2, "not a valid agent name"),
    (["add-agent", "operator"], 2, "reserved"),
    (["add-agent", "iris"], 1, "already in"),
    (["add-agent", "one", "two"], 2, "give one name"),
    (["add-agent", "new", "--public-key", "UNOPE"], 2, "public key"),
    (["add-agent", "new", "--peers", "a.b"], 2, "not a valid agent name"),
    (["add-agent", "new", "--workdir", "swarm/swarm.toml"], 2, "is a file"),
    (["add-agent", "new", "--workdir", "~no-such-user/x"], 2, "no user's home"),
    (["add-agent", "new", "--url", "http://127.0.0.1"], 2, "is not a broker's URL"),
    (["add-agent", "new", "--dir", "x", "--key-file", "swarm/keys/controller.key"], 1, "--dir"),
    (["set-subagent-models", "iris", ""], 2, "say none"),
    (["send", "iris", "two", "words"], 2, "in quotes"),
    (["status", "--key-file", "swarm/keys/agents/iris.key"], 1, "not the key of controller"),
    (["remove-agent", "irsi"], 1, "did you mean iris?"),
    (["status", "--key-file", "missing.key"], 1, "cannot read the key file"),
    (["status", "--url", "http://127.0.0.1"], 2, "is not a broker's URL"),
    (["staus"], 2, "status"),
]


def files(swarm):
    paths = [swarm.dir.config, *swarm.dir.keys.rglob("*.key")]
    return {path: path.read_bytes() for path in paths}


async def test_each_mistake_gets_one_line_and_changes_nothing(swarm):
    await swarm.add("iris", tags=["builders"])
    await swarm.controller.set_effort("iris", "low")

    async def everything():
        controller = swarm.controller
        stored = await controller.status(), await controller.history("iris")
        return files(swarm), stored, await controller.limits("iris")

    before = await everything()
    for arguments, code, said in MISTAKES:
        assert said in (await swarm.run(*arguments)).refusal(code), arguments
    assert await everything() == before


@pytest.mark.parametrize(
    ("arguments", "code", "said"),
    [
        (["irsi"], 1, "did you mean iris?"),
        (["a.b"], 2, "not a valid agent name"),
        (["iris", "--effort", "turbo"], 2, "is not an effort"),
        (["iris", "--model", ""], 2, "is not a model"),
        (["iris", "--harness", "command"], 2, "needs a command"),
        (["iris", "--key-file", "swarm/swarm.toml"], 1, "is not a key file"),
        (["iris", "--url", "http://127.0.0.1"], 1, "is not a broker's URL"),
        (["iris", "--workdir", "swarm/swarm.toml"], 1, "as its workdir"),
    ],
)
async def test_hive_agent_refuses_in_one_line(rig, arguments, code, said):
    await rig.members.add_agent("iris")
    assert said in (await rig.run("run", *arguments, program="hive-agent")).refusal(code)


async def test_a_broken_swarm_toml_stops_each_command_that_reads_it(swarm):
    swarm.dir.config.write_text('[agents.iris]\nmodle = "opus"\n')
    before = files(swarm)
    for arguments in (["apply"], ["up", "--port", "0"], ["add-agent", "new"], ["broker-config"]):
        assert "agents.iris.modle" in (await swarm.run(*arguments)).refusal()
    assert files(swarm) == before


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("version = " + "9" * 5000, "more than 256 characters (at line 2)"),
        ("version = 0x" + "f" * 5000, "more than 256 characters (at line 2)"),
        ("version\xa0= " + "9" * 5000, "more than 256 characters (at line 2)"),
        ("a." * 30_000 + "a = 1", "more than 16 parts"),
        ("[" + "'a' . " * 30_000 + "a]", "more than 16 parts"),
        ("x = { " + '"a".' * 30_000 + "a = 1 }", "more than 16 parts"),
        ("x = " + "[" * 30_000, "nested too deeply"),
        ("x = [" + "1," * 500_000 + "]", "more than 500,000 keys and values"),
        ('x = "' + '\\"' * 500_000, "Unterminated string"),
        ('"' + "a" * 60_000 + '" = 1', "no such key"),
    ],
    ids=lambda text: ascii(text[:14]),
)
async def test_an_outsize_swarm_toml_is_refused_in_one_short_line(rig, line, said):
    rig.dir.root.mkdir()
    rig.dir.config.write_text(text := f"# A swarm\n{line}")
    for refusal in (
        (await rig.run("add-agent", "new")).refusal(),
        (await rig.run("run", "iris", program="hive-agent")).refusal(),
    ):
        assert said in refusal
        assert len(refusal) < 500
    assert rig.dir.config.read_text() == text


_AWKWARD = st.lists(st.sampled_from(['"', "'", "\\", "#", "\n", "a." * 20, "9" * 300])).map("".join)


@given(text=_AWKWARD, literal=st.booleans(), multiline=st.booleans())
def test_the_bounds_on_toml_hold_for_keys_and_never_for_text(text, literal, multiline):
    try:
        value = tomlkit.string(text, literal=literal, multiline=multiline).as_string()
        document = f"x = {value} # {text.replace(chr(10), ' ')}\n"
        expected = tomllib.loads(document)
    except ValueError:
        reject()
    assert parse_toml(document) == expected
    with pytest.raises(ValueError, match="more than 16 parts"):
        parse_toml(document + "a." * 16 + "a = 1")


async def test_a_closed_standard_stream_and_an_endless_timeout_give_no_traceback(swarm):
    await swarm.worker("iris")
    for words, code, err in [
        ("send iris - <&-", 2, "error: standard input is closed; give the text in place of -\n"),
        ("send iris hi --timeout inf >&-", 0, ""),
        ("logs <&- >&- 2>&-", 0, ""),
        ("status >/dev/full", 1, "error: [Errno 28] No space left on device\n"),
    ]:
        command = swarm.shell(f"exec swarm-controller {words}")
        assert (await command.ended(), command.err) == (code, err), words
    assert len(swarm.turns("iris")) == 1


@pytest.mark.parametrize("module", ["anyio", "typer", "nats", "swarm_host.config.loading"])
@pytest.mark.parametrize("command", ["swarm-controller up --port 0", "hive-agent run iris"])
async def test_ctrl_c_while_a_command_is_importing_ends_it_quietly(rig, command, module):
    (rig.root / "sitecustomize.py").write_text(
        "import os, signal, sys\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        f"sys.addaudithook(lambda event, about: event == 'import' and about[0] == {module!r}"
        " and os.kill(os.getpid(), signal.SIGINT))\n"
    )
    program = rig.shell(f"exec {command}", PYTHONPATH=str(rig.root))
    assert await program.ended() in (-signal.SIGINT, 130, 0)
    assert program.err == ""


async def test_a_port_in_use_is_refused_and_leaves_no_file(rig):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port} is in use" in (await rig.run("up", "--port", port)).refusal()
    assert not rig.dir.config.exists()
    assert not rig.dir.url_file.exists()


async def test_a_broker_that_is_away_or_silent_is_given_up_on(swarm):
    await swarm.add("iris")
    await swarm.broker.stop()
    for arguments in (["status"], ["set-model", "iris", "opus"], ["remove-agent", "iris"]):
        assert "cannot reach the broker" in (await swarm.run(*arguments)).refusal()
    assert "iris" in swarm.dir.config.read_text()

    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(30)
        status = swarm.background("status", "--url", f"nats://127.0.0.1:{silent.getsockname()[1]}")
        connection, _ = silent.accept()
        with connection:
            connection.settimeout(30)
            assert connection.recv(1) == b""
    assert await status.ended() == 1
    assert "cannot reach the broker" in status.err


async def test_a_server_that_asks_for_no_key_is_not_taken_for_the_swarms(swarm):
    await swarm.broker.stop()
    port = swarm.dir.url().rpartition(":")[2]
    stranger = swarm.spawn(swarm.nats_server, "--addr", "127.0.0.1", "--port", port)
    await until(lambda: "Server is ready" in stranger.err)
    assert "asks for no key" in (await swarm.run("apply")).refusal()


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("set-m", ["set-model", "set-max-subagents"]),
        ("set-model i", ["iris"]),
        ("send @", ["@all", "@builders"]),
        ("set-effort iris,a", ["iris,atlas"]),
        ("set-effort iris m", ["medium", "max"]),
        ("dead-letters list a", ["atlas"]),
    ],
)
async def test_the_shell_completes_commands_and_agent_names(rig, typed, offered):
    await rig.members.add_agent("iris", tags=["builders"])
    await rig.members.add_agent("atlas")
    ran = await rig.run(
        _SWARM_CONTROLLER_COMPLETE="complete_bash",
        COMP_WORDS=f"swarm-controller {typed}",
        COMP_CWORD=str(len(typed.split())),
    )
    assert ran.out.split() == offered
