"""`relay.py FOLDER SOCKET`: joins its standard input and output to a socket of the runtime's.

An ACP agent runs it in the sandbox, as the swarm's MCP server and as a hook. It may run before
every command, so it imports only what is built in.
"""

import _socket
import _thread
import os
import sys

_HOOK_DENIES = 2
"""The exit code. With any other, a call whose hook has failed would go ahead."""


def _main(folder: str, name: str) -> None:
    os.chdir(folder)  # A socket's whole path may be too long to connect to.
    runtime = _socket.socket(_socket.AF_UNIX)
    runtime.connect(name)

    def pass_on() -> None:
        while chunk := os.read(0, 2**16):
            runtime.sendall(chunk)
        runtime.sendall(b"\n")
        runtime.shutdown(_socket.SHUT_WR)

    _thread.start_new_thread(pass_on, ())
    answered = False
    while chunk := runtime.recv(2**16):
        answered = True
        sys.stdout.buffer.write(chunk)
        sys.stdout.buffer.flush()
    if not answered:
        raise ConnectionError("it gave no answer")


if __name__ == "__main__":
    try:
        _main(*sys.argv[1:])
    except OSError as error:
        print(f"The swarm's runtime cannot be reached: {error}", file=sys.stderr)
        sys.exit(_HOOK_DENIES)
