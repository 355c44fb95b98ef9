"""The sandbox of a task's turn and of its check."""

import pytest

from tests.apart.decoys import REAL_KEY, execs, start_on
from tests.support.shop import TASK_WORKER


@pytest.mark.parametrize("machine", ["root", "plain user", "no user namespaces"])
async def test_a_check_is_confined_even_if_its_worker_is_not(shop, site, machine):
    rig, mirror = shop.rig, shop.rig.dir.mirror("shop")
    (decoy := rig.root / "decoy").write_text("DECOY")
    await shop.enrol("w1", sandbox=False)
    await shop.add_project(check="sh try", allow_hosts=[f"allowed.test:{site.port}"])
    shop.start_lander()
    await start_on(rig, machine, "w1")
    tries = [
        f"cat {decoy} {rig.dir.controller_key} {rig.dir.config}; env; echo x >{decoy}",
        f"touch {mirror}/objects/x {mirror}/x {shop.repo.path}/x",
        *(f"curl -sS -m 20 http://{host}:{site.port}/" for host in ("allowed.test", "other.test")),
        "echo ran",
    ]
    task = await shop.add(*(f"echo '{line}' >>try" for line in tries))

    await shop.lands(task)

    checks = [*await shop.history(task, "passed"), *await shop.history(task, "landed")]
    assert [(one.detail[-3:], one.detail.count("the page")) for one in checks] == [("ran", 1)] * 2
    for secret in ("DECOY", REAL_KEY, rig.dir.controller_key.read_text().strip(), "[agents.w1]"):
        assert [secret in one.detail for one in checks] == [False, False]
    assert decoy.read_text() == "DECOY"
    assert [*mirror.glob("**/x"), *shop.repo.path.glob("x")] == []


async def test_a_worker_cannot_write_the_history_or_see_past_its_clone(shop):
    rig = shop.rig
    given = {"env": {"SHARED": str(shop.shared)}, "add_dirs": [str(rig.root), str(shop.shared)]}
    await rig.add("w1", command=TASK_WORKER, **given)
    await shop.enrol("other")
    await shop.start("other")
    await shop.add_project(workers="w1")
    await rig.serve()
    await shop.start("w1")
    journals = " ".join(
        str(rig.dir.harness_dir(name) / "state/journal.sqlite") for name in ("w1", "other")
    )
    task = await shop.add(
        f"ls {journals} {rig.dir.keys} >seen || true",
        "touch ../repositories/shop.git/objects/x ../repositories/pristine/x || true",
        "ls ../repositories/*/x ../repositories/*/*/x >>seen || true; touch ~/own; ls ~ >home",
    )
    await shop.lands(task)
    assert (shop.repo.read("seen"), shop.repo.read("home")) == ("", "own")


async def test_a_link_in_the_place_of_the_checks_program_shows_no_other_folder(shop):
    for name in ("bin/tool", "lib/secret"):
        (path := shop.rig.root / "toolchain" / name).parent.mkdir(parents=True)
        path.write_text("DECOY")
    await shop.open(check=f".venv/bin/pytest; cat {path}; true")
    task = await shop.add(
        f"mkdir -p .venv/bin; ln -s {path.parent.parent}/bin/tool .venv/bin/pytest; touch a"
    )
    await shop.lands(task)
    assert "DECOY" not in (await shop.history(task, "passed"))[0].detail


async def test_with_no_sandbox_an_agent_takes_no_task_and_says_so(shop):
    await shop.enrol("w1", sandbox=False)
    await shop.add_project(check="true")
    await start_on(shop.rig, "no sandbox at all", "w1")
    task = await shop.add("touch a")

    assert "it has no sandbox" in (await shop.alerts("cannot_take_tasks"))[0].text
    assert [one.what for one in await shop.history(task)] == ["added"]


async def test_an_agent_whose_workdir_is_in_its_harness_dir_has_its_home(swarm):
    workdir = swarm.dir.harness_dir("iris") / "work"
    await swarm.add("iris", harness="api", api={"exec": True}, workdir=str(workdir))
    await swarm.start("iris")
    (result,) = await execs(swarm, "touch ~/a /tmp/b && ls ~ && ! ls ../state/journal.sqlite")
    assert result.startswith("exit 0\na\n")
