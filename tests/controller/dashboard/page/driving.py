"""What the tests of the page do to it, and to a swarm to fill it."""

from datetime import UTC, datetime, timedelta
from secrets import token_hex

from playwright.async_api import expect

from swarm_controller.dashboard.site import login_url

PHONE = {"width": 360, "height": 740}


async def log_in(page, swarm, role="operator", at=""):
    await page.goto(login_url(swarm.dir, role) + at)
    await expect(page.locator("#liveness")).to_have_text("Live")


def row(page, name):
    return page.locator(f"tr[data-agent={name}]")


async def press(scope, name):
    await scope.get_by_role("button", name=name, exact=True).click()


async def confirm(page, verb):
    await press(page.get_by_role("dialog"), verb)


async def fits(page):
    return await page.evaluate("document.documentElement.scrollWidth <= innerWidth")


async def show(swarm, agent, turn_state, **header):
    """As the header of an agent that has no process."""
    await swarm.forge(f"agent-state.{agent}", {"agent": agent, "turn_state": turn_state, **header})


async def tell(swarm, agent, *events):
    """Adds to its transcript."""
    now = datetime.now(UTC)
    await swarm.forge(f"agent-events.{agent}", {"events": [{"at": now, **one} for one in events]})


async def put_question(swarm, agent, kind, text):
    now = datetime.now(UTC)
    times = {"asked_at": now, "deadline": now + timedelta(hours=1)}
    question = {"id": f"{agent}:1", "kind": kind, "text": text, **times}
    await swarm.forge(f"agent-progress.{agent}", {"questions": [question]})


async def take_turns(swarm, agent, *turns):
    """Stores the records of turns that have just ended."""
    usual = {"ended_at": datetime.now(UTC), "seconds": 0, "result": "done"}
    records = [{"id": token_hex(8), **usual, **one} for one in turns]
    await swarm.forge(f"agent-turns.{agent}", {"turns": records})


async def left_of(scope, word):
    """Where on the screen that word begins."""
    return await scope.evaluate(
        """(root, word) => {
            const texts = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
            while (texts.nextNode() && !texts.currentNode.data.includes(word));
            const [range, at] = [new Range(), texts.currentNode.data.indexOf(word)];
            range.setStart(texts.currentNode, at);
            range.setEnd(texts.currentNode, at + word.length);
            return range.getBoundingClientRect().left;
        }""",
        word,
    )
