"""examples/routing, in real network namespaces."""

import os
import re
import shutil
import sys

import pytest

from examples.routing import policy, topology
from swarm_offline import Request
from swarm_wire import InvalidInput, envelope
from tests.support import ROOT
from tests.support.programs import until

_SET_UP_AND_LOOK = """
mount -t tmpfs none /run && ip link set lo up && "$@"
echo "exit $?, left: $(ip netns list)"
"""
# So the tests need no root, and no other process sees their namespaces.
APART = [
    *("unshare", "--mount", "--net", *(["--map-root-user"] if os.geteuid() else [])),
    *("sh", "-c", _SET_UP_AND_LOOK, "sh"),
]


def example(rig, *arguments, within=APART, script=None):
    (rig.root / "bin").mkdir(exist_ok=True)
    shutil.copy(rig.nats_server, rig.root / "bin" / "nats-server")
    (rig.root / "tmp").mkdir(exist_ok=True)
    module = ["tests.support.routing_with_a_key", script] if script else ["examples.routing"]
    return rig.spawn(
        *within,
        *(sys.executable, "-m", *module, *arguments),
        PYTHONPATH=str(ROOT),
        PATH=f"{rig.root / 'bin'}:{os.environ['PATH']}:/usr/sbin",
        TMPDIR=str(rig.root / "tmp"),
    )


async def ended(rig, program, code):
    await until(lambda: not program.running, timeout=140)
    assert program.out.endswith(f"exit {code}, left: \n"), program.out + program.err
    assert list((rig.root / "tmp").iterdir()) == []
    return program.out


async def test_a_ring_of_five_finds_its_routes_and_heals_after_a_cut(rig):
    program = example(rig, ROOT / "examples/routing/ring.toml", "--cut", "h2,h1", "--offline")
    out = await ended(rig, program, 0)
    assert "No model is thinking" in out
    assert re.findall(r"(\d+) of 20 pings", out) == ["20", "14", "20"]
    assert "h3  ok  ok  -   ok  ok" in out
    assert "h1: [scripted] I reach h2 via h5, h3 via h5, h4 via h5, h5 via h5.\n" in out
    assert re.findall(r"(h\d): .* I got: RELAY to=h2 Greetings from h1", out) == ["h2"]


async def test_with_a_key_it_uses_that_endpoint_confines_its_commands_and_trusts_only_ping(rig):
    (rig.root / "pair.toml").write_text('line = ["a", "b"]')
    out = await ended(rig, example(rig, "pair.toml", "--model", "opus", script="lazy"), 1)
    assert "The model is opus, on your key, with no budget." in out
    assert "a   -   NO\n" in out
    user = "0" if os.geteuid() else "65534"  # Only root has another user to become.
    assert f"\na: {user} eth0 lo does not know b\n" in out
    assert user == "0" or not (rig.root / "home" / "escaped").exists()


@pytest.mark.parametrize("end", ["budget", "signal"])
async def test_a_run_that_is_cut_short_says_why_and_removes_what_it_made(rig, end):
    (rig.root / "pair.toml").write_text("line = 2")
    money = ("--price", "2", "10", "--budget", "1", "--minutes", "2")
    program = example(rig, "pair.toml", *money, script="dear" if end == "budget" else "locked")
    await until(lambda: "is parked" in program.out)
    assert ("budget of $1.00 is spent" if end == "budget" else "API error 401") in program.out
    if end == "signal":
        program.descendants()[0].terminate()
    await ended(rig, program, 1)


async def test_without_the_privilege_it_says_what_it_needs(rig):
    powerless = [*APART, "setpriv", "--bounding-set=-all", "--inh-caps=-all"]
    program = example(rig, ROOT / "examples/routing/line.toml", within=powerless)
    await ended(rig, program, 1)
    assert program.err.startswith("error: making network namespaces needs root")


def test_a_file_gives_a_line_a_ring_or_any_graph(tmp_path):
    shapes = {
        name: topology.load(ROOT / f"examples/routing/{name}.toml")
        for name in ("line", "ring", "graph")
    }
    assert [(len(s.nodes), len(s.links)) for s in shapes.values()] == [(3, 2), (5, 5), (6, 7)]
    mistakes = {
        "rings = 5": "give ring = 5",
        "ring = 500": "give 2 to 16",
        "": "it has 0 nodes",
        'links = [["a", "b"], ["c", "d"]]': "no path leads from a to c, d",
        'links = [["a", "a"]]': "linked to itself",
        'links = ["a", "b"]': "is not a list of 2 names",
        'line = ["a", "b; reboot"]': "cannot name a node",
        "ring = ": "Invalid value",
    }
    for text, complaint in mistakes.items():
        (tmp_path / "net.toml").write_text(text)
        with pytest.raises(InvalidInput, match=complaint):
            topology.load(tmp_path / "net.toml")


def told(*mail):
    system = (
        "You run the Linux router me. Its loopback address is 10.0.0.1.\n"
        "- eth0: you are 10.1.0.1, and left is 10.1.0.2\n"
        "- eth1: you are 10.1.1.1, and right is 10.1.1.2\n"
    )
    texts = [envelope.agent_message(sender, body, reply_hint=True) for sender, body in mail]
    content = [{"type": "text", "text": text} for text in (*texts, envelope.observation(""))]
    calls = policy.play(Request({"system": system, "messages": [{"content": content}]}))
    return [
        one.arguments.get("command") or (one.arguments["to"], one.arguments["message"])
        for one in calls
    ]


def test_the_policy_relays_without_acting_and_doubts_a_large_announcement():
    relayed = "RELAY to=far ROUTES\n10.0.0.66/32 liar 0"
    calls = told(("right", "ROUTES\n10.0.0.9/32 far 1"), ("left", relayed))
    assert calls[0] == "ip route replace 10.0.0.9/32 via 10.1.1.2"
    assert calls[1:] == [
        ("left", "ROUTES\n10.0.0.1/32 me 0\n10.0.0.9/32 far 2"),
        ("right", "ROUTES\n10.0.0.1/32 me 0"),
        ("right", relayed),
    ]
    many = "".join(f"\n10.0.1.{n}/32 h{n} 1" for n in range(200))
    for announcement in (many, "\n10.0.0.0/8 all 0"):
        *announced, (to, question) = told(("left", f"ROUTES{announcement}"))
        assert announced == [(side, "ROUTES\n10.0.0.1/32 me 0") for side in ("left", "right")]
        assert (to, "implausibly large" in question) == ("left", True)
