"""`shell.py FOLDER SOCKET SHELL ARGUMENTS...`: becomes that shell, if the runtime allows the line.

OpenCode does not ask about a line in which it finds no command, such as `> file`. So this stands in
for its shell. It runs before every command, and imports little.
"""

import _socket
import json
import os
import signal
import sys


def _main(folder: str, name: str, shell: str, *arguments: str) -> None:
    here = os.open(".", os.O_RDONLY)
    os.chdir(folder)  # A socket's whole path may be too long to connect to.
    runtime = _socket.socket(_socket.AF_UNIX)
    runtime.connect(name)
    runtime.sendall(f"{json.dumps(arguments[-1])}\n".encode())
    if refusal := json.loads(b"".join(iter(lambda: runtime.recv(2**16), b""))):
        sys.exit(refusal)
    os.fchdir(here)
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execv(shell, [shell, *arguments])


if __name__ == "__main__":
    _main(*sys.argv[1:])
