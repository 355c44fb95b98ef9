"""A bug of each kind, for the checker to catch. It is put into every process of a swarm."""

import os
import random

from msgspec.structs import replace

from hive_agent.core.journal import Journal
from hive_agent.mail.dispatch import Dispatch
from hive_agent.state import progress
from hive_agent.state.allowances import Allowances
from hive_agent.state.holds import Holds
from hive_agent.state.memory import MemoryKeeper
from swarm_controller.landing.lander import Lander
from swarm_controller.landing.merge_queue import MergeQueue, message
from swarm_controller.landing.mirror import Mirror
from swarm_controller.rollouts import steps
from swarm_wire import agent_inference, task_log
from swarm_wire.client.mailbox import Mailbox
from swarm_wire.client.own_key import OwnKey


def ack_on_arrival():
    dispatch = Dispatch._dispatch

    async def and_ack(self, delivery, answering):
        await dispatch(self, delivery, answering)
        await self.mailbox._link.publish(delivery.ack_subject)

    Dispatch._dispatch = and_ack


def trust_an_ack_to_arrive():
    Journal.mark_done = lambda *_: None
    Mailbox._let_go = lambda self, delivery: self._unacked.pop(delivery.position, None)
    Mailbox.ack = _at_times(Mailbox.ack, _forget)


def take_mail_as_it_comes():
    async def settle(self):
        self._seen_while_unsettled, self._next_pull = None, 0
        self._ready.set()

    Mailbox._settle = settle


def start_afresh_on_a_new_hive():
    MemoryKeeper._is_needed = lambda *_: False


def count_from_nothing_after_a_restart():
    progress._JOURNAL_NAME = f"progress-{os.getpid()}"
    progress.merge = lambda ours, _: ours


def heed_no_budget():
    """Both kinds, or the other would stop the agent first."""
    Holds.hold, Allowances.draw = None, _nothing


def believe_a_replica_that_lags():
    read, seen = OwnKey._read_once, []

    async def read_or_lag(self, expected):
        is_new = await read(self, expected)
        if self._subject == agent_inference.direct_get_subject("iris"):
            seen.extend([self.value] * is_new)
            self.value = random.choice(seen[-2:] or [self.value])
        return is_new

    OwnKey._read_once = read_or_lag


def take_a_failed_push_for_done():
    Mirror.push = _at_times(Mirror.push, _nothing)


def land_again_what_was_not_recorded():
    merge = MergeQueue._merge

    async def even_no_change(self, task, work, parent):
        repository = self.mirror.repository
        if isinstance(merged := await merge(self, task, work, parent), task_log.Blocked):
            tree = await repository.tree_of(parent)
            return await repository.commit(tree, [parent], message(task), work.author)
        return merged

    MergeQueue._merge, Lander._record_what_has_landed = even_no_change, _nothing
    Lander._record = _at_times(Lander._record, _nothing)


def leave_the_canaries_as_they_are():
    put_back = steps.put_back
    steps.put_back = lambda *arguments: replace(put_back(*arguments), unwritten=())


def _at_times(right, wrong):
    return lambda *arguments: (wrong if random.random() < 0.4 else right)(*arguments)


async def _nothing(*_):
    pass


async def _forget(mailbox, delivery):
    mailbox._handed_over.pop(delivery.key, None)
    mailbox._let_go(delivery)


PLANTS = {
    "mail lost": ack_on_arrival,
    "mail doubled": trust_an_ack_to_arrive,
    "mail out of order": take_mail_as_it_comes,
    "conversation lost": start_afresh_on_a_new_hive,
    "spend uncounted": count_from_nothing_after_a_restart,
    "limit passed": heed_no_budget,
    "setting gone back": believe_a_replica_that_lags,
    "task lost": take_a_failed_push_for_done,
    "task landed twice": land_again_what_was_not_recorded,
    "rollout wrong": leave_the_canaries_as_they_are,
}
