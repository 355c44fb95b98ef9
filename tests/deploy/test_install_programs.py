"""`scripts/install-programs`, on machines made of stand-ins for apt-get, id and sudo."""

import shutil
import subprocess

import pytest

from tests.support import ROOT

SCRIPT = ROOT / "scripts" / "install-programs"
PRESENT = (
    "busybox bwrap cc curl git ip mount nix-instantiate node npm openssl ping setpriv "
    "systemd-analyze unshare"
)
APT = """
echo "$*" >>calls
[ -e was-locked ] || { : >was-locked; echo 'E: Could not get lock'; exit 100; }
case "$*" in *install*) for one in chromium docker-compose; do /bin/cp bin/git bin/$one; done; esac
"""


@pytest.fixture
def install(tmp_path):
    def program(name, script):
        (tmp_path / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "bin" / name).chmod(0o755)

    def install(release, *, uid=0, sudo="exit 1", apt=APT, task="test"):
        (tmp_path / "os-release").write_text(release)
        for name, script in {"id": f"echo {uid}", "sudo": sudo, "apt-get": apt}.items():
            program(name, script)
        environment = {"PATH": str(tmp_path / "bin"), "OS_RELEASE": str(tmp_path / "os-release")}
        how = {"cwd": tmp_path, "env": environment, "input": "", "capture_output": True}
        ran = subprocess.run([shutil.which("bash"), SCRIPT, task], text=True, **how)
        return ran.returncode, ran.stderr, (tmp_path / "calls").read_text().splitlines()

    (tmp_path / "bin").mkdir()
    (tmp_path / "calls").touch()
    (tmp_path / "bin" / "env").symlink_to(shutil.which("env"))
    for name in (*PRESENT.split(), "sleep"):
        program(name, "")
    return install


@pytest.mark.parametrize(
    ("release", "uid", "packages"),
    [
        ("ID=debian", 0, "chromium docker-compose"),
        ("ID=ubuntu\nID_LIKE=debian", 1000, "chromium-browser docker-compose-v2"),
    ],
)
def test_it_waits_for_apt_and_installs_what_is_missing_once(install, release, uid, packages):
    code, _, calls = install(release, uid=uid, sudo='[ "$1" = -n ] || exec "$@"')
    assert code == 0
    assert [call.endswith("update") for call in calls] == [True, True, False]
    assert calls[-1].endswith(f"--no-install-recommends {packages}")
    assert install(release) == (0, "", calls)


@pytest.mark.parametrize(
    ("machine", "mend"),
    [
        ({"release": "ID=fedora"}, "nix develop --command ./run test"),
        ({"release": "ID=debian", "uid": 1000}, "--no-install-recommends chromium docker-compose"),
        ({"release": "ID=debian", "apt": "exit 100"}, "install it by other means."),
    ],
)
def test_where_it_cannot_install_it_names_what_is_missing(install, machine, mend):
    code, said, calls = install(**machine)
    assert (code, calls) == (1, [])
    assert "needs chromium docker-compose. " in said
    assert said.endswith(f"{mend}\n")
    assert install(**machine, task="lint") == (0, "", [])
