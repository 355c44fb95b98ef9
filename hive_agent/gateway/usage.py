"""What one call of a model has used, and how it went, whichever API it was of."""

from dataclasses import dataclass, field
from typing import Annotated

import msgspec

_CHARS_IN_A_TOKEN = 3
"""On the low side, so that an estimate of the cost is on the high one."""
_MOST_INPUT_TOKENS = 1_000_000

Count = Annotated[int, msgspec.Meta(ge=0, le=10**10)] | None


@dataclass(frozen=True)
class Failure:
    status: int
    """The HTTP status that stands for it, even if it came within a response of 200."""
    message: str
    code: str = ""
    retry_after: float | None = None


@dataclass
class Usage:
    model: str | None = None
    """As the response names it."""
    input: int = 0
    """Of the prompt, what was neither read from the cache nor written to it."""
    output: int = 0
    """Reasoning included."""
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0
    """Of `cache_write`, as is the next."""
    cache_write_12h: int = 0
    web_searches: int = 0
    variant: dict[str, str] = field(default_factory=dict)
    """What else its price depends on."""
    uncounted: str | None = None
    """Something in it that costs, and that no count covers."""
    chars: int = 0
    """Of the output so far."""
    has_begun: bool = False
    has_stopped: bool = False
    """The model has said its last, though the count may be yet to come."""
    has_ended: bool = False
    is_reported: bool = False
    """Whether the endpoint has counted all of it."""
    failure: Failure | None = None

    @property
    def prompt(self) -> int:
        return self.input + self.cache_read + self.cache_write

    def count_prompt(self, whole: int, cache_read: int | None, cache_write: int | None) -> None:
        """For an API whose count of the prompt includes what the cache gave and took."""
        self.cache_read = min(cache_read or 0, whole)
        self.cache_write = min(cache_write or 0, whole - self.cache_read)
        self.input = whole - self.cache_read - self.cache_write

    def fail(self, failure: Failure) -> None:
        """A call that fails before anything was counted or said costs nothing."""
        self.failure = self.failure or failure
        self.has_begun = bool(self.prompt or self.chars)

    def estimate(self, request_bytes: int, cached: int) -> None:
        """Fills in what the endpoint has not said. Up to `cached` tokens were sent before."""
        if not self.prompt and not self.is_reported:
            whole = min(request_bytes // _CHARS_IN_A_TOKEN, _MOST_INPUT_TOKENS)
            self.count_prompt(whole, cached, 0)
        if not self.is_reported:
            self.output = max(self.output, self.chars // _CHARS_IN_A_TOKEN)
