"""Divides a pool into allowances. It does no I/O and has no clock.

What agents have spent, and what they may yet spend, never add up to more than the pool, but for the
call with which each crosses its allowance. Room is kept for that call too, at the price of its
last. An allowance that is lowered counts in full until its agent's key has been written and its
spend read again. So a step that is stored is safe, whichever controller takes the next.
"""

from collections.abc import Collection, Mapping
from copy import copy
from datetime import datetime

from msgspec.structs import replace

from swarm_wire.agent_control import LOW_BUDGET_SHARE, PoolLevel
from swarm_wire.agent_progress import Progress
from swarm_wire.periods import zone_named
from swarm_wire.swarm_pools import Account, Pool

QUIET_SECONDS = 5
"""After so long with no spend, an agent gives way to one that waits."""

_FIRST_CALL_USD = 0.05
"""A guess, until any agent's call has had a price."""
_ONE_CALL = 1e-6
"""The least allowance. It lets one call begin."""
_MAX_USD = 1e12


def step(
    key: str,
    pool: Pool,
    members: Collection[str],
    readings: Mapping[str, Progress],
    delivered: Collection[str],
    now: datetime,
    timezone: str,
) -> Pool:
    """`readings` must be from after `pool` was read, and after the keys of `delivered` were
    written. They must cover those, and each member that has no account."""
    pool = _in_its_period(pool, now, timezone)
    books = _Books(pool, int(now.timestamp()))
    books.confirm(delivered)
    books.count(key, readings)
    books.enrol(set(members) if pool.usd is not None else set(), readings)
    books.allot()
    return books.closed()


def _in_its_period(pool: Pool, now: datetime, timezone: str) -> Pool:
    """Spend that is not counted yet falls to the new period, so that neither can be passed."""
    has_ended = pool.ends is not None and now >= pool.ends
    used = 0 if has_ended else pool.used_usd
    ends = pool.per.end(now, zone_named(timezone))
    if has_ended or timezone != pool.timezone or pool.ends is None:
        return replace(pool, used_usd=used, timezone=timezone, ends=ends)
    return pool


class _Books:
    def __init__(self, pool: Pool, now: int) -> None:
        self._pool, self._now = pool, now
        self._used, self._serial, self._told = pool.used_usd, pool.serial, pool.told
        self._accounts = {agent: copy(one) for agent, one in pool.accounts.items()}
        self._usual_call = _FIRST_CALL_USD

    def confirm(self, delivered: Collection[str]) -> None:
        for agent in delivered:
            self._accounts[agent].undelivered = None

    def count(self, key: str, readings: Mapping[str, Progress]) -> None:
        for agent in readings.keys() & self._accounts.keys():
            account, progress = self._accounts[agent], readings[agent]
            total = _total(progress)
            account.waits |= progress.wants.get(key) == account.serial
            if total > account.spent:
                self._used = round(self._used + total - account.spent, 9)
                account.active_at, account.call_usd = self._now, _sane(progress.call_usd)
            account.spent = total

    def enrol(self, members: set[str], readings: Mapping[str, Progress]) -> None:
        for agent in sorted(members - self._accounts.keys()):
            total, call = _total(readings[agent]), _sane(readings[agent].call_usd)
            self._set(self._accounts.setdefault(agent, Account(total, total, call_usd=call)), total)
        for agent, account in list(self._accounts.items()):
            if account.has_left != (agent not in members):
                account.has_left = not account.has_left
                self._set(account, account.spent)
            elif account.has_left and account.undelivered is None:
                del self._accounts[agent]

    def allot(self) -> None:
        here = [one for one in self._accounts.values() if not one.has_left]
        left = round((self._pool.usd or 0) - self._used, 9)
        self._tell(here, left)
        if left <= 0:
            for account in here:
                account.waits = False
                self._lower(account, 0)
            return
        self._usual_call = max((one.call_usd for one in here), default=0) or _FIRST_CALL_USD
        busy = [one for one in here if one.waits or not self._is_quiet(one)]
        share = left / (2 * len(busy) or 1)
        free = left - sum(map(self._held, self._accounts.values()))
        # Whoever has waited longest is first.
        for account in sorted(busy, key=lambda one: (not one.waits, one.active_at)):
            if account.waits or self._held(account) < share / 2:
                free = self._raise(account, share, free, left)
        if free < -_ONE_CALL or any(one.waits for one in busy):
            self._take_back(here, share, free, left)
            return
        # The idle get a part too, so that they can start work at once, and with no controller.
        for account in here:
            part = max(left / (4 * len(here)), self._call(account))
            if not self._held(account) and free - part >= left / 4:
                free = self._raise(account, part, free, left)

    def closed(self) -> Pool:
        changes = {"serial": self._serial, "told": self._told, "accounts": self._accounts}
        return replace(self._pool, used_usd=self._used, **changes)

    def _tell(self, here: list[Account], left: float) -> None:
        pool, is_low = self._pool, self._used >= round((self._pool.usd or 0) * LOW_BUDGET_SHARE, 9)
        level = PoolLevel.SPENT if left <= 0 else PoolLevel.LOW if is_low else PoolLevel.OK
        self._told = pool.in_words, level, pool.ends if left <= 0 else None
        for account in here if self._told != pool.told else ():
            self._set(account, account.up_to)

    def _raise(self, account: Account, wanted: float, free: float, left: float) -> float:
        """Returns what is then free. The pool's last cents go to one agent, for a whole call."""
        held, call = self._held(account), self._call(account)
        amount = min(max(wanted, call), free + held)
        is_the_only_one = free + held >= left - _ONE_CALL
        if amount < call - _ONE_CALL and not (account.waits and is_the_only_one):
            return free
        up_to = round(account.spent + max(amount - call, _ONE_CALL), 9)
        if account.waits or up_to > account.up_to:
            self._set(account, max(up_to, account.up_to))
        if account.waits:
            account.waits, account.active_at = False, self._now
        return free + held - self._held(account)

    def _take_back(self, here: list[Account], share: float, free: float, left: float) -> None:
        for account in here:
            keeps = 0 if self._is_quiet(account) else max(share - self._call(account), _ONE_CALL)
            self._lower(account, keeps)
        # The pool was lowered, or calls have become dearer: even one call each is too many.
        holders = [one for one in here if one.up_to > one.spent] if free < 0 else []
        promised = sum(one.up_to - one.spent + self._call(one) for one in holders)
        for account in sorted(holders, key=lambda one: one.active_at)[:-1]:
            if promised > left + _ONE_CALL:
                promised -= account.up_to - account.spent + self._call(account)
                self._lower(account, 0)

    def _lower(self, account: Account, room: float) -> None:
        if (up_to := round(account.spent + room, 9)) < account.up_to:
            self._set(account, up_to)

    def _set(self, account: Account, up_to: float) -> None:
        self._serial += 1
        account.undelivered = max(account.undelivered or 0, account.up_to)
        account.up_to, account.serial = up_to, self._serial

    def _held(self, account: Account) -> float:
        """What it may yet spend."""
        room = max(account.up_to, account.undelivered or 0) - account.spent
        return room + self._call(account) if room > 0 else 0

    def _call(self, account: Account) -> float:
        return account.call_usd or self._usual_call

    def _is_quiet(self, account: Account) -> bool:
        return abs(self._now - account.active_at) > QUIET_SECONDS


def _total(progress: Progress) -> float:
    return _sane(progress.total_usd)


def _sane(usd: float) -> float:
    """An agent can store any number."""
    return min(usd, _MAX_USD) if usd > 0 else 0
