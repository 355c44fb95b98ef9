"""`enter.py FOLDER WORKDIR PORTS PROCESSES PROGRAM...`: a sandbox's first program, on Linux.

It listens on the sandbox's own loopback, hands those sockets to the gateway through `FOLDER/door`,
and becomes the program. It runs before every command, so it imports only what is built in.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import os
import resource
import sys


def _main(folder: str, workdir: str, ports: str, processes: str, *program: str) -> None:
    listeners = []
    for port in filter(None, ports.split(",")):
        listeners.append(listener := _socket.socket())
        listener.bind(("127.0.0.1", int(port)))
        listener.listen(128)
    os.chdir(folder)  # A socket's whole path may be too long to connect to.
    door = _socket.socket(_socket.AF_UNIX)
    door.connect("door")
    descriptors = b"".join(one.fileno().to_bytes(4, sys.byteorder) for one in listeners)
    door.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, descriptors)])

    if most := int(processes):
        now = resource.getrlimit(resource.RLIMIT_NPROC)[1]
        resource.setrlimit(resource.RLIMIT_NPROC, (min(most, now) if now > 0 else most,) * 2)
    # If the machine runs out of memory, the kernel ends these first.
    os.write(os.open("/proc/self/oom_score_adj", os.O_WRONLY), b"1000")
    for ignored_by_python in (_signal.SIGPIPE, _signal.SIGXFSZ):
        _signal.signal(ignored_by_python, _signal.SIG_DFL)
    try:
        os.chdir(workdir)
        os.environ["PWD"] = workdir
        os.execvp(program[0], program)
    except OSError as error:
        print(f"cannot run {program[0]}: {error.strerror}", file=sys.stderr, flush=True)
        os._exit(127)


if __name__ == "__main__":
    _main(*sys.argv[1:])
