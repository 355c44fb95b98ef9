"""Runs each service's own command and health check as local processes, with a folder for each
volume."""

import re
import shlex
from pathlib import Path

import yaml

from tests.support import ROOT
from tests.support.programs import free_port
from tests.support.rig import BIN

COMPOSE = (ROOT / "docker-compose.yml").read_text()
_OF_MODELS = ("ANTH", "CLAUDE_CODE")


def with_codex(text):
    """As the guide has a user edit docker-compose.yml and deploy/swarm.toml."""
    return re.sub(r"# (?=environment:|harness =)", "", text)


class Stack:
    def __init__(self, rig, edit=str):
        self.rig, self.volumes = rig, rig.root / "volumes"
        self._services = yaml.safe_load(edit(COMPOSE))["services"]
        self._words = {"4222": free_port(), "8420": free_port(), "0.0.0.0": "127.0.0.1"}
        self._words |= {"//broker": "//localhost"}
        (self.volumes / "controller").mkdir(parents=True)
        (self.volumes / "broker").symlink_to(self.volumes / "controller" / "broker")
        (self.volumes / "controller" / "broker").mkdir()
        (rig.root / "deploy").mkdir()
        text = self._local("setup", edit((ROOT / "deploy/swarm.toml").read_text()))
        (rig.root / "deploy/swarm.toml").write_text(text)
        (rig.root / "bin").mkdir()
        (rig.root / "bin" / "nats-server").symlink_to(rig.nats_server)

    def _local(self, service, text):
        for volume in self._services[service]["volumes"]:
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
        outside = self.rig.environment
        offline = {k: v for k, v in outside.items() if k.startswith(_OF_MODELS)}
        path = f"{self.rig.root / 'bin'}:{BIN}:{ROOT / 'deploy'}:{outside['PATH']}"
        named = self._services[service].get("environment", {})
        given = {name: outside.get(name) if one is None else one for name, one in named.items()}
        environment = {name: value for name, value in given.items() if value is not None} | offline
        variables = [f"{name}={self._local(service, value)}" for name, value in environment.items()]
        words = [self._local(service, word) for word in words]
        return self.rig.spawn("env", "--ignore-environment", f"PATH={path}", *variables, *words)

    def start(self, service, within=()):
        command = self._services[service]["command"]
        words = shlex.split(command) if isinstance(command, str) else command
        return self.run(service, [*map(str, within), "/usr/bin/env", *words])

    async def is_healthy(self, service):
        how, *words = self._services[service]["healthcheck"]["test"]
        check = self.run(service, ["sh", "-c", *words] if how == "CMD-SHELL" else words)
        code = await check.ended()
        self.rig.forget(check)
        return code == 0
