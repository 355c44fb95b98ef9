"""Ties a program's life to its parent's, even when the parent gets kill -9.

    process_tree.py exec PARENT PROGRAM...        become the program; it gets SIGTERM with PARENT
    process_tree.py tree PARENT NAMES PROGRAM...  stay beside it, and end all its descendants too

NAMES are the variables that the program gets, joined by commas, or `*` for all.

This file runs as a script with no site-packages, so it imports only the standard library. On Linux
it adopts orphans, and so finds even a daemon. Elsewhere `tree` ends the program's process group,
and `exec` ties nothing.
"""

import os
import signal
import sys

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_LINUX = sys.platform == "linux"
_STOP = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
_WATCHED = (*_STOP, signal.SIGALRM, signal.SIGCHLD)


def exec_prefix() -> list[str]:
    return [sys.executable, "-I", "-S", __file__, "exec", str(os.getpid())]


def tree_prefix(names: list[str]) -> list[str]:
    return [sys.executable, "-I", "-S", __file__, "tree", str(os.getpid()), ",".join(names)]


def _prctl(option: int, value: int) -> None:
    if _LINUX:
        import ctypes  # Here, since the parent imports this file too.

        ctypes.CDLL(None).prctl(option, ctypes.c_ulong(value))


def _become(program: list[str], environment: dict[str, str], parent: int, on_death: int) -> None:
    _prctl(_PR_SET_PDEATHSIG, on_death)
    if os.getppid() != parent:
        os._exit(1)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execvpe(program[0], program, environment)
    except OSError as error:
        print(f"cannot run {program[0]}: {error.strerror}", file=sys.stderr, flush=True)
        os._exit(127)


def _guard(program: list[str], environment: dict[str, str], parent: int) -> int:
    if os.getsid(0) != os.getpid():
        os.setsid()  # Out of reach of a signal to the parent's whole group.
    signal.signal(signal.SIGCHLD, lambda *_: None)  # An ignored signal might not be queued.
    signal.pthread_sigmask(signal.SIG_BLOCK, _WATCHED)
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)
    _prctl(_PR_SET_PDEATHSIG, signal.SIGALRM)
    if not _LINUX:
        signal.setitimer(signal.ITIMER_REAL, 0.5, 0.5)
    me = os.getpid()
    if (child := os.fork()) == 0:
        os.setpgid(0, 0)
        _become(program, environment, me, signal.SIGKILL)
    status = None
    while status is None and os.getppid() == parent and signal.sigwait(_WATCHED) not in _STOP:
        status = _reap(child)
    _kill_descendants(child)
    code = -signal.SIGTERM if status is None else os.waitstatus_to_exitcode(status)
    return code if code >= 0 else 128 - code


def _reap(child: int) -> int | None:
    """Collects the orphans that have ended, and returns the child's status if it has."""
    while True:
        pid, status = os.waitpid(-1, os.WNOHANG)
        if pid in (0, child):
            return status if pid else None


def _kill_descendants(group: int) -> None:
    """Each child that dies leaves its own children to us, so this ends when none is left."""
    while True:
        try:
            os.waitpid(-1, os.WNOHANG)
        except ChildProcessError:
            if not _LINUX:
                _kill(-group)
            return
        killed = [pid for pid in (_children() if _LINUX else [-group]) if _kill(pid)]
        if not killed:
            return
        for pid in killed:
            os.waitpid(pid, 0)


def _kill(pid: int) -> bool:
    try:
        os.kill(pid, signal.SIGKILL)
    except OSError:
        return False
    return True


def _children() -> list[int]:
    children = []
    for name in filter(str.isdigit, os.listdir("/proc")):  # noqa: PTH208
        try:
            with open(f"/proc/{name}/stat", "rb") as stat:  # noqa: PTH123
                parent = int(stat.read().rpartition(b")")[2].split()[1])
        except (OSError, IndexError):
            continue
        if parent == os.getpid():
            children.append(int(name))
    return children


def _main(mode: str, parent: str, *rest: str) -> None:
    if mode == "exec":
        _become(list(rest), dict(os.environ), int(parent), signal.SIGTERM)
    names, *program = rest
    kept = {key: one for key, one in os.environ.items() if names == "*" or key in names.split(",")}
    sys.exit(_guard(program, kept, int(parent)))


if __name__ == "__main__":
    _main(*sys.argv[1:])
