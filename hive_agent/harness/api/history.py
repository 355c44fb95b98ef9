"""The conversation of the `api` harness: in the journal, and within a bound.

It is a list of steps. Each is whole in itself, so any can be dropped and the rest is still a valid
request. A prompt that got no reply is in no step, and so does not pile up through an outage.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, TypeAlias

from msgspec.structs import replace

from hive_agent.core import prompts
from hive_agent.core.journal import Journal
from hive_agent.core.memory import Glance
from hive_agent.core.toolbox import ToolResult
from swarm_wire import envelope
from swarm_wire.codec import Payload, decode, encode

Block: TypeAlias = dict[str, Any]
Message: TypeAlias = dict[str, Any]

THINKING = ("thinking", "redacted_thinking")
_CUT = "\n[cut]"
_LEAST_RESULT_CHARS = 200


class Iteration(Payload, frozen=True, dict=True):
    """One model call: what the model was newly told, its reply, and the results of its calls."""

    number: int
    told: tuple[str, ...]
    reply: tuple[Block, ...] = ()
    results: tuple[ToolResult, ...] = ()

    @cached_property
    def size(self) -> int:
        return len(encode(self))

    @cached_property
    def lines(self) -> bytes:
        """One for each result, so that a new result only adds to them."""
        parts = (replace(self, results=()), *([self.number, one] for one in self.results))
        return b"".join(encode(part) + b"\n" for part in parts)

    def without_thinking(self) -> "Iteration":
        kept = tuple(block for block in self.reply if block["type"] not in THINKING)
        return self if len(kept) == len(self.reply) else replace(self, reply=kept)

    def shortened(self, size: int) -> "Iteration":
        most = max(size // max(len(self.results), 1), _LEAST_RESULT_CHARS)
        return replace(self, results=tuple(_cut(one, most) for one in self.results))


class _Head(Payload, frozen=True):
    setting: str = ""
    """What the thinking in the steps was done under."""
    trimmed: bool = False


class History:
    """Is a `Memory`."""

    def __init__(self, journal: Journal, prefix: str, most_bytes: int) -> None:
        self._journal = journal
        self._head_name, self._step_name = f"{prefix}api-history", f"{prefix}api-step:"
        self._most_bytes = most_bytes
        self._head = self._saved_head = journal.load(self._head_name, _Head) or _Head()
        self._steps = sorted(
            journal.load_all(self._step_name, Iteration), key=lambda step: step.number
        )
        self._saved = list(self._steps)
        self._opening = self._next_number
        self._edition, self._content = 0, b""

    def glance(self) -> Glance | None:
        if not (self._saved or self._saved_head.trimmed):
            return None
        content = b"".join(step.lines for step in self._saved)
        self._edition += not content.startswith(self._content)
        self._content = content
        return Glance(self._edition, len(content), encode(self._saved_head).decode())

    def read(self, offset: int, size: int) -> bytes:
        return self._content[offset : offset + size]

    async def adopt(self, content: bytes, bookmark: str) -> None:
        steps: list[Iteration] = []
        for line in content.splitlines():
            if line.startswith(b"[") and steps:
                result = decode(line, tuple[int, ToolResult])[1]
                steps[-1] = replace(steps[-1], results=(*steps[-1].results, result))
            else:
                steps.append(decode(line, Iteration))
        self._head, self._steps = decode(bookmark or "{}", _Head), steps
        self._save()

    def begin(self, setting: str) -> None:
        """Starts a turn. `setting` stands for the model, the system prompt and the tools."""
        self._head, self._steps = self._saved_head, list(self._saved)
        self._opening = self._next_number
        if setting != self._head.setting:
            self._head = replace(self._head, setting=setting)
            self._forget_thinking()

    def add(self, told: Sequence[str], reply: Sequence[Block]) -> None:
        self._steps.append(Iteration(self._next_number, tuple(told), tuple(reply)))
        self._save()

    def add_result(self, result: ToolResult) -> None:
        """For the next call of the last step."""
        last = self._steps[-1]
        self._steps[-1] = replace(last, results=(*last.results, result))
        self._save()

    def withhold_last_results(self) -> None:
        """For a failed turn. They are all that is saved of it and that the endpoint has not taken,
        so they could fail every later turn. The calls stay, so that the model knows what it did.
        """
        self._head, self._steps = self._saved_head, list(self._saved)
        if self._steps and (last := self._steps[-1]).number >= self._opening:
            withheld = (ToolResult(prompts.WITHHELD, one.is_error) for one in last.results)
            self._steps[-1] = replace(last, results=tuple(withheld))
            self._save()

    def keep_within_bound(self) -> bool:
        """Returns whether it cut. It cuts deep and seldom, since each cut spoils the cache."""
        return self._size > self._most_bytes and self._cut_to(self._most_bytes // 2)

    def halve(self) -> bool:
        """For a model that holds less than the bound. It is saved only with the next step, so one
        message that can never fit does not cost the whole conversation.
        """
        return self._cut_to(self._size // 2)

    def start_afresh(self) -> None:
        self._head, self._steps = replace(self._saved_head, trimmed=True), []
        self._save()

    def messages(self, told: Sequence[str]) -> list[Message]:
        return as_messages([*self.steps(self._head.setting), Iteration(0, tuple(told))])

    def steps(self, setting: str) -> list[Iteration]:
        """As they are now, for a request under `setting`."""
        same = setting == self._head.setting
        gap = (envelope.swarm_notice(prompts.TRIMMED),) if self._head.trimmed else ()
        return [
            Iteration(0, gap),
            *(self._steps if same else map(Iteration.without_thinking, self._steps)),
        ]

    @property
    def _size(self) -> int:
        return sum(step.size for step in self._steps)

    @property
    def _next_number(self) -> int:
        return self._saved[-1].number + 1 if self._saved else 0

    def _cut_to(self, size: int) -> bool:
        """The oldest go first."""
        before, kept = self._size, []
        excess = before - size
        for step in self._steps:
            rest = self._rest_of(step, excess) if excess > 0 else [step]
            excess -= step.size - sum(one.size for one in rest)
            kept += rest
        if sum(step.size for step in kept) >= before:
            return False
        self._head, self._steps = replace(self._head, trimmed=True), kept
        self._forget_thinking()
        return True

    def _rest_of(self, step: Iteration, excess: int) -> list[Iteration]:
        """Of the running turn, the latest results are only shortened, and the first mail stays."""
        if step is self._steps[-1] and step.number >= self._opening:
            return [step.shortened(sum(len(one.text) for one in step.results) - excess)]
        return [Iteration(step.number, step.told[:1])] if step.number == self._opening else []

    def _forget_thinking(self) -> None:
        """The API refuses a thinking block once anything before it has changed."""
        self._steps = [step.without_thinking() for step in self._steps]

    def _save(self) -> None:
        saved = {step.number: step for step in self._saved}
        with self._journal.transaction():
            for step in self._steps:
                if saved.pop(step.number, None) is not step:
                    self._journal.save(f"{self._step_name}{step.number}", step)
            for number in saved:
                self._journal.save(f"{self._step_name}{number}", None)
            if self._head != self._saved_head:
                self._journal.save(self._head_name, self._head)
        self._saved_head, self._saved = self._head, list(self._steps)


def as_messages(steps: Sequence[Iteration]) -> list[Message]:
    messages: list[Message] = []
    for step in steps:
        for role, block in _blocks(step):
            if not messages or messages[-1]["role"] != role:
                messages.append({"role": role, "content": []})
            messages[-1]["content"].append(block)
    return messages


def _blocks(step: Iteration) -> Iterator[tuple[str, Block]]:
    yield from (("user", {"type": "text", "text": text}) for text in step.told)
    yield from (("assistant", block) for block in step.reply)
    results = iter(step.results)
    for call in (block for block in step.reply if block["type"] == "tool_use"):
        result = next(results, ToolResult(prompts.NO_RESULT, is_error=True))
        block = {"type": "tool_result", "tool_use_id": call["id"], "content": result.text}
        yield "user", block | {"is_error": result.is_error}


def _cut(result: ToolResult, most: int) -> ToolResult:
    if len(result.text) <= most:
        return result
    return ToolResult(result.text[: most - len(_CUT)] + _CUT, result.is_error)
