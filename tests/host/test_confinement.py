"""The command that gives a machine its sandbox."""

import pytest

from swarm_host import confinement


@pytest.mark.parametrize(
    ("family", "installed", "apparmor", "words"),
    [
        (["debian"], False, "0", ["sudo apt-get install -y bubblewrap"]),
        (["rocky", "rhel", "fedora"], False, "0", ["sudo dnf install"]),
        (["ubuntu", "debian"], False, "1", ["bubblewrap && echo", "userns,", "apparmor_parser"]),
        (["ubuntu", "debian"], True, "1", ["run: echo", "apparmor_parser"]),
        (["debian"], True, "0", ["allow user namespaces"]),
        (["plan9"], False, "0", ["with your package manager"]),
    ],
)
def test_each_system_gets_its_own(tmp_path, monkeypatch, family, installed, apparmor, words):
    (tmp_path / "switch").write_text(f"{apparmor}\n")
    monkeypatch.setattr(confinement, "_APPARMOR_SWITCH", tmp_path / "switch")
    mend = confinement.mend_for(family, installed=installed)
    assert [word for word in words if word not in mend] == []
