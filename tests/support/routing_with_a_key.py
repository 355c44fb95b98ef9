"""Runs examples/routing as if on a real model, inside the test's network namespace.

routing_with_a_key.py SCRIPT ARGUMENTS...
"""

import os
import sys

from examples.routing.__main__ import main
from swarm_offline import ApiError, OfflineModel
from tests.support.scripts import costing, report, run


def lazy(request):
    """It sets no route, and reports what its one command showed."""
    shown = request.conversation.partition("<seen>")[2].partition("</seen>")[0]
    if not shown:
        escape = f"touch {os.environ['HOME']}/escaped"
        return run(f"echo '<seen>'; id -u; ls /sys/class/net; echo '</seen>'; {escape}")
    return report(f"{shown} {'knows' if '10.0.0.2' in request.system else 'does not know'} b")


SCRIPTS = {
    "lazy": lazy,
    "dear": lambda _: costing(2, run("true")),
    "locked": lambda _: ApiError(401),
}

if __name__ == "__main__":
    with OfflineModel(SCRIPTS[sys.argv.pop(1)]) as model:
        os.environ["ANTHROPIC_BASE_URL"] = model.url
        sys.exit(main())
