"""`without_landlock.py PROGRAM...`: runs it as on a kernel that has no Landlock."""

import ctypes
import errno
import os
import struct
import sys

LANDLOCK_CREATE_RULESET = 444
LOAD, JUMP_IF_EQUAL, RETURN = 0x20, 0x15, 0x06
FILTER = [
    (LOAD, 0, 0, 0),
    (JUMP_IF_EQUAL, 0, 1, LANDLOCK_CREATE_RULESET),
    (RETURN, 0, 0, 0x50000 | errno.ENOSYS),
    (RETURN, 0, 0, 0x7FFF0000),
]
PR_SET_SECCOMP, SECCOMP_MODE_FILTER = 22, 2

code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *one) for one in FILTER))
program = struct.pack("HP", len(FILTER), ctypes.addressof(code))
assert ctypes.CDLL(None).prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, program) == 0
os.execv(sys.argv[1], sys.argv[1:])
