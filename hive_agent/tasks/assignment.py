"""One claim of this agent's: what it has cost, and saying things of the task in its name."""

import itertools
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar

import anyio
from msgspec.structs import replace

from hive_agent.core.journal import Journal
from hive_agent.core.wakeup import Wakeup
from hive_agent.state.alerts import Alerts
from hive_agent.state.settings import LiveSettings
from swarm_host.backoff import backoff
from swarm_wire import task_log
from swarm_wire.alerts import Alert, AlertCode
from swarm_wire.client.live_board import EntryRefused, LiveBoard
from swarm_wire.client.streams import JetStreamError
from swarm_wire.codec import Payload
from swarm_wire.errors import BrokerAway
from swarm_wire.money import dollars
from swarm_wire.task import Claim, Task
from swarm_wire.task_log import Entry

T = TypeVar("T")

JOURNAL_NAME = "assignment"


class Record(Payload, frozen=True):
    """What the next process needs, to put the task down properly."""

    task: str
    token: str
    subagents_before: int = 0
    usd: float = 0
    start: str | None = None
    """The commit that the work is on top of, once the clone is a worker's and is whole."""


@dataclass
class Assignment:
    """Is a `TaskAtHand`."""

    agent: str
    live: LiveBoard
    journal: Journal
    alerts: Alerts
    settings: LiveSettings
    record: Record
    is_review: bool = False

    def __post_init__(self) -> None:
        self.id = self.record.task
        self.claim = Claim(self.agent, self.record.token)
        self.spent = Wakeup()
        self.was_interrupted = False
        self.conclusion: Entry | None = None
        """What the model has said by a tool. It takes effect once the turn has ended."""

    @property
    def task(self) -> Task | None:
        return self.live.board.tasks.get(self.id)

    @property
    def is_held(self) -> bool:
        """A task that is cancelled stays so until its worker has saved its work."""
        is_ours = self.task is not None and self.task.claim == self.claim
        return is_ours and self.settings.control.in_a_project

    @property
    def unrecorded_usd(self) -> float:
        recorded = self.task.costs.get(self.claim) if self.task else None
        return 0 if recorded is None else self.record.usd - recorded

    @property
    def why_it_must_halt(self) -> str | None:
        over = self.task and self.task.over_budget(self.unrecorded_usd)
        if not over:
            return None
        return f"the budget of {over.id}, {dollars(over.budget_usd or 0)}, is spent"

    def charge(self, usd: float) -> None:
        self.keep(usd=round(self.record.usd + usd, 9))
        self.spent.notify()

    def keep(self, **fields: object) -> None:
        self.record = replace(self.record, **fields)
        with self.journal.unsynced():  # As the clone is, which it describes.
            self.journal.save(JOURNAL_NAME, self.record)

    async def say(self, entry: Entry) -> None:
        """Raises `EntryRefused` once the task is no longer this claim's."""
        ours = {"claim": self.claim.token, "usd": self.record.usd, "nonce": secrets.token_hex(8)}
        signed = replace(task_log.fitted(entry), **ours)
        await self.patiently(lambda: self.live.append(self.id, signed))

    async def record_the_cost(self) -> None:
        if self.unrecorded_usd > 0:
            await self.say(task_log.Spent())

    async def patiently(self, step: Callable[[], Awaitable[T]]) -> T:
        """Waits for as long as the broker is away, or full."""
        try:
            for failures in itertools.count(1):
                if not self.settings.control.in_a_project:
                    break  # The broker would never answer.
                try:
                    return await step()
                except JetStreamError as error:
                    text = f"cannot store its work on {self.id}: {error}"
                    self.alerts.set("task", Alert(AlertCode.BROKER_REFUSES, text, "run `doctor`"))
                except BrokerAway:
                    pass
                await anyio.sleep(backoff(failures, first=0.1, most=2))
            raise EntryRefused(f"{self.agent} has left the project")
        finally:
            self.alerts.set("task")
