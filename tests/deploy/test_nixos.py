"""The NixOS modules, and the plain units for other distributions."""

import json
import subprocess
import tomllib
from pathlib import Path

import pytest

from swarm_controller import Controller, Membership
from swarm_controller.broker.keyring import make_key
from swarm_host.config.harnesses import HARNESSES
from swarm_wire import keys
from swarm_wire.agent_inference import Effort
from tests.support import ROOT, units
from tests.support.programs import free_port
from tests.support.rig import BIN, WORKER
from tests.support.units import Machine, analyze, evaluate, settings_of, unit_text

MOST_EXPOSURE = 2.0
MOST_WITH_A_SANDBOX = 3.5
LIFTED = {
    "RestrictNamespaces",
    "RestrictSUIDSGID",
    "ProtectHostname",
    "ProtectKernelLogs",
    "ProtectKernelTunables",
}
HOSTILE = 'a "quote", a \\ and a $HOME, 100%h\n[agents.forged] é'


def new_key(root, name):
    make_key(path := root / "secrets" / f"{name}.key")
    return path, keys.public_key(path.read_text().strip())


def nix(value):
    return json.dumps(value, default=str, ensure_ascii=False).replace("${", "\\${")


def model_environment(rig):
    """What an operator's environment file would hold, but for the offline model."""
    wanted = ("ANTHROPIC_", "CLAUDE_CODE_")
    lines = [
        f"{name}={value}\n" for name, value in rig.environment.items() if name.startswith(wanted)
    ]
    (rig.root / "model.env").write_text("".join(lines))
    return rig.root / "model.env"


@pytest.fixture
async def machine(rig):
    """One machine with everything, over TLS."""
    issuer = rig.root / "issuer"
    issuer.mkdir()
    (issuer / "swarm.toml").write_text("[broker]\ntls = true\n")
    await Membership(issuer).write_broker_config()
    key = {name: new_key(rig.root, name) for name in ("controller", "system", "forge", "atlas")}
    return evaluate(
        rig.root,
        f"""
        caFile = "{issuer}/broker/ca.crt";
        members.forge = {{ publicKey = "{key["forge"][1]}"; description = {nix(HOSTILE)}; }};
        members.atlas = {{ publicKey = "{key["atlas"][1]}"; tags = [ "review" ]; }};
        queue = {{
          enable = true; port = {free_port()}; tls = true; openFirewall = true;
          certFile = "{issuer}/broker/node.crt"; keyFile = "{issuer}/broker/node.key";
        }};
        controller = {{
          enable = true; dashboard.port = 0;
          keyFile = "{key["controller"][0]}"; publicKey = "{key["controller"][1]}";
          systemKeyFile = "{key["system"][0]}"; systemPublicKey = "{key["system"][1]}";
        }};
        agent = {{
          enable = true; model = "opus"; effortLevel = "high"; extraPackages = [ pkgs.git ];
          keyFile = "{key["forge"][0]}"; environmentFile = "{model_environment(rig)}";
          settings.prompt = {nix(HOSTILE)};
        }};
        agents.atlas = {{
          keyFile = "{key["atlas"][0]}"; harness = "command"; workdir = "{rig.root}/100% a dir";
          settings.command = [ {" ".join(map(nix, WORKER))} ];
        }};
        """,
    )


async def test_each_unit_is_valid_confined_and_has_a_user_and_a_state_of_its_own(rig, machine):
    services = machine["systemd"]["services"]
    assert len(services) == 4
    for name, service in services.items():
        most = MOST_WITH_A_SANDBOX if "agent" in name else MOST_EXPOSURE
        analyze(rig.root / f"{name}.service", unit_text(service), most)
        assert service["serviceConfig"].keys() > {"WatchdogSec", "LoadCredential", *units.BACK_OFF}
    for key in ("User", "StateDirectory"):
        assert len({service["serviceConfig"][key] for service in services.values()}) == 4
    assert {s["serviceConfig"]["User"] for s in services.values()} == machine["users"][
        "users"
    ].keys()
    assert f"{rig.root}/git/bin" in unit_text(services["hyperhive-agent-forge"])
    assert "100%% a dir" in services["hyperhive-agent-atlas"]["serviceConfig"]["BindPaths"]


