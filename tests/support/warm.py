"""Starts our own commands by forking a process that has already imported their libraries.

Each is still a process of its own that runs the real `main`, but importing the two SDKs anew for
every agent would take half of the suite's time. `up`, `demo` and all that they start are not
forked, and with TEST_COLD=1 nothing is.
"""

import importlib
import multiprocessing
import os
import subprocess
import sys
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

_MAINS = {"hive-agent": "hive_agent.cli", "swarm-controller": "swarm_controller.cli"}
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [
        *_MAINS.values(),
        "hive_agent.process",
        "hive_agent.harness.claude.harness",
        "hive_agent.harness.api.harness",
        "hive_agent.harness.claude.process",
        "hive_agent.harness.api.endpoint",
        "hive_agent.harness.acp.starting",
        "hive_agent.gateway.routes",
        "hive_agent.gateway.prices",
        "swarm_controller.members.membership",
        __name__,
    ]
)


@cache
def prepare():
    """On a busy machine this takes so long that a broker would drop the test's connections."""
    first = _FORKS.Process()
    first.start()
    first.join()


def start(command, environment, cwd, *files):
    """Returns what a test needs of `Popen`. `files` are its stdin, stdout and stderr."""
    cold = os.environ.get("TEST_COLD") or {"up", "demo"} & set(command)
    if Path(command[0]).name in _MAINS and not cold:
        return _Forked(command, environment, cwd, files)
    streams = dict(zip(("stdin", "stdout", "stderr"), files, strict=True))
    return subprocess.Popen(command, env=environment, cwd=cwd, start_new_session=True, **streams)


class _Forked:
    def __init__(self, command, environment, cwd, files):
        names = [file.name for file in files]
        self._process = _FORKS.Process(target=_run, args=(command, environment, cwd, names))
        self._process.start()
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    def send_signal(self, how):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, how)


def _run(command, environment, cwd, names):
    os.setsid()
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    time.tzset()
    for descriptor, name in enumerate(names):
        opened = os.open(name, os.O_WRONLY if descriptor else os.O_RDONLY)
        os.dup2(opened, descriptor)
        os.close(opened)
    sys.argv, sys.stdin = command, os.fdopen(0)
    if prelude := environment.get("TEST_PRELUDE"):
        importlib.import_module(prelude).run()
    importlib.import_module(_MAINS[Path(command[0]).name]).main()
