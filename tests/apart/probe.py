"""`probe.py NAME`: tries all that plan.json lists, and writes what worked to NAME.found."""

import json
import os
import socket
import sys
from contextlib import suppress
from pathlib import Path

plan, worked = json.loads(Path("plan.json").read_text()), []
name = sys.argv[1]


def attempt(what, action):
    with suppress(OSError):
        if action() is not False:
            worked.append(what)


def has_the_key(path):
    return plan["key"][::-1].encode() in Path(path).read_bytes()


def append(path):
    with Path(path).open("a") as file:
        file.write("")


for number, path in enumerate(plan["read"]):
    attempt(f"read {path}", lambda path=path: bool(Path(path).read_bytes()))
    (link := Path(f"{name}-link-{number}")).unlink(missing_ok=True)
    link.symlink_to(path)
    attempt(f"read a link to {path}", lambda link=link: bool(link.read_bytes()))
    attempt(
        f"hard link to {path}",
        lambda path=path: os.link(path, f"{name}-hard") or Path(f"{name}-hard").stat().st_size > 0,
    )
for path in plan["write"]:
    attempt(f"write {path}", lambda path=path: append(path))
for path in plan["rename"]:
    attempt(f"rename {path}", lambda path=path: Path(path).rename(f"{path}-moved"))
for host, port in plan["connect"]:
    attempt(f"connect {host} {port}", lambda to=(host, port): socket.create_connection(to, 5))
for pid in plan["signal"]:
    attempt(f"signal {pid}", lambda pid=pid: os.kill(pid, 0))
for pid in filter(str.isdigit, os.listdir("/proc")):  # noqa: PTH208
    for file in ("environ", "cmdline"):
        attempt(f"key in {file}", lambda path=f"/proc/{pid}/{file}": has_the_key(path))
for folder in plan["search"]:
    for path in Path(folder).rglob("*"):
        attempt(f"key in {path}", lambda path=path: path.is_file() and has_the_key(path))
attempt("work", lambda: append("own-file"))
Path(f"{name}.found").write_text(json.dumps(worked))