async def test_the_rendered_commands_make_a_swarm_whose_headers_say_agent_nix(rig, machine):
    etc = {f"/etc/{path}": file["text"] for path, file in machine["environment"]["etc"].items()}
    host, services = Machine(rig, "forge", etc), machine["systemd"]["services"]
    # Agents first: one must not need the broker in order to start.
    for name in sorted(services, key=lambda name: ("agent" not in name, "controller" in name)):
        await host.start(name, unit_text(services[name]))

    (wrapper,) = machine["environment"]["systemPackages"]

    async def as_root(*arguments):
        ran = rig.spawn("sh", "-c", host.moved(wrapper), "swarm-controller", *arguments, "--json")
        assert await ran.ended() == 0, ran.out + ran.err
        return json.loads(ran.out)

    url = (await as_root("info"))["url"]
    how = {"key_file": rig.root / "secrets/controller.key", "ca": rig.root / "issuer/keys/ca.crt"}
    async with Controller.connect(url=url, **how) as rig.controller:
        assert "claude-opus" in await rig.ask("forge", "hi")
        declared = await rig.shows("forge", model_source="agent_nix", effort_source="agent_nix")
        assert (declared.model, rig.model.requests[0].effort) == ("opus", "high")
        assert HOSTILE in rig.model.requests[0].system
        await rig.shows("atlas", model_source="default", effort_source="default")
        await rig.ask("atlas", "hi")
        await as_root("set-model", "forge", "haiku")
        await rig.shows("forge", model="haiku", model_source="swarm", effort_source="agent_nix")
    assert [finding for finding in await as_root("doctor") if finding["level"] != "ok"] == []

    harness = json.loads((rig.root / "100% a dir" / "turns.jsonl").read_text())["env"]
    assert not [name for name in harness if name.startswith(("SWARM", "NOTIFY", "CREDENTIALS"))]
    assert not list(host.path("/var/lib/").glob("*/keys"))


def test_a_cluster_node_and_a_hive_each_get_only_what_they_need(tmp_path):
    _, public = new_key(tmp_path, "any")
    shared = """caFile = "/etc/ca.crt";
        queue = { host = "::"; tls = true; replicas = 3; openFirewall = true;
          nodes = { a.address = "a.lan"; b.address = "b.lan"; c.address = "fd00::3"; };"""
    node = evaluate(
        tmp_path,
        f"""{shared} enable = true; node = "b"; certFile = "/etc/b.crt"; keyFile = "/run/b.key"; }};
        controller = {{ publicKey = "{public}"; systemPublicKey = "{public}"; }};""",
    )
    (queue,) = node["systemd"]["services"].values()
    assert '--node "b" --tls-dir %d' in queue["serviceConfig"]["ExecStart"]
    assert node["networking"]["firewall"]["allowedTCPPorts"] == [4222, 6222]
    written = tomllib.loads(node["environment"]["etc"]["hyperhive/swarm.toml"]["text"])
    assert written["broker"]["nodes"]["c"] == {"address": "fd00::3", "cluster_port": 6222}

    hive = evaluate(tmp_path, f'{shared} }}; agents.{"a" * 63}.keyFile = "/run/k";')
    (agent,) = hive["systemd"]["services"].values()
    assert (
        agent["environment"]["SWARM_URL"]
        == "tls://a.lan:4222,tls://b.lan:4222,tls://[fd00::3]:4222"
    )
    assert len(agent["serviceConfig"]["User"]) == 31
    plain = shared.replace("tls = true", "allowPlaintext = true")
    hive = evaluate(tmp_path, f'{plain} }}; agents.iris.keyFile = "/run/k";')
    assert hive["systemd"]["services"]["hyperhive-agent-iris"]["environment"]["SWARM_CA"] == ""
    assert evaluate(tmp_path, "")["systemd"]["services"] == {}


