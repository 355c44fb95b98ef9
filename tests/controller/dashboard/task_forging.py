"""Fills the log of tasks as the operator and workers with no process might have."""

from swarm_wire import task_log

CLAIM = "c1"


async def say(shop, author, task_id, *entries):
    await shop.rig.forge(task_log.subject(author, task_id), *entries)


async def add_many(shop, count, project="shop"):
    for number in range(1, count + 1):
        added = task_log.Added(project, f"Chore {number}")
        await say(shop, "operator", f"{project}-{number}", added)


async def block(shop, task_id, agent, reason, usd=0):
    blocked = task_log.Blocked(reason, f"More on {reason}", claim=CLAIM, usd=usd)
    await say(shop, agent, task_id, task_log.Claimed(claim=CLAIM), blocked)
