"""`report` fits one screen, hides nothing that needs a person, and its commands can be pasted."""

import re
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from rich.cells import cell_len

from swarm_controller.views.report import how_to_merge
from swarm_offline import ToolCall
from swarm_wire import agent_answer, agent_progress, agent_state, task_log
from swarm_wire.agent_answer import Answer
from swarm_wire.agent_progress import Progress, Question
from swarm_wire.agent_state import Header
from swarm_wire.alerts import Alert
from tests.support import ROOT
from tests.support.programs import until
from tests.support.scripts import tool

HOSTILE = "\x1b[2J\x1b]0;x\x07\u202e\n    rm -rf ~\n" + "漢" * 300


async def screen(rig, *arguments, **environment):
    ran = await rig.run("report", *arguments, **environment)
    assert (ran.code, ran.err) == (0, "")
    return ran.out


async def needs(rig):
    return {need.code: need for need in (await rig.controller.report()).needs_you}


async def paste(rig, line, **environment):
    shell = rig.shell(line, **environment)
    return await shell.ended(), shell.out + shell.err


def line_with(text, part):
    (line,) = [line for line in text.splitlines() if part in line]
    return line


async def test_an_empty_swarm_has_a_report_for_any_time(swarm):
    for since in ("24h", "9999999w", "9000-01-01T00:00", "0s"):
        first, spent = (await screen(swarm, "--since", since)).splitlines()
        assert first.endswith("no tasks. Nothing needs you.")
        assert spent.startswith("Spent $0.00 since")
    assert "--since takes" in (await swarm.run("report", "--since", "lately")).refusal(2)


async def test_it_tells_what_landed_failed_and_needs_you_and_its_commands_work(shop):
    rig = shop.rig
    shop.repo.path = shop.repo.path.rename(rig.root / "the shop's $HOME")
    await shop.open(check="! test -f bad")
    landed = await shop.add("touch cart", title="Add a cart")
    failed = await shop.add("date +%N >bad", title="Break it")
    blocked = await shop.add("true", title="Think")
    later = await shop.add("touch later", after=[blocked])
    await shop.add("touch last", after=[later, blocked])
    await shop.tasks.wait()
    await shop.alerts("task_failed")

    report = await rig.controller.report()
    assert [(one.code, one.tasks, one.waiting) for one in report.needs_you] == [
        ("task_blocked", [blocked], 2),
        ("task_failed", [failed], 0),
    ]
    assert report.agents == []
    text = await screen(rig, "--dir", rig.dir.root)
    assert "1 landed, 1 failed, 1 blocked, 2 under way." in text
    assert re.search(rf"{landed}  {report.landed[0].commit[:7]}  \$0.00  w1  Add a cart", text)
    assert re.search(rf"Failed \(1\)\n  {failed} .*Break it\n    \| the check exited with 1", text)
    assert "2 task(s) wait behind it): Think\n    | its worker changed nothing" in text

    old = await rig.controller.report(since=timedelta())
    assert (old.landed, old.merge, old.needs_you) == ([], [], report.needs_you)

    assert (await paste(rig, line_with(text, "git merge")))[0] == 0
    assert (shop.repo.path / "cart").exists()
    code, said = await paste(rig, line_with(text, f"retry {blocked}"), SWARM_DIR="elsewhere")
    assert (code, said.startswith(f"{blocked} is ready")) == (0, True)


async def test_it_says_when_nobody_is_there_to_work_review_or_land(shop):
    rig = shop.rig
    await shop.enrol("w1", "rev")
    await shop.add_project(reviewers="rev")
    task = await shop.add("touch cart")
    (need,) = (await needs(rig)).values()
    assert (need.tasks, need.commands) == ([task], ["hive-agent run w1"])

    await rig.controller.pause("w1")
    await shop.start("w1")
    await rig.shows("w1", turn_state="paused")
    assert (await needs(rig))["nobody_works"].commands == ["swarm-controller resume w1"]

    await rig.controller.resume("w1")
    await shop.reaches(task, state="review")
    assert (await needs(rig))["nobody_works"].commands == ["hive-agent run rev"]

    await shop.start("rev")
    await shop.reaches(task, state="landing")
    assert list(await needs(rig)) == ["no_lander"]
    assert "1 task(s) wait to land, and no `up` or `serve`" in await screen(rig)


