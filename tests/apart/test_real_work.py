"""What an agent does all day needs no configuration."""

import subprocess
import sys

import pytest

from tests.apart.decoys import MACHINES, git, repository, shell, start_on, unseen
from tests.support.claude_rig import put
from tests.support.rig import BIN


@pytest.mark.parametrize("machine", ["root", "plain user"])
async def test_a_default_agent_builds_tests_serves_and_commits(swarm, machine):
    work = repository(swarm.root / "project")
    git(work, "config", "commit.gpgSign", "true")
    package = {"name": "x", "scripts": {"test": 'node -e "console.log(6 * 7)"'}}
    files = {"test_x.py": "def test_x(): assert 1", "x.c": "int main() { return 3; }"}
    put(work, files | {"package.json": package, ".gitignore": ".venv\nx\n__pycache__\n"})
    await swarm.add("iris", workdir=str(work))
    await start_on(swarm, machine, "iris")
    venv, tested, npm, compiled, _, served, committed = await shell(
        swarm,
        "python3 -m venv --without-pip .venv && .venv/bin/python -c 'print(1 + 1)'",
        "pytest -q -p no:cacheprovider",
        "npm test",
        "cc x.c -o x; ./x; echo $?",
        "nohup python3 -m http.server -b 127.0.0.1 8000 >/tmp/server.log 2>&1 &",
        "curl -s --retry 20 --retry-delay 1 --retry-connrefused localhost:8000/README.md",
        "git add -A && git commit -qm work && echo done",
    )
    assert (venv, compiled, served, committed) == ("2", "3", "A project.", "done")
    assert ("1 passed" in tested, npm.split()[-1]) == (True, "42")
    assert git(work, "log", "-1", "--format=%an %cn %s") == "iris iris work\n"
    assert git(work, "status", "--porcelain") == ""
    assert await swarm.controller.questions() == []


async def test_under_landlock_it_edits_runs_and_commits_and_doctor_says_what_is_not_held(swarm):
    work = repository(swarm.root / "project")
    await swarm.add("iris", workdir=str(work))
    await start_on(swarm, "no user namespaces", "iris")
    (said,) = await shell(
        swarm, "python3 -c 'print(1)' > x; git add -A; git commit -qm work; cat x"
    )
    assert (said, git(work, "log", "-1", "--format=%an")) == ("1", "iris\n")
    doctor = swarm.spawn(*MACHINES["no user namespaces"], BIN / "swarm-controller", "doctor")
    await doctor.ended()
    assert "Landlock cannot protect a repository's git hooks" in doctor.out


async def test_toolchains_under_the_users_home_work(swarm):
    home = swarm.root / "home"
    venv = home / ".local/share/pipx/venvs/tool"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    (next(venv.glob("lib/*/site-packages")) / "tool.py").write_text("print('from pipx')")
    programs = {
        venv / "bin/tool": f"#!{venv}/bin/python\nimport tool",
        home / ".manager/shims/lang": f"#!/bin/sh\nexec {home}/.manager/versions/1/lang",
        home / ".manager/versions/1/lang": "#!/bin/sh\necho from a shim",
        home / ".cargo/bin/rusty": '#!/bin/sh\ncat "$RUSTUP_HOME/settings.toml"',
        home / ".rustup/settings.toml": "from rustup",
    }
    put(home, programs)
    for program in programs:
        program.chmod(0o755)
    (home / ".local/bin").mkdir()
    (home / ".local/bin/tool").symlink_to(venv / "bin/tool")
    path = ":".join(f"{home}/{one}" for one in (".local/bin", ".manager/shims", ".cargo/bin"))
    await swarm.add("iris")
    await swarm.start("iris", PATH=f"{path}:{swarm.environment['PATH']}")
    assert await shell(swarm, "tool", "lang", "rusty") == [
        "from pipx",
        "from a shim",
        "from rustup",
    ]


async def test_a_git_worktree_commits_and_cannot_touch_the_main_checkout(swarm):
    main = repository(swarm.root / "main")
    git(main, "worktree", "add", "-b", "topic", swarm.root / "tree")
    await swarm.claude("iris", workdir=str(swarm.root / "tree"))
    guarded = (f"{main}/.git/config", f"{main}/.git/worktrees/tree/commondir", ".git", f"{main}/x")
    _, touched = await shell(
        swarm, "date > x; git add -A; git commit -qm work", unseen(f"touch {' '.join(guarded)}")
    )
    assert git(main, "log", "-1", "--format=%an", "topic") == "iris\n"
    assert touched.count("Read-only file system") == len(guarded)


async def test_a_conversation_follows_its_agent_into_the_sandbox_and_out_again(swarm):
    await swarm.add("iris", sandbox=False)
    unconfined = swarm.dir.config.read_text()
    confined = unconfined.replace("sandbox = false", "")
    for table, word in ((unconfined, "heron"), (confined, "otter"), (unconfined, "newt")):
        swarm.dir.config.write_text(table)
        agent = await swarm.start("iris")
        await swarm.ask("iris", word)
        await agent.stop()
    assert all(word in swarm.model.requests[-1].conversation for word in ("heron", "otter"))
    assert list((swarm.dir.harness_dir("iris") / "home").glob(".claude/projects/*/*.jsonl"))


async def test_instructions_above_the_workdir_and_the_users_own_settings_still_apply(swarm):
    settings = {"env": {"MINE": "yes", "ANTHROPIC_API_KEY": "DECOY"}}
    put(swarm.root, {"mono/CLAUDE.md": "FROM ABOVE", "mono/app/x": ""})
    put(swarm.root / "home/.claude", {"CLAUDE.md": "FROM THE USER", "settings.json": settings})
    await swarm.claude("iris", workdir=str(swarm.root / "mono/app"), setting_sources=["user"])
    (variables,) = await shell(swarm, "env")
    assert ("MINE=yes" in variables, "DECOY" in variables) == (True, False)
    assert all(one in str(swarm.model.requests[0].body) for one in ("FROM ABOVE", "FROM THE USER"))
