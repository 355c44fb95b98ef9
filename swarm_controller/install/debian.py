"""Unpacks nats-server from the machine's own Debian or Ubuntu mirror, without root.

A stable release's package may be too old, and a newer suite's runs on it all the same. apt works
here on lists and a cache of our own, and checks the signatures against the system's keyring.
"""

import os
import platform
import shutil
import subprocess
import tempfile
from collections.abc import Awaitable, Callable
from pathlib import Path

import anyio

from swarm_wire.errors import SwarmError

# For each family: the component that has the package, and the suites to try, newest first.
_FAMILIES = {
    "ubuntu": ("universe", ["devel"]),
    "debian": ("main", ["unstable", "testing", "stable"]),
}
_APT_SECONDS = 300


def is_debian() -> bool:
    return _family() is not None and all(map(shutil.which, ("apt-get", "dpkg-deb")))


async def unpack_newest(
    target: Path, is_usable: Callable[[Path], Awaitable[bool]], suites: list[str] | None = None
) -> None:
    family = _family() or "debian"
    component, usual = _FAMILIES[family]
    mirror, own_suite = await _mirror(component)
    keyring = f"/usr/share/keyrings/{family}-archive-keyring.gpg"
    target.parent.mkdir(parents=True, exist_ok=True)
    problem = ""
    for suite in [*(suites or usual), own_suite]:
        with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
            source = f"deb [signed-by={keyring}] {mirror} {suite} {component}"
            try:
                binary = await _unpack(source, Path(scratch))
            except SwarmError as error:
                problem = str(error)
                continue
            if await is_usable(binary):
                binary.replace(target)
                return
            problem = f"the one in {suite} is too old, or does not run here"
    raise SwarmError(f"this machine's mirror gave no usable nats-server ({problem})")


def _release() -> dict[str, str]:
    try:
        return platform.freedesktop_os_release()
    except OSError:
        return {}


def _family() -> str | None:
    kin = [_release().get("ID"), *_release().get("ID_LIKE", "").split()]
    return next((family for family in _FAMILIES if family in kin), None)


async def _mirror(component: str) -> tuple[str, str]:
    """The source from which this machine takes its own release."""
    names = {_release().get(f"{kind}_CODENAME") for kind in ("VERSION", "UBUNTU", "DEBIAN")}
    names |= {"oldstable", "stable", "testing", "unstable", "sid"}
    layout = "$(REPO_URI) $(RELEASE) $(COMPONENT)"
    listing = await _run("apt-get", "indextargets", "--no-release-info", "--format", layout)
    sources = [line.split() for line in listing.splitlines()]
    found = [s for s in sources if len(s) == 3 and s[1] in names and s[2] == component]
    if not found:
        raise SwarmError("apt names no mirror for this machine's release")
    # Other vendors name their suites alike. The distribution's own mirror also has `-updates`.
    uri, suite, _ = max(found, key=lambda s: [s[0], f"{s[1]}-updates", s[2]] in sources)
    return uri, suite


async def _unpack(source: str, scratch: Path) -> Path:
    for folder in ("lists/partial", "cache", "empty"):
        (scratch / folder).mkdir(parents=True)
    (scratch / "sources.list").write_text(source + "\n")
    # The system's hooks act on the system's own lists and cache.
    hooks = ("Pre-Invoke", "Post-Invoke", "Post-Invoke-Success")
    (scratch / "apt.conf").write_text("".join(f"#clear APT::Update::{h};\n" for h in hooks))
    options = {
        "Dir::Etc::sourcelist": scratch / "sources.list",
        "Dir::Etc::sourceparts": scratch / "empty",
        "Dir::State::lists": scratch / "lists",
        "Dir::Cache": scratch / "cache",
        "Acquire::Languages": "none",
        "Acquire::AllowInsecureRepositories": "false",
        "APT::Get::AllowUnauthenticated": "false",
    }
    apt = ["apt-get", "-qq", "-c", str(scratch / "apt.conf")]
    apt += [f"-o{name}={value}" for name, value in options.items()]
    await _run(*apt, "update", cwd=scratch)
    await _run(*apt, "download", "nats-server", cwd=scratch)
    for package in scratch.glob("*.deb"):
        await _run("dpkg-deb", "--extract", str(package), "root", cwd=scratch)
    return next(scratch.glob("root/usr/*bin/nats-server"), scratch / "missing")


async def _run(*command: str, cwd: Path | None = None) -> str:
    environment = os.environ | {"LC_ALL": "C"}
    try:
        with anyio.fail_after(_APT_SECONDS):
            ran = await anyio.run_process(
                command, cwd=cwd, env=environment, stdin=subprocess.DEVNULL, check=False
            )
    except TimeoutError:
        raise SwarmError(f"{command[0]} took more than {_APT_SECONDS} s") from None
    if ran.returncode:
        complaint = ran.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise SwarmError(complaint or f"{command[0]} failed")
    return ran.stdout.decode(errors="replace")
