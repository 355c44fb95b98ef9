"""`hive-agent`, with a clock that is ahead by the seconds in the file that is named first."""

import sys
from datetime import timedelta
from pathlib import Path

from hive_agent.cli import main
from swarm_wire.client.link import Link

clock, real_now = Path(sys.argv.pop(1)), Link.now
Link.now = lambda link: real_now(link) + timedelta(seconds=float(clock.read_text()))
main()
