"""docker-compose.yml, without a Docker engine: each service's own command and health check run as
local processes, with a folder for each volume."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import yaml

from swarm_controller import Controller
from tests.support import ROOT
from tests.support.programs import free_port, until
from tests.support.rig import BIN

SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]


class Stack:
    def __init__(self, rig):
        self.rig, self.volumes = rig, rig.root / "volumes"
        self._words = {"4222": free_port(), "8420": free_port(), "0.0.0.0": "127.0.0.1"}
        self._words |= {"//broker": "//localhost"}
        (self.volumes / "controller").mkdir(parents=True)
        (self.volumes / "broker").symlink_to(self.volumes / "controller" / "broker")
        (self.volumes / "controller" / "broker").mkdir()
        (rig.root / "deploy").mkdir()
        text = self._local("setup", (ROOT / "deploy/swarm.toml").read_text())
        (rig.root / "deploy/swarm.toml").write_text(text)
        (rig.root / "bin").mkdir()
        (rig.root / "bin" / "nats-server").symlink_to(rig.nats_server)

    def _local(self, service, text):
        for volume in SERVICES[service]["volumes"]:
            source, target, *_ = volume.split(":")
            folder = (self.rig.root if source.startswith(".") else self.volumes) / source
            if target.startswith("/keys/"):  # Its name matters.
                link = self.rig.root / Path(target).name
                if not link.is_symlink():
                    link.symlink_to(folder)
                    folder.mkdir()
                folder = link
            elif not source.startswith("."):
                folder.mkdir(exist_ok=True)
            text = re.sub(rf"(?<![\w/.-]){target}\b", str(folder), text)
        return re.sub("|".join(self._words), lambda found: str(self._words[found[0]]), text)

    def run(self, service, words):
        offline = {
            k: v for k, v in self.rig.environment.items() if k.startswith(("ANTH", "CLAUDE_CODE"))
        }
        path = f"{self.rig.root / 'bin'}:{BIN}:{ROOT / 'deploy'}:{os.environ['PATH']}"
        given = SERVICES[service].get("environment", {})
        environment = {name: value for name, value in given.items() if value is not None} | offline
        variables = [f"{name}={self._local(service, value)}" for name, value in environment.items()]
        words = [self._local(service, word) for word in words]
        return self.rig.spawn("env", "--ignore-environment", f"PATH={path}", *variables, *words)

    def start(self, service):
        command = SERVICES[service]["command"]
        return self.run(service, shlex.split(command) if isinstance(command, str) else command)

    async def is_healthy(self, service):
        how, *words = SERVICES[service]["healthcheck"]["test"]
        check = self.run(service, ["sh", "-c", *words] if how == "CMD-SHELL" else words)
        code = await check.ended()
        self.rig.forget(check)
        return code == 0


def resolved_services(folder, **environment):
    """In a `folder` that has no .env."""
    compose = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]
    command = [*compose, "--file", shutil.copy(ROOT / "docker-compose.yml", folder), "config"]
    environment |= {name: os.environ[name] for name in ("PATH", "HOME")}
    return yaml.safe_load(subprocess.check_output(command, cwd=folder, env=environment))["services"]


def test_each_way_to_log_in_reaches_the_agents_alone_and_only_if_it_is_set(tmp_path):
    def given(service):
        return {k: v for k, v in service.get("environment", {}).items() if v is not None}

    logins = dict.fromkeys(
        [
            *("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_BASE_URL"),
            *("ANTHROPIC_CUSTOM_HEADERS", "CLAUDE_CODE_OAUTH_TOKEN", "HTTPS_PROXY", "no_proxy"),
            *("CLAUDE_CODE_USE_BEDROCK", "AWS_REGION", "AWS_SECRET_ACCESS_KEY"),
            *("CLAUDE_CODE_USE_VERTEX", "CLOUD_ML_REGION", "GOOGLE_APPLICATION_CREDENTIALS"),
            *("CLAUDE_CODE_USE_FOUNDRY", "ANTHROPIC_FOUNDRY_RESOURCE"),
        ],
        "dummy",
    )
    without = resolved_services(tmp_path)
    for name, service in resolved_services(tmp_path, **logins).items():
        assert not given(without[name]).keys() & logins.keys()
        assert given(service) == given(without[name]) | (
            logins if name in ("iris", "atlas") else {}
        )


def test_compose_accepts_the_file_and_the_image_has_what_it_names(tmp_path):
    assert resolved_services(tmp_path).keys() == SERVICES.keys()
    installed = re.search(r"apt-get install (.*)", (ROOT / "Dockerfile").read_text())[1].split()
    assert {"git", "openssh-client"} <= set(installed)
    pinned = re.fullmatch(r"nats:(\d+\.\d+\.\d+)-alpine", SERVICES["broker"]["image"])[1]
    assert f"on nats-server {pinned}," in (ROOT / "docs/reference/performance.md").read_text()
    for name, service in SERVICES.items():
        assert not service["user"].startswith(("0", "root"))
        assert "healthcheck" in service or name == "setup"
        assert "image" in service or (ROOT / service["build"]["context"] / "Dockerfile").exists()
    given_keys = [Path(volume).name for volume in SERVICES["setup"]["command"][1:]]
    assert SERVICES["setup"]["build"]["args"]["AGENTS"].split() == given_keys
    sent = re.findall(r"(?m)^!(.+)", (ROOT / ".dockerignore").read_text())
    packages = {path.parent.name for path in ROOT.glob("*/py.typed")}
    assert packages < set(sent)
    assert all((ROOT / path).exists() for path in sent)


async def test_the_services_make_a_swarm_in_which_each_agent_has_only_its_own_key(rig):
    stack = Stack(rig)
    assert await stack.start("setup").ended() == 0
    for service in ("broker", "controller", "iris", "atlas"):
        assert not await stack.is_healthy(service)
        stack.start(service)
        await until(lambda service=service: stack.is_healthy(service))
    async with Controller.connect(stack.volumes / "controller") as rig.controller:
        await rig.controller.set_model("iris", "opus")
        assert "claude-opus" in await rig.ask("iris", "hi")
        await rig.shows("atlas", turn_state="idle")

    def secrets(service):
        named = [volume.split(":")[0] for volume in SERVICES[service]["volumes"]]
        files = (
            f for name in named for f in (stack.volumes / name).resolve().rglob("*") if f.is_file()
        )
        try:
            return {key for f in files for key in re.findall(rb"SU[A-Z2-7]{56}", f.read_bytes())}
        except FileNotFoundError:  # Claude Code's locks come and go, so look again.
            return secrets(service)

    own = {name: secrets(name) for name in ("iris", "atlas", "broker")}
    assert [len(keys) for keys in own.values()] == [1, 1, 0]
    assert own["iris"] != own["atlas"]
    assert await stack.start("setup").ended() == 0
    assert secrets("iris") == own["iris"]
