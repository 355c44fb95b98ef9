"""`spend --by`."""

import csv
import io
from dataclasses import dataclass
from datetime import UTC, datetime

import pytest

from swarm_controller.views.spreadsheet import as_csv
from swarm_offline import Response
from swarm_wire.agent_turns import TurnRecord, TurnRecords
from tests.support.programs import until
from tests.support.scripts import Gate, Steps, call, costing


async def test_each_model_and_effort_has_its_figures_and_they_add_up_to_the_spend(swarm):
    agent = await swarm.api("iris")
    controller, gate = swarm.controller, Gate()
    swarm.model.script = Steps(
        Response("no", stop_reason="refusal"),
        Response("ok", input_tokens=100, cached_tokens=600),
        costing(0.1),
        costing(0.1, call("peer", action="list")),
        gate,
    )
    await swarm.ask("iris", "one")
    await controller.set("iris", model="opus", effort="high")
    await swarm.ask("iris", "two")
    await controller.send("iris", "three")
    await gate.reached()

    async def rows():
        found = {(one.model, one.effort): one for one in await controller.spend_by("model")}
        return len(found) == 3 and found

    found = await until(rows)
    sonnet, opus = found["sonnet", "medium"], found["opus", "high"]
    assert (sonnet.turns, sonnet.failure_rate, sonnet.cache_hit_rate) == (2, 0.5, 0.75)
    assert (opus.turns, opus.usd_per_turn, found[None, None].usd) == (1, opus.usd, opus.usd)
    assert sum(one.usd for one in found.values()) == await swarm.spent("iris")
    (by_agent,) = (await swarm.run("spend", "--by", "agent", "--json")).json
    assert (by_agent["agent"], by_agent["usd"]) == ("iris", await swarm.spent("iris"))
    assert "(other)" in (await swarm.run("spend", "--by", "model")).out
    assert "use model, agent" in (await swarm.run("spend", "--by", "moon")).refusal(2)
    await agent.kill()


async def test_a_turn_that_ends_while_the_broker_is_away_is_reported_after_a_crash(swarm):
    agent = await swarm.api("iris")
    swarm.model.script = gate = Gate(costing(0.1))
    await swarm.controller.send("iris", "work")
    await gate.reached()
    await swarm.broker.kill()
    gate.open()
    journal = swarm.dir.harness_dir("iris") / "state" / "journal.sqlite-wal"
    await until(lambda: b"turn-record:" in journal.read_bytes())
    await agent.kill()
    await swarm.start_broker()
    await swarm.start("iris")

    async def reported():
        return [one for one in await swarm.controller.spend_by("model") if one.turns]

    assert (await until(reported))[0].usd_per_turn == 0.1


async def test_a_landed_task_bears_the_cost_of_those_that_did_not_land(swarm, shop):
    await shop.open()
    title = '=HYPERLINK("http://example.org")'
    landed, blocked = await shop.add("echo 1 > one", title=title), await shop.add("true")
    await shop.lands(landed)
    await shop.reaches(blocked, state="blocked")
    await until(lambda: swarm.controller.spend_by("task"))

    def turn(task, usd, model="sonnet", **more):
        ended = datetime.now(UTC)
        return TurnRecord(f"{task}{usd}", ended, 1, "done", model, "medium", usd, task=task, **more)

    await swarm.forge("agent-turns.w1", TurnRecords([turn(landed, 1), turn(blocked, 2)]))
    await swarm.forge("agent-turns.gone", TurnRecords([turn(landed, 4, "opus", is_review=True)]))
    by_model = {one.model: one for one in await swarm.controller.spend_by("model")}
    assert (by_model["sonnet"].landed, by_model["sonnet"].usd_per_landed_task) == (1, 3)
    assert (by_model["opus"].usd, by_model["opus"].usd_per_landed_task) == (4, None)
    (project,) = await swarm.controller.spend_by("project")
    assert (project.project, project.usd_per_landed_task) == ("shop", 7)

    text = (await swarm.run("spend", "--by", "task", "--csv")).out
    first, second = csv.DictReader(io.StringIO(text))
    assert (first["title"], float(first["usd"]), second["task"]) == (f"'{title}", 5, blocked)
    assert (await shop.http.get("/api/spend?by=task&csv=true")).text == text
    wall = await swarm.http(await swarm.members.add_token("wall", "view"))
    assert "HYPERLINK" not in (await wall.get("/api/spend?by=task&csv=true")).text


@dataclass
class Row:
    text: str
    usd: float


@pytest.mark.parametrize(
    "text", ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t=1", "\r=1", "\uff1d1", 'a",=1', "a\n=1"]
)
def test_no_text_becomes_a_formula_or_another_cell(text):
    _, (cell, usd) = csv.reader(io.StringIO(as_csv(Row, [Row(text, -1.5)])))
    assert (cell[0] in "'\\a", usd) == (True, "-1.5")
