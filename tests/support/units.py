"""Evaluates the NixOS modules, writes their units as NixOS would, and runs their commands."""

import json
import os
import re
import shlex
import shutil
import socket
import subprocess
from pathlib import Path

from tests.support import ROOT
from tests.support.programs import until
from tests.support.rig import BIN

NIX = ROOT / "tests" / "deploy" / "nix"
# systemd has known these since 254, and NixOS since 23.11.
BACK_OFF = ("RestartSteps", "RestartMaxDelaySec")


def evaluate(root, settings):
    """`settings` is the Nix text of `services.hyperhive`, in which `pkgs` is known."""
    (root / "nats" / "bin").mkdir(parents=True, exist_ok=True)
    shutil.copy(os.environ["TEST_NATS_SERVER"], root / "nats" / "bin" / "nats-server")
    prefixes = {
        "hive-swarm": BIN.parent,
        "nats-server": root / "nats",
        "coreutils": Path(shutil.which("ln")).parents[1],
        "bash": Path(shutil.which("bash")).parents[1],
        "bubblewrap": Path(shutil.which("bwrap")).parents[1],
        "git": root / "git",
    }
    command = ["nix-instantiate", "--store", "dummy://", "--eval", "--strict", "--json"]
    command += ["--argstr", "libPath", os.environ.get("TEST_NIXPKGS_LIB", NIX / "lib.nix")]
    command += ["--argstr", "prefixes", json.dumps(prefixes, default=str)]
    command += ["--arg", "settings", f"pkgs: {{ {settings} }}", NIX / "machine.nix"]
    ran = subprocess.run(command, capture_output=True, text=True)
    if ran.returncode:
        raise ValueError(ran.stderr)
    return json.loads(ran.stdout)


def unit_text(service):
    known = {"description", "wantedBy", "wants", "after", "unitConfig", "serviceConfig"}
    assert service.keys() <= known | {"environment", "path", "restartTriggers"}
    path = {"PATH": ":".join(f"{prefix}/bin" for prefix in service.get("path", ["/usr"]))}
    variables = [json.dumps(f"{k}={v}") for k, v in (path | service["environment"]).items()]
    about = {"Description": service["description"], "Wants": service["wants"]}
    sections = {
        "Unit": about | {"After": service["after"]} | service["unitConfig"],
        "Service": {"Environment": variables} | service["serviceConfig"],
        "Install": {"WantedBy": service["wantedBy"]},
    }
    lines = []
    for section, settings in sections.items():
        lines.append(f"[{section}]")
        for key, value in settings.items():
            for one in value if isinstance(value, list) else [value]:
                lines.append(f"{key}={json.dumps(one) if isinstance(one, bool) else one}")
    return "\n".join(lines) + "\n"


def settings_of(text):
    settings = {}
    for key, value in re.findall(r"(?m)^(\w+)=(.*)$", text):
        settings.setdefault(key, []).append(value)
    return settings


def analyze(path, text, threshold):
    """Fails on any key or value that systemd does not take, or an exposure above `threshold`."""
    version = subprocess.run(["systemd-analyze", "--version"], capture_output=True, text=True)
    if int(version.stdout.split()[1]) < 254:
        text = re.sub(rf"(?m)^({'|'.join(BACK_OFF)})=.*\n", "", text)
    path.write_text(text)
    for check in (
        ["verify", "--recursive-errors=no", "--man=no"],
        ["security", "--offline=true", f"--threshold={round(threshold * 10)}"],
    ):
        ran = subprocess.run(["systemd-analyze", *check, path], capture_output=True, text=True)
        assert ran.returncode == 0, ran.stderr + ran.stdout[-300:]
        assert path.name not in ran.stderr


class Machine:
    """Runs a unit's commands with its environment and credentials, under the rig's root. It
    listens for what systemd would be told, and confines nothing."""

    def __init__(self, rig, name, files):
        self._rig, self._root = rig, rig.root / name
        for path, text in files.items():
            self.path(path).parent.mkdir(parents=True, exist_ok=True)
            self.path(path).write_text(text)

    def path(self, text):
        return Path(self.moved(text))

    def moved(self, text):
        return re.sub(r"(?<![\w/.-])/(etc/h|var/lib/)", rf"{self._root}/\1", text)

    async def start(self, name, text):
        credentials = self._root / "credentials" / name
        credentials.mkdir(parents=True)
        unit = settings_of(self.moved(text).replace("%d", str(credentials)))
        for identity, _, source in (one.partition(":") for one in unit.get("LoadCredential", [])):
            shutil.copy(source, credentials / identity)
        Path(unit["WorkingDirectory"][0]).mkdir(parents=True, exist_ok=True)
        lines = [word for line in unit["Environment"] for word in shlex.split(line)]
        for file in unit.get("EnvironmentFile", []):
            lines += Path(file.removeprefix("-")).read_text().splitlines()
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
            systemd.bind("")
            systemd.setblocking(False)
            lines += [
                f"NOTIFY_SOCKET=@{systemd.getsockname()[1:].decode()}",
                "WATCHDOG_USEC=400000",
            ]
            bare = ["env", "--ignore-environment", "--chdir", unit["WorkingDirectory"][0], *lines]
            for command in unit.get("ExecStartPre", []):
                step = self._rig.spawn(*bare, *shlex.split(command))
                assert await step.ended() == 0, step.err
            program, told = self._rig.spawn(*bare, *shlex.split(unit["ExecStart"][0])), []

            def is_alive():
                assert program.running, program.err
                try:
                    told.append(systemd.recv(100))
                except BlockingIOError:
                    return len(told) > 2

            await until(is_alive)
        assert told[:3] == [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"]
        return program
