"""Finding a nats-server."""

import os
import shutil
import signal

import pytest

from swarm_controller.install import debian
from swarm_controller.install.nats_server import find_nats_server
from swarm_wire import SwarmError
from tests.support.programs import alive, until


def program(path, script):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path


def server(folder, version):
    return program(folder / "nats-server", f"echo nats-server: v{version}")


@pytest.fixture
def machine(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path}/first:{tmp_path}/second")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path


async def test_the_flag_beats_path_which_beats_the_cache_and_an_old_server_is_passed_over(machine):
    old = server(machine / "first", "2.9.10")
    cached = server(machine / "cache" / "hive-swarm", "2.15.1")
    assert await find_nats_server() == cached
    on_path = server(machine / "second", "2.10.27")
    assert await find_nats_server() == on_path
    assert await find_nats_server(str(cached)) == cached
    with pytest.raises(SwarmError, match=r"not a nats-server of 2\.10 or newer"):
        await find_nats_server(str(old))


async def test_without_apt_it_names_the_other_ways_to_install(machine):
    with pytest.raises(SwarmError, match=r"brew install .*nix profile .*release"):
        await find_nats_server()


async def test_a_mirror_whose_lists_are_not_signed_is_not_used(tmp_path, monkeypatch):
    """On a machine with no apt, the same mirror must be refused for that reason."""
    package = tmp_path / "mirror" / "dists" / "unstable"
    package.mkdir(parents=True)
    (package / "Release").write_text("Suite: unstable\nComponents: main\n")

    async def unsigned_mirror(_):
        return f"file:{tmp_path}/mirror", "unstable"

    monkeypatch.setattr(debian, "_mirror", unsigned_mirror)
    monkeypatch.setattr(debian, "_FAMILIES", {name: ("main", []) for name in debian._FAMILIES})
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    with_no_server = [d for d in os.get_exec_path() if not shutil.which("nats-server", path=d)]
    monkeypatch.setenv("PATH", os.pathsep.join(with_no_server))
    with pytest.raises(SwarmError, match="is not signed" if debian.is_debian() else "found no"):
        await find_nats_server()
    assert not (tmp_path / "cache" / "hive-swarm" / "nats-server").exists()


async def test_a_server_that_will_not_start_is_reported_and_not_retried_for_ever(rig):
    script = '[ "$1" = --version ] && echo nats-server: v2.10.0 && exit; echo no disk >&2; exit 1'
    broken = program(rig.root / "nats-server", script)
    ran = await rig.run("up", "--port", "0", "--nats-server", broken)
    assert ran.code == 1
    assert ran.err.endswith("error: nats-server did not start: no disk\n")


async def test_ctrl_c_stops_the_download(rig):
    program(rig.root / "bin" / "dpkg-deb", "exit 1")
    program(rig.root / "bin" / "apt-get", ": >started; exec /bin/sleep 600")
    up = rig.background("up", "--port", "0", PATH=str(rig.root / "bin"))
    await until(lambda: (rig.root / "started").exists() or not up.running)
    if debian.is_debian():
        family = up.descendants()
        assert await up.stop(signal.SIGINT) == 0
        assert not any(map(alive, family))
    else:
        assert "brew install" in up.err