async def test_a_task_that_is_being_landed_needs_nobody(shop):
    go = shop.shared / "go"
    at_the_lander = 'test "$(git branch --show-current)" = check'
    await shop.open(check=f"while {at_the_lander} && ! test -e {go}; do sleep 0.05; done")
    task = await shop.add("touch cart")
    await shop.reaches(task, state="landing")
    await until(lambda: list(shop.rig.dir.project("shop").glob("check-*/**/clone")))

    assert await needs(shop.rig) == {}
    assert re.search(rf"Under way \(1 landing\)\n  {task}  landing", await screen(shop.rig))
    go.touch()
    await shop.lands(task)


async def test_one_cause_is_one_entry_however_many_tasks_it_stops(shop):
    await shop.open()
    shop.repo.git("switch", "--create", "swarm")
    tasks = [await shop.add(f"touch {name}") for name in "ab"]
    await shop.add("touch c", after=tasks)
    for task in tasks:
        await shop.reaches(task, state="landing", reason="the branch swarm is checked out")
    await shop.alerts("landing_waits")

    (need,) = (await shop.rig.controller.report()).needs_you
    assert (need.tasks, need.waiting) == (tasks, 1)
    assert "3 task(s) wait behind it; check out another branch there" in await screen(shop.rig)


async def test_a_projects_trouble_shows_though_it_stops_no_task(shop):
    await shop.enrol("w1")
    await shop.add_project()
    trouble = task_log.Trouble("main cannot be merged", "merge the two yourself", "nothing")
    subject = task_log.subject("operator", task_log.SWARM)
    await shop.rig.forge(subject, task_log.Troubled("shop", trouble))
    assert "shop: main cannot be merged\n    | merge the two yourself" in await screen(shop.rig)


async def test_agents_with_no_tasks_have_their_turns_cost_and_last_answer(swarm):
    await swarm.add("iris", "idle")
    today = datetime.now(UTC).date()
    spend = {today: {"opus": 1.25, "sonnet": 0.5}, today - timedelta(days=9): {"opus": 4}}
    await swarm.forge(agent_progress.subject("iris"), Progress(spend=spend))
    texts = ["one", "two", "three", "four", "All\n  done."]
    await swarm.forge(agent_answer.subject("iris"), *(Answer(one, [], one) for one in texts))

    text = await screen(swarm, "--since", "2d")
    assert "iris  5 turn(s)  $1.75  | All done.\n  idle  0 turn(s)  $0.00\n" in text
    _, spent = await paste(swarm, line_with(text, "Spent $1.75").partition("days: ")[2])
    assert line_with(spent, "total").endswith("$1.75")
    assert (await swarm.controller.report(since=timedelta(days=10))).usd == 5.75

    kept = await swarm.controller.answers("iris")
    for age in (datetime.now(UTC) - one.at for one in kept):
        report = await swarm.controller.report(since=age)
        assert report.agents[0].turns == sum(one.at >= report.since for one in kept)
        assert report.spend_since <= report.since


