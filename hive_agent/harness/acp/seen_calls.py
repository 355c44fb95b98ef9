"""What the gateway has seen of one turn's calls of the model, and what follows from that."""

import time
from dataclasses import dataclass, field
from datetime import timedelta

from hive_agent.gateway.calls import CallReport
from hive_agent.harness.failures import failure
from hive_agent.harness.protocol import Outcome

_MAX_FAILURES_IN_A_ROW = 3
_RETRY_SECONDS = 10
"""A failed call may be tried again within this. After that the header should say what is wrong."""
_NO_RETRY_MENDS = (401, 402, 403, 404)


@dataclass
class SeenCalls:
    good: int = 0
    failed: CallReport | None = None
    """The last call, if it has failed."""
    fell_back_to: str | None = None
    _failures_in_a_row: int = 0
    _last_at: float = field(default_factory=time.monotonic)

    def add(self, report: CallReport, *, is_the_programs: bool) -> None:
        self._last_at = time.monotonic()
        if report.error is not None:
            self.failed, self._failures_in_a_row = report, self._failures_in_a_row + 1
            return
        failed_on = self.failed.model if self.failed and is_the_programs else None
        if failed_on and report.model and not report.model.startswith(failed_on):
            self.fell_back_to = report.model
        self.good, self.failed, self._failures_in_a_row = self.good + 1, None, 0

    def are_hopeless(self, *, one_is_under_way: bool) -> bool:
        return self.failed is not None and (
            self.failed.status in _NO_RETRY_MENDS
            or self._failures_in_a_row >= _MAX_FAILURES_IN_A_ROW
            or (self.failed.retry_after or 0) > _RETRY_SECONDS
            or (time.monotonic() - self._last_at > _RETRY_SECONDS and not one_is_under_way)
        )

    def outcome(self) -> Outcome | None:
        """None unless the last call has failed."""
        if (last := self.failed) is None:
            return None
        code = f" ({last.code})" if last.code else ""
        wait = timedelta(seconds=last.retry_after) if last.retry_after else None
        text = f"the call of {last.model or 'the model'} failed with {last.status}: {last.error}"
        return failure(text + code, last.status, resets=wait, code=last.code)