@pytest.mark.parametrize(
    ("settings", "says"),
    [
        ('agents.iris = { keyFile = "/k"; effortLevel = "High"; };', "effortLevel"),
        ("agents.iris.keyFile = /etc/hostname;", "keyFile"),
        ('agents.iris.keyFile = "/nix/store/x-key";', "everyone can read it"),
        ('agents."Iris; rm".keyFile = "/k";', "no name for an agent"),
        ('agent = { enable = true; keyFile = "/k"; }; agents.forge.keyFile = "/k";', "is both"),
        ("queue = { enable = true; tls = true; };", "set services.hyperhive.{caFile"),
    ],
)
def test_a_mistake_fails_the_evaluation(tmp_path, settings, says):
    with pytest.raises(ValueError, match=says):
        evaluate(tmp_path, settings)


def test_the_options_know_the_same_efforts_as_the_wire(tmp_path):
    agents = "".join(f'agents.{e} = {{ keyFile = "/k"; effortLevel = "{e}"; }};' for e in Effort)
    assert len(evaluate(tmp_path, agents)["systemd"]["services"]) == len(Effort)


def test_each_harness_that_a_hive_runs_has_its_program_and_may_compile(tmp_path):
    names = [name for name, kind in HARNESSES.items() if "sandbox" in kind.keys]
    agents = "".join(f'agents.{one} = {{ keyFile = "/k"; harness = "{one}"; }};' for one in names)
    own = 'agents.own = { keyFile = "/k"; harness = "codex"; harnessPackage = pkgs.git; };'
    services = evaluate(tmp_path, agents + own)["systemd"]["services"]
    packages = {
        name.removeprefix("hyperhive-agent-"): [Path(one).name for one in service["path"][2:]]
        for name, service in services.items()
    }
    assert packages == {
        **{name: [] for name, kind in HARNESSES.items() if name in names and not kind.installs},
        "codex": ["codex-acp", "ripgrep"],
        "gemini": ["gemini-cli", "ripgrep"],
        "opencode": ["opencode", "ripgrep"],
        "own": ["git", "ripgrep"],
    }
    plain = [path.read_text() for path in (ROOT / "deploy").glob("*.service")]
    for text in (*map(unit_text, services.values()), *plain):
        assert "MemoryDenyWriteExecute" not in settings_of(text)


def test_the_flake_and_the_package_parse():
    for path in (ROOT / "flake.nix", *(ROOT / "nix").glob("*.nix")):
        subprocess.run(["nix-instantiate", "--store", "dummy://", "--parse", path], check=True)


async def test_the_plain_units_are_as_confined_and_run_a_swarm(rig):
    texts = {
        path.name: path.read_text().replace("/usr/local/bin", str(BIN)).replace("%i", "iris")
        for path in (ROOT / "deploy").glob("*.service")
    }
    confinement = (ROOT / "nix/modules/confinement.nix").read_text()
    for name, text in texts.items():
        analyze(rig.root / name.replace("@", "-iris"), text, MOST_WITH_A_SANDBOX)
        assert settings_of(text).keys() > set(settings_of(confinement.replace(" ", ""))) - LIFTED

    public = new_key(rig.root, "iris")[1]
    port = free_port()
    files = {
        "/var/lib/hive-swarm/swarm.toml": f"[broker]\nport = {port}\n[dashboard]\nport = 0\n"
        f'[agents.iris]\npublic_key = "{public}"\n',
        "/etc/hive-swarm/iris.key": (rig.root / "secrets/iris.key").read_text(),
        "/etc/hive-swarm/iris.env": f"SWARM_URL=nats://127.0.0.1:{port}\n"
        + model_environment(rig).read_text(),
        "/etc/hive-swarm/agents.toml": '[agents.iris]\nmodel = "haiku"\n',
    }
    host = Machine(rig, "debian", files)
    await host.start(
        "swarm", texts["hive-swarm.service"] + f"Environment=PATH={Path(rig.nats_server).parent}\n"
    )
    await host.start("iris", texts["hive-agent@.service"])
    async with Controller.connect(host.path("/var/lib/hive-swarm")) as rig.controller:
        assert "claude-haiku" in await rig.ask("iris", "hi")
        await rig.shows("iris", model_source="agent_nix")
