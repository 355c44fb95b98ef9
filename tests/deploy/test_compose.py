"""docker-compose.yml and its image, without a Docker engine."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import yaml

from swarm_controller import Controller
from swarm_host.config.harnesses import HARNESSES
from tests.deploy.stack import COMPOSE, Stack, with_codex
from tests.support import ROOT
from tests.support.programs import until

SERVICES = yaml.safe_load(COMPOSE)["services"]


def resolved_services(folder, text=COMPOSE, **environment):
    """In a `folder` that has no .env."""
    compose = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]
    (file := folder / "docker-compose.yml").write_text(text)
    command = [*compose, "--file", file, "config"]
    environment |= {name: os.environ[name] for name in ("PATH", "HOME")}
    return yaml.safe_load(subprocess.check_output(command, cwd=folder, env=environment))["services"]


def given(service):
    return {k: v for k, v in service.get("environment", {}).items() if v is not None}


def test_each_way_to_log_in_reaches_the_agents_alone_and_only_if_it_is_set(tmp_path):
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


def test_another_makers_key_reaches_only_the_agent_that_names_it(tmp_path):
    keys = dict.fromkeys(
        ("OPENAI_API_KEY", "OPENAI_BASE_URL", "GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL"), "dummy"
    )
    text = with_codex(COMPOSE).replace("*openai]", "*openai, *google]")
    services = resolved_services(tmp_path, text, **keys)
    assert given(services.pop("atlas")) == given(services["iris"]) | keys
    assert not [name for one in services.values() for name in given(one) if name in keys]


def test_the_image_gets_the_declared_versions_of_only_the_harnesses_that_are_named(tmp_path):
    (npm := tmp_path / "npm").write_text('#!/bin/sh\necho npm "$@"\n')
    npm.chmod(0o755)

    def install(*names):
        command = [sys.executable, ROOT / "deploy/install-harnesses", *names]
        return subprocess.run(command, env={"PATH": tmp_path}, capture_output=True, text=True)

    declared = [*HARNESSES["codex"].installs.values(), *HARNESSES["opencode"].installs.values()]
    assert install("codex", "opencode").stdout.splitlines() == declared
    mistyped = install("codex", "gemni")
    assert (mistyped.returncode, mistyped.stdout) == (1, "")
    assert "cannot install gemni; name any of codex, gemini, opencode" in mistyped.stderr
    npm.write_text("#!/bin/sh\nexit 1\n")
    assert install("gemini").returncode == 1
    assert SERVICES["atlas"]["build"]["args"]["HARNESSES"] == ""


def test_compose_accepts_the_file_and_the_image_has_what_it_names(tmp_path):
    assert resolved_services(tmp_path).keys() == SERVICES.keys()
    installed = re.findall(r"apt-get install (.*)", (ROOT / "Dockerfile").read_text())[-1].split()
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
