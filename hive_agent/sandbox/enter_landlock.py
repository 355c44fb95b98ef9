"""`enter_landlock.py RULES PROGRAM...`: confines itself by that file, and becomes the program."""

import ctypes
import json
import os
import signal
import sys
from pathlib import Path

import nono_py

_CAPABILITY_VERSION_3 = 0x20080522


def _main(rules_file: str, *program: str) -> None:
    rules, allowed = json.loads(Path(rules_file).read_text()), nono_py.CapabilitySet()
    for key, mode in (("read", nono_py.AccessMode.READ), ("write", nono_py.AccessMode.READ_WRITE)):
        for path in filter(os.path.exists, rules[key]):
            (allowed.allow_path if Path(path).is_dir() else allowed.allow_file)(path, mode)
    allowed.block_network()
    for port in rules["ports"]:
        allowed.allow_localhost_port(port)
    if sys.platform == "linux":
        nono_py.apply_seccomp(allowed)  # Landlock alone would let UDP out.
        # With its capabilities, root could still read the environment of every process.
        header, none = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3, 0), (ctypes.c_uint32 * 6)()
        if ctypes.CDLL(None).capset(header, none):
            sys.exit("sandbox: cannot drop the capabilities")
    else:
        nono_py.apply(allowed)
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execvp(program[0], program)
    except OSError as error:
        print(f"cannot run {program[0]}: {error.strerror}", file=sys.stderr)
        sys.exit(127)


if __name__ == "__main__":
    _main(*sys.argv[1:])
