"""A program for the `command` harness. It logs its turn, and obeys words in its mail."""

import json
import os
import subprocess
import sys
import time
import uuid
from pathlib import Path

text = sys.stdin.read().removesuffix("\n")
with Path("turns.jsonl").open("a") as log:
    log.write(json.dumps({"text": text, "env": dict(os.environ), "pid": os.getpid()}) + "\n")

if "DAEMON" in text:
    subprocess.run(["sh", "-c", "setsid sleep 600 >/dev/null 2>&1 & echo $! >daemon.pid"])
while "HOLD" in text and not Path("go").exists():
    time.sleep(0.01)
for _ in range(25 * ("BUSY" in text)):
    print(".", file=sys.stderr, flush=True)
    time.sleep(0.1)
if "POISON" in text and not Path("antidote").exists():
    sys.exit("cannot digest that")
if "FLOOD" in text:
    print("x" * 3_000_000)
elif "CHATTER" in text:
    print("CHATTER", uuid.uuid4())
elif "QUIET" not in text:
    print(f"QUIET {os.environ['HIVE_MODEL']} {os.environ['HIVE_EFFORT']} read: {text}")
