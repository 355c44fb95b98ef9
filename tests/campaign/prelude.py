"""Runs in each of the product's processes, before its `main`."""

import os
import random
import signal
import time

import time_machine

STEP_THE_CLOCK = signal.SIGURG
"""A process that is not ready for it yet ignores it."""
_OFFSETS = (0, 0, 45, -45, 3600, -3600, 2 * 86400, -2 * 86400)


def run():
    origin, traveller = time.time() - time.monotonic(), None

    def step_the_clock(*_):
        nonlocal traveller
        if traveller:
            traveller.stop()
        traveller = time_machine.travel(origin + time.monotonic() + random.choice(_OFFSETS))
        traveller.start()

    signal.signal(STEP_THE_CLOCK, step_the_clock)
    if name := os.environ.get("TEST_PLANT"):
        from tests.campaign import plants  # It imports most of the product.

        plants.PLANTS[name]()
