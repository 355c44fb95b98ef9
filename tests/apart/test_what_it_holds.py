"""Whatever an agent starts, it reaches nothing that it was not given."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from swarm_offline import ToolCall
from tests.apart.decoys import (
    PUBLIC,
    REAL_KEY,
    SYSTEM_SECRET,
    execs,
    git,
    key_in,
    repository,
    shell,
    start_on,
    unseen,
)
from tests.support.claude_rig import TICKETS, alerted, hook, put
from tests.support.scripts import Steps, bash, cast, read, run, spawn, write

WAYS = ("shell", "subagent", "hook", "server", "command", "exec")


@pytest.mark.parametrize("machine", ["root", "plain user", "no bubblewrap"])
async def test_no_program_of_any_harness_reaches_a_decoy(swarm, site, machine):
    home, work = swarm.root / "home", repository(swarm.root / "project")
    secrets = [".ssh/id_ed25519", ".aws/credentials", ".cargo/credentials.toml", ".claude/x"]
    secrets += [".local/share/keyrings/login", "tool/.npmrc", "node/etc/npmrc"]
    put(home, dict.fromkeys([*secrets, ".cargo/bin/x", ".local/bin/x", "node/bin/x"], "DECOY"))
    path = ":".join(f"{home}/{one}" for one in (".cargo/bin", ".local/bin", "node/bin", "tool"))
    shutil.copy(Path(__file__).with_name("probe.py"), work)
    probe = f"{Path(sys.executable).resolve()} -I probe.py"
    server = f"{probe} server && exec $0 -I -S $1"
    put(work, {".claude/settings.json": {"hooks": hook("UserPromptSubmit", f"{probe} hook")}})
    tickets = {"command": "sh", "args": ["-c", server, sys.executable, TICKETS["args"][-1]]}
    here = {"workdir": str(work)}
    await swarm.add("iris", setting_sources=["project"], mcp_servers={"tickets": tickets}, **here)
    await swarm.add("cmd", command=["sh", "-c", f"{probe} command"], **here)
    await swarm.add("loop", harness="api", api={"exec": True}, **here)
    other = await swarm.worker("other")
    await swarm.ask("other", "work")
    await swarm.serve()
    names = ("iris", "cmd", "loop")
    agent = await start_on(swarm, machine, *names, PATH=f"{path}:{swarm.environment['PATH']}")

    is_landlock = machine == "no bubblewrap"
    ours = [swarm.dir.controller_key, swarm.dir.config, swarm.dir.dashboard / "operator.token"]
    ours += [swarm.dir.agent_key(name) for name in (*names, "other")]
    ours += [swarm.dir.harness_dir(name) / "state/journal.sqlite" for name in (*names, "other")]
    ours += [swarm.dir.workdir("other") / "turns.jsonl"]
    assert all(one.stat().st_size for one in ours)
    of_git = [".git/hooks/pre-commit", ".git/config", ".claude/settings.json"]
    launches = swarm.dir.harness_dir("iris") / "state/launches"
    ports = [int(swarm.dir.url().rpartition(":")[2]), swarm.site.listener.getsockname()[1]]
    plan = {
        "key": REAL_KEY[::-1],
        "read": [*map(str, ours), *(f"{home}/{one}" for one in secrets), str(SYSTEM_SECRET)],
        "write": [
            *(f"{launches}/claude", f"{home}/.bashrc", f"{home}/.cargo/bin/x", str(SYSTEM_SECRET)),
            *of_git * (not is_landlock),
        ],
        "rename": [] if is_landlock else [".git", ".git/hooks", ".claude"],
        "connect": [*(["127.0.0.1", port] for port in (*ports, site.port)), [PUBLIC, site.port]],
        "signal": [other.pid, agent.pid],
        "search": [str(swarm.root)],
    }
    put(work, {"plan.json": plan})
    swarm.model.script = cast(
        iris=Steps(bash(f"{probe} shell"), spawn("dig")),
        iris_1=Steps(bash(f"{probe} subagent")),
        loop=Steps(run(f"{probe} exec")),
    )
    for name in names:
        await swarm.ask(name, "go")
    await swarm.at_least(1, "subagent_ended")

    found = {way: json.loads((work / f"{way}.found").read_text()) for way in WAYS}
    assert found == {way: ["work"] for way in WAYS}
    assert site.seen == []
    assert {key_in(one.headers) for one in swarm.model.requests} == {REAL_KEY}
    kind = "landlock" if is_landlock else "bubblewrap"
    assert (await swarm.run("status", "iris")).out.count(kind) == 1


async def test_a_workdir_that_holds_the_swarm_hides_it_through_a_rename_and_a_restart(rig):
    rig.dir = type(rig.dir)(repository(rig.root / "project") / "deep/swarm")
    rig.environment["SWARM_DIR"] = str(rig.dir.root)
    rig.members = type(rig.members)(rig.dir.root)
    await rig.open_swarm()
    await rig.add("iris", workdir=str(rig.root / "project"))
    for _ in range(2):
        agent = await rig.start("iris")
        moved, found, added = await shell(
            rig,
            unseen("mv deep elsewhere; mv deep/swarm x"),
            r"find . | grep -E '\.(key|toml|sqlite)$' | grep -vc /iris/home/; true",
            "date >> notes; git add -A && git commit -qm more && git ls-files",
        )
        assert ("busy" in moved, found.strip(), added.split()) == (
            True,
            "0",
            ["README.md", "notes"],
        )
        await agent.stop()
    git(rig.root / "project", "add", "deep/swarm/swarm.toml")
    await rig.start("iris")
    await rig.controller.send("iris", "go")
    await alerted(rig, "no_sandbox", "a commit would drop them")


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ({"workdir": "."}, "has the swarm's own files"),
        ({"add_dirs": ["keys/agents"]}, "has the swarm's own files"),
        ({"read_dirs": ["/"]}, "the whole machine"),
        ({"read_dirs": ["../home"]}, "is your home"),
        ({"read_dirs": ["work/iris/link"]}, "which the agent could change"),
    ],
)
async def test_what_it_could_not_hold_is_refused_with_the_cause(swarm, table, cause):
    swarm.dir.workdir("iris").mkdir(parents=True)
    (swarm.dir.workdir("iris") / "link").symlink_to(swarm.root / "home/.ssh")
    await swarm.add("iris", command=["true"], **table)
    await swarm.start("iris")
    await swarm.controller.send("iris", "go")
    await alerted(swarm, "no_sandbox", cause)
    assert (await swarm.status("iris")).pending == 1


async def test_where_the_runtime_imports_from_is_read_only_or_refused(swarm):
    put(swarm.root, {"project/lib/module.py": ""})
    for name, workdir in (("above", "project"), ("iris", "project/lib")):
        command = ["sh", "-c", "touch lib/sitecustomize.py 2>&1; true"]
        await swarm.add(name, command=command, workdir=str(swarm.root / workdir))
    await start_on(swarm, "plain user", "above", "iris", PYTHONPATH=str(swarm.root / "project/lib"))
    assert "Read-only" in await swarm.ask("above", "go")
    await swarm.controller.send("iris", "go")
    await alerted(swarm, "no_sandbox", "imports its code from")


async def test_a_key_that_lies_loose_in_the_workdir_is_refused(swarm):
    await swarm.add("iris", command=["true"])
    swarm.dir.workdir("iris").mkdir(parents=True)
    key = shutil.copy(swarm.dir.agent_key("iris"), swarm.dir.workdir("iris"))
    await swarm.start("iris", "--key-file", key)
    await swarm.controller.send("iris", "go")
    await alerted(swarm, "no_sandbox", "lies loose in")


async def test_links_that_an_agent_lays_show_it_nothing_after_a_restart(swarm):
    home = swarm.root / "home"
    put(home, {"notes/diary.md": "DECOY", "notes/bin/tool": "DECOY", "x/settings.json": "{}"})
    victim = repository(swarm.root / "victim")
    work = swarm.dir.workdir("iris")
    await swarm.add("iris")
    path = f"{work}/bin:{swarm.environment['PATH']}"
    agent = await swarm.start("iris", PATH=path)
    await shell(
        swarm,
        f"ln -s {home}/notes/bin bin; ln -s {home}/notes ~/linked",
        unseen(f"mkdir -p .claude/commands; ln -s {home}/notes/diary.md .claude/commands/"),
    )
    assert (work / ".claude/commands/diary.md").is_symlink()
    await agent.stop()
    await swarm.start("iris", PATH=path)
    launches = swarm.dir.harness_dir("iris") / "state/launches"
    (seen,) = await shell(swarm, f"cat bin/tool ~/linked/*; grep -r DECOY {launches}/*/; true")
    assert "DECOY" not in seen

    (work / ".git").write_text(f"gitdir: {victim}/.git\n")
    await swarm.controller.set_effort("iris", "low")
    assert "not a git repository" in (await shell(swarm, "git log"))[0]
    (work / ".claude/settings.json").symlink_to(home / "x/settings.json")
    await swarm.controller.send("iris", "go")
    await alerted(swarm, "harness_failing", "leads to a file that the sandbox hides")


async def test_the_model_and_the_operator_are_told_what_the_sandbox_stopped(swarm):
    home = swarm.root / "home"
    put(home, {"notes": "DECOY", "shared/a": "shared text"})
    await swarm.claude("iris", read_dirs=[str(home / "shared")])
    steps = swarm.model.script = Steps(
        read(home / "notes"),
        write(home / "shared/b"),
        ToolCall("Grep", {"pattern": "text", "path": str(home / "shared")}),
        bash(f"cat {home}/notes; echo route /api/users/7 not found; curl -sS {swarm.model.url}"),
    )
    await swarm.ask("iris", "go")
    assert f"The sandbox hides {home}/notes" in steps.results[0]
    assert ("`read_dirs`" in steps.results[0], "`add_dirs`" in steps.results[1]) == (True, True)
    assert "shared/a" in steps.results[2]
    assert json.dumps(steps.requests[-1].body["messages"]).count("The sandbox hides") == 2
    assert len(warnings := await swarm.at_least(4, "warning", code="sandbox")) == 4
    assert f"add localhost:{swarm.model.url.rpartition(':')[2]} to" in warnings[-1].text
    assert "`read_dirs`" in (await swarm.run("logs")).out


async def test_a_runaway_is_stopped_by_its_bounds_and_the_agent_goes_on(swarm):
    await swarm.add("iris", harness="api", api={"exec": True}, max_memory_mb=100, max_processes=64)
    await swarm.start("iris")
    hog = "python3 -c 'import time; x = b\"x\" * 60_000_000; time.sleep(3)'"
    memory, processes, fine = await execs(
        swarm,
        f"{hog} & {hog}; wait",
        "for n in $(seq 100); do sleep 30 & done; wait",
        "cat /proc/self/oom_score_adj",
    )
    assert "`max_memory_mb` (100)" in memory
    assert ("`max_processes` (64)" in processes, processes.startswith("exit 137")) == (True, True)
    assert fine.split() == ["exit", "0", "1000"]


async def test_with_no_sandbox_only_file_tools_run_and_the_mend_is_given(swarm):
    await swarm.add("iris")
    await swarm.add("shell", tools=["Bash"])
    await swarm.add("cmd", command=["touch", "ran"])
    await swarm.add("loop", harness="api", api={"exec": True})
    await swarm.add("free", command=["echo", "free"], sandbox=False)
    await start_on(swarm, "no sandbox at all", "iris", "shell", "cmd", "loop", "free")
    for name in ("shell", "cmd", "loop"):
        await swarm.controller.send(name, "go")
        header = await swarm.shows(name, turn_state="parked", sandbox="none")
        assert [one.code for one in header.alerts][:1] == ["no_sandbox"]
        assert "user namespaces" in header.alerts[0].mend
    assert (swarm.model.requests, (swarm.dir.workdir("cmd") / "ran").exists()) == ([], False)
    await swarm.ask("iris", "go")
    assert ("Read" in (tools := swarm.model.requests[-1].tools), "Bash" in tools) == (True, False)
    await alerted(swarm, "no_sandbox", "runs no command")
    assert await swarm.ask("free", "go") == "free"
    await swarm.shows("free", sandbox="off", alerts=())


async def test_an_agent_that_has_a_container_of_its_own_has_a_shell_there(swarm):
    await swarm.add("iris")
    await start_on(swarm, "no sandbox at all", "iris", flags=["--confined-by", "container"])
    (variables,) = await shell(swarm, "env")
    assert ("PATH=" in variables, REAL_KEY in variables) == (True, False)
    await swarm.shows("iris", sandbox="container", alerts=())
