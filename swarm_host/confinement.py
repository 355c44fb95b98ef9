"""Which sandbox this machine can give, and what would give it a better one."""

import os
import platform
import shutil
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from swarm_wire.agent_state import Confinement

NAMESPACES = (
    *("--unshare-user", "--unshare-ipc", "--unshare-pid", "--unshare-net", "--unshare-uts"),
    *("--unshare-cgroup-try", "--cap-drop", "ALL", "--new-session", "--die-with-parent"),
)
LANDLOCK_CANNOT = (
    "Landlock cannot protect a repository's git hooks and config, keep an agent from this "
    "machine's Unix sockets, or let it reach a server of its own"
)

_PROBE_SECONDS = 30
_INSTALL = {
    "debian": "apt-get install -y bubblewrap",
    "fedora": "dnf install -y bubblewrap",
    "arch": "pacman -S bubblewrap",
    "suse": "zypper install -y bubblewrap",
    "alpine": "apk add bubblewrap",
}
_APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_APPARMOR = (
    "echo 'abi <abi/4.0>, profile bwrap /usr/bin/bwrap flags=(unconfined) { userns, }' "
    "| sudo tee /etc/apparmor.d/bwrap && sudo apparmor_parser -r /etc/apparmor.d/bwrap"
)
# Landlock before Linux 6.12 lets a program signal every other, and before 6.7 reach any port.
_LANDLOCK_PROBE = """\
import sys, nono_py
if sys.platform == "linux" and not nono_py.detect_abi().has_scoping: sys.exit(1)
nono_py.apply(nono_py.CapabilitySet())
"""


@dataclass(frozen=True)
class Available:
    kind: Confinement
    bwrap: str = ""
    problem: str = ""
    """Why it is not bubblewrap."""
    mend: str = ""


@cache
def available() -> Available:
    if sys.platform == "darwin":
        kind = Confinement.SEATBELT if _has_landlock() else Confinement.NONE
        return Available(kind, "", "macOS has no bubblewrap", "run the agent on Linux")
    # The system's own first, since a folder on PATH may be one that an agent can write.
    bwrap = shutil.which("bwrap", path="/usr/bin:/run/current-system/sw/bin")
    bwrap = bwrap or shutil.which("bwrap")
    problem = _complaint_of(bwrap) if bwrap else "bubblewrap is not installed"
    if bwrap and not problem:
        return Available(Confinement.BUBBLEWRAP, bwrap)
    kind = Confinement.LANDLOCK if _has_landlock() else Confinement.NONE
    return Available(kind, "", problem, mend_for(_family(), installed=bool(bwrap)))


def look_for_a_better_one() -> None:
    """What has bubblewrap keeps it, since a probe can fail by chance."""
    if available.cache_info().currsize and available().kind is not Confinement.BUBBLEWRAP:
        available.cache_clear()


def of_agent(wants_a_sandbox: bool, confined_by: Confinement | None = None) -> Confinement:
    """`confined_by` is what its deployment gives it, which counts only where there is no other."""
    if not wants_a_sandbox:
        return Confinement.OFF
    kind = available().kind
    return confined_by if kind is Confinement.NONE and confined_by else kind


def mend_for(family: list[str], *, installed: bool) -> str:
    """`family` is the `ID` and `ID_LIKE` of os-release."""
    install = next((f"sudo {_INSTALL[one]}" for one in family if one in _INSTALL), None)
    if not (installed or install):
        return "install bubblewrap with your package manager"
    steps = [] if installed else [install]
    with suppress(OSError):
        steps += [_APPARMOR] if _APPARMOR_SWITCH.read_text().strip() == "1" else []
    if steps:
        return f"run: {' && '.join(filter(None, steps))}"
    return "allow user namespaces, which a container, a service's unit or a sysctl may forbid"


def _complaint_of(bwrap: str) -> str:
    mounts = ("--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev")
    ran = _run(bwrap, *NAMESPACES, *mounts, "/bin/sh", "-c", ":")
    return f"bubblewrap does not work here ({ran.stderr.strip()[:160]})" if ran.returncode else ""


def _has_landlock() -> bool:
    return _run(sys.executable, "-I", "-c", _LANDLOCK_PROBE).returncode == 0


def _run(*command: str) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            env={"PATH": os.defpath},
            timeout=_PROBE_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return subprocess.CompletedProcess(command, 1, "", str(error))


def _family() -> list[str]:
    with suppress(OSError):
        release = platform.freedesktop_os_release()
        return [release["ID"], *release.get("ID_LIKE", "").split()]
    return []
