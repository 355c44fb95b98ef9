"""Repositories of any size, a worker that takes no time, and landing tasks with it."""

import random
import subprocess
import time
from pathlib import Path

from benchmarks.stage import Stage
from swarm_host.git.program import ON_ITS_OWN
from swarm_wire.errors import SwarmError
from swarm_wire.task_states import TaskState

WORKER = {"command": ["sh", "-c", "echo done >$HIVE_TASK.txt"]}

_FILE_BYTES, _FILES_IN_A_FOLDER = 1024, 100
_PATIENCE_SECONDS = 600


def make_repository(path: Path, files: int) -> Path:
    """Packed and checked out, with a commit for each folder. No two files are alike."""
    dice, stream = random.Random(files), []
    for number in range(files):
        folder, place = divmod(number, _FILES_IN_A_FOLDER)
        if not place:
            stream.append("commit refs/heads/main\ncommitter A <a@example.org> 0 +0000\ndata 0\n")
        text = dice.randbytes(_FILE_BYTES // 2).hex()
        stream.append(f"M 644 inline src/{folder}/{place}.txt\ndata {len(text)}\n{text}\n")

    def git(*arguments: str, stdin: str = "") -> None:
        command = ["git", "-C", str(path), *arguments, "--quiet"]
        subprocess.run(command, input=stdin, text=True, env=ON_ITS_OWN, check=True)

    path.mkdir()
    git("init", "--initial-branch=main")
    git("fast-import", stdin="".join(stream))
    git("reset", "--hard")
    return path


async def land(stage: Stage, project: str, count: int = 1) -> float:
    """The seconds from adding the first task until all have landed."""
    tasks, started = stage.controller.tasks, time.perf_counter()
    ids = [(await tasks.add(project, "Write a file")).id for _ in range(count)]
    ended = await tasks.wait(*ids, timeout=_PATIENCE_SECONDS)
    took = time.perf_counter() - started
    for task in ended:
        if task.state is not TaskState.LANDED or task.rounds:
            raise SwarmError(f"{task.id} has not landed at once: {task.state}, {task.reason}")
    return took