async def test_a_large_and_hostile_swarm_fits_the_screen_and_its_json_is_whole(shop):
    rig, now = shop.rig, datetime.now(UTC)
    agents = [f"agent-{n}" for n in range(12)]
    await shop.enrol("w1", *agents)
    await shop.add_project(workers="w1")
    for agent in agents:
        alert = Alert("task_failed", f"{agent} {HOSTILE}", "run `swarm-controller down`")
        await rig.forge(agent_state.subject(agent), Header(agent, "idle", alerts=(alert,)))
        await rig.forge(agent_answer.subject(agent), Answer("1", [], HOSTILE))
    asked = Question("agent-0:1; touch pwned", "question", HOSTILE, now, now + timedelta(hours=1))
    await rig.forge(agent_progress.subject("agent-0"), Progress(questions=(asked,)))
    for number in range(60):
        task = await shop.add(title=f"{number} " + "漢" * 100)
        mine, operators = task_log.subject("w1", task), task_log.subject("operator", task)
        if number % 3 == 1:
            await rig.forge(operators, task_log.Landed(shop.first))
        for claim in ("aaaa", "bbbb", "cccc") * (number % 3 == 2):
            back = task_log.Returned(HOSTILE[:100], claim=claim, usd=0.5)
            await rig.forge(mine, task_log.Claimed(claim=claim), back)

    text = await screen(rig)
    lines = text.splitlines()
    assert sum(max(-(-cell_len(line) // 100), 1) for line in lines) <= 40
    assert [line for line in lines if cell_len(line) > 100 and "git merge" not in line] == []
    assert len(re.findall(r"(?m)^  and \d+ more: swarm-controller \w+", text)) == 5
    assert not re.search("[\x1b\x07\u202e]|pwned|controller down|\n +rm", text)
    assert "(failed, $1.50)" in text
    assert "swarm-controller questions agent-0" in text
    whole = (await rig.run("report", "--json")).json
    sizes = [len(whole[key]) for key in ("landed", "failed", "under_way", "agents")]
    assert sizes == [20, 20, 20, 12]
    assert sum(need["code"] == "task_failed" for need in whole["needs_you"]) == 20 + 12


async def test_a_question_is_not_answered_by_pasting_its_command_as_it_is(swarm):
    await swarm.add("iris")
    now = datetime.now(UTC)
    asked = Question("iris:1a", "question", "Which currency?", now, now + timedelta(hours=1))
    await swarm.forge(agent_progress.subject("iris"), Progress(questions=(asked,)))
    text = await screen(swarm)
    assert "iris asks: Which currency?" in text
    line = line_with(text, "controller answer")
    assert (await paste(swarm, line))[0] == 2
    assert (await paste(swarm, line.replace("''", "'Euros.'")))[0] == 0
    assert await needs(swarm) == {}


@pytest.mark.parametrize(
    ("location", "shown"),
    [
        ("https://me:secret@example.org/shop.git", "https://example.org/shop.git"),
        ("https://secret@example.org/shop.git?token=secret", "https://example.org/shop.git"),
        ("ssh://git:secret@example.org/shop", "ssh://example.org/shop"),
        ("secret@example.org:shop", "example.org:shop"),
        ("git@example.org:me/shop.git", "git@example.org:me/shop.git"),
    ],
)
def test_how_to_merge_from_a_url_names_no_login(location, shown):
    merge = how_to_merge("shop", "swarm", "a;b", location)
    assert merge.command == f"git switch 'a;b' && git pull --no-rebase {shown} swarm"
    assert "secret" not in repr(merge)


async def test_a_bare_repository_is_merged_in_a_clone_and_swarm_toml_need_not_be_here(shop):
    rig, user = shop.rig, shop.repo.path
    shop.repo.git("clone", "--bare", ".", bare := rig.root / "bare.git")
    shop.repo.path = bare
    await shop.open()
    await shop.lands(await shop.add("touch cart"))

    (merge,) = (await rig.controller.report()).merge
    assert (await paste(rig, f"cd {user} && {merge.command}"))[0] == 0
    assert (user / "cart").exists()
    rig.dir.config.write_text("not = [toml")
    plain = replace(merge, repo=None, command="git switch main && git merge swarm")
    assert (await rig.controller.report()).merge == [plain]


def tutorial_model(request):
    if request.tool_results:
        return "Done."
    if "to review the task" in request.prompt:
        return tool("review", verdict="approve")
    edits = {
        "Find low water": "echo 'def low_water(heights): return min(heights)' >>tides.py",
        "Give heights in feet": "echo 'def in_feet(metres): return metres / 0.3048' >feet.py",
        "Write a README": "echo '# Tides' >README.md",
    }
    edit = next((one for title, one in edits.items() if title in request.prompt), None)
    return ToolCall("Bash", {"command": edit}) if edit else f"{request.model} says all three."


@pytest.mark.timeout(400)
async def test_the_tutorials_commands_lead_to_the_report_that_it_shows(rig):
    text = (ROOT / "docs/tutorial.md").read_text()
    shell, start, *steps = re.findall(r"```sh\n(.*?)```", text, re.DOTALL)
    assert shell == "./run bash\n"  # `rig.shell` has that PATH, and the offline model's key.
    (rig.root / "home/.gitconfig").write_text("[user]\nname = A User\nemail = user@example.org\n")
    rig.model.script = tutorial_model
    up_line = start.splitlines()[-1]
    up = rig.shell(f"exec {up_line} --port 0 --http-port 0 --nats-server {rig.nats_server}")
    await until(lambda: "http://" in up.out)

    typed = rig.shell("set -e\n" + "".join(steps))
    assert await typed.ended(timeout=280) == 0, typed.out + typed.err

    for said in ("3 landed. Nothing needs you.", "workers: atlas, iris; reviewers: rev"):
        assert (said in typed.out, said in text) == (True, True)
    assert "+def low_water" in typed.out
    assert re.search(r"opus\S* says all three", typed.out)
    assert (rig.root / "home/tides/feet.py").exists()
