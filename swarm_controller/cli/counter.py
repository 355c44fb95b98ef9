"""Says on stderr how far a command has got, once it has kept a large swarm's operator waiting."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from swarm_controller.store import counting
from swarm_host.terminal import note, passing_note

_LARGE = 20
_REDRAW_SECONDS = 0.25
_LINE_SECONDS = 1


@contextmanager
def showing_count() -> Iterator[None]:
    """On a terminal it is one line that changes and goes. Elsewhere it is a line a second."""
    if sys.stderr is None:  # It was closed.
        yield
        return
    over = threading.Event()
    # A thread, since making keys and the broker's config keeps the event loop busy for seconds.
    teller = threading.Thread(target=_tell, args=(over, sys.stderr.isatty()), daemon=True)
    teller.start()
    try:
        yield
    finally:
        over.set()
        teller.join()
        passing_note("")


def _tell(over: threading.Event, on_terminal: bool) -> None:
    last = ""
    while not over.wait(_REDRAW_SECONDS if on_terminal else _LINE_SECONDS):
        line = "".join(map(_line, counting.under_way[-1:]))
        if on_terminal:
            passing_note(line)
        elif line not in ("", last):
            note(last := line)


def _line(count: counting.WorkCount) -> str:
    if count.total < _LARGE:
        return ""
    so_far = "" if count.done is None else f"{count.done:,} of "
    return f"{count.doing}: {so_far}{count.total:,} {count.of}"
