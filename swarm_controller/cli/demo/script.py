"""The model of the demo. It knows only what each request tells it, as a real one would."""

import re
import threading

from swarm_controller.cli.demo.tides import (
    FEET,
    GOAL,
    MENDED,
    MISTAKE,
    MODULE,
    QUESTION,
    RANGE,
    Feature,
)
from swarm_offline import Reply, Request, Response, ToolCall, echo

_PATIENCE_SECONDS = 240


class Cast:
    """Plays every agent. Two replies are held back, so that the story is always the same: both
    tasks start from one commit, and `FEET` lands first."""

    def __init__(self) -> None:
        self._range_is_begun = threading.Event()
        self._feet_is_in_review = threading.Event()

    def __call__(self, request: Request) -> Reply:
        prompt, results = request.prompt, request.tool_results
        if job := re.search(r"Your work now is (to review )?the task", prompt):
            for feature in (one for one in (FEET, RANGE) if one.body in prompt):
                return (self._review if job[1] else self._work)(request, feature)
        if prompt.startswith(GOAL):
            return _lead(results)
        if prompt.startswith(QUESTION):
            if "opus" in request.model:
                return Response("Let us begin with the moon...", 1000, 9000)
            return Response("About six hours.", 1000, 300)
        if prompt.startswith("summarise README.md"):
            if not results:
                return ToolCall("Read", {"file_path": "README.md"})
            return f"{request.model} read it: {_file_in(results[0]).splitlines()[-1]}"
        if prompt.startswith("run "):
            why = re.findall(r"The sandbox hides .*?`\.", request.latest)
            command = prompt.removeprefix("run ").partition("\n")[0]
            return "\n".join([*results, *why]) or ToolCall("Bash", {"command": command})
        return echo(request)

    def _work(self, request: Request, feature: Feature) -> Reply:
        """It reads the module, writes it, and says what it did."""
        step = sum(message["role"] == "assistant" for message in request.body["messages"])
        if step == 0:
            if feature is RANGE:
                self._range_is_begun.set()
            return ToolCall("Read", {"file_path": MODULE})
        has_conflicts = "Resolve that, and leave no markers" in request.prompt
        has_failed = "AssertionError" in request.prompt
        if step > 1:
            mended = "A foot is 0.3048 m, not a third of a metre. " * has_failed
            resolved = "It conflicted with what has landed, and I kept both. " * has_conflicts
            return f"{mended}{resolved}Added {feature.name}, with a test."
        code = _file_in(request.tool_results[0])
        if has_conflicts:
            unmarked = re.sub(r"(?m)^[<>]{7} .*\n", "", code)
            return _write(MODULE, unmarked.replace("=======\n", "\n\n"))
        if has_failed:
            return _write(MODULE, code.replace(MISTAKE, MENDED))
        awaited = self._range_is_begun if feature is FEET else self._feet_is_in_review
        awaited.wait(_PATIENCE_SECONDS)
        test = _write(f"test_{feature.name}.py", feature.test)
        return [_write(MODULE, f"{code}\n\n{feature.code}"), test]

    def _review(self, request: Request, feature: Feature) -> Reply:
        if feature is FEET:
            self._feet_is_in_review.set()
        if request.tool_results:
            return "I have given my verdict."
        is_there = f"+def {feature.name}(" in request.prompt
        notes = f"The diff {'has' if is_there else 'lacks'} {feature.name}."
        verdict = "approve" if is_there else "reject"
        return ToolCall("mcp__swarm__review", {"verdict": verdict, "notes": notes})


def _lead(results: list[str]) -> Reply:
    if results:
        ids = re.findall(r'"id": ?"(.*?)"', "".join(results))
        return f"I split it into {' and '.join(ids)}." if ids else "\n".join(results)
    return [
        ToolCall("mcp__swarm__task", {"action": "add", "title": one.title, "body": one.body})
        for one in (FEET, RANGE)
    ]


def _write(path: str, text: str) -> ToolCall:
    return ToolCall("Write", {"file_path": path, "content": text})


def _file_in(result: str) -> str:
    """`Read` numbers each line."""
    return "\n".join(re.findall(r"(?m)^ *\d+\t?(.*)", result)).rstrip() + "\n"
