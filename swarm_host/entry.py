"""Where both commands begin. It imports next to nothing, so Ctrl-C is quiet from the start."""

import gc
import signal
from importlib import import_module


def swarm_controller() -> None:
    _start("swarm_controller.cli")


def hive_agent() -> None:
    _start("hive_agent.cli")


def die_on_ctrl_c() -> None:
    """For while there is nothing to clean up. Raised inside an import, `KeyboardInterrupt` can be
    swallowed, printed or turned into another error."""
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)


def clean_up_on_ctrl_c() -> None:
    if signal.getsignal(signal.SIGINT) is signal.SIG_DFL:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def _start(module: str) -> None:
    die_on_ctrl_c()
    # Nearly all that imports make is there to stay, so looking for garbage in it is time lost.
    gc.disable()
    program = import_module(module)
    gc.freeze()
    gc.enable()
    program.main()
