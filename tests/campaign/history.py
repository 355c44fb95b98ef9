"""What was asked of the swarm, what was done to it, and what it gave back."""

import json
import time


class History:
    def __init__(self):
        self.entries = []

    def add(self, kind, **facts):
        self.entries.append({"kind": kind, "at": time.time(), **facts})

    def save(self, path):
        path.write_text("".join(f"{json.dumps(entry)}\n" for entry in self.entries))
