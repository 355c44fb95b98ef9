"""What both commands owe a terminal: text that stays text, and a mistake in one line."""

import atexit
import gc
import io
import logging
import os
import re
import sys
import threading
from collections.abc import Iterable
from typing import Any, NoReturn, TextIO

import msgspec
import typer

from swarm_wire.errors import InvalidInput, SwarmError

# Control characters, and those that reorder or break a line.
_UNSAFE = r"\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff"
_UNSAFE_IN_TEXT = re.compile(f"[{_UNSAFE}]")
_UNSAFE_IN_LINE = re.compile(rf"[\t\n{_UNSAFE}]")
_MENDS = {
    "unexpected extra argument": "; put text in quotes, and check each option against --help",
    "No such option": "; see --help, or put `--` before text that begins with a dash",
}
_ERASE_THE_REST = "\x1b[K"

_printing = threading.RLock()
_passing = False


def printable(text: str) -> str:
    return _UNSAFE_IN_TEXT.sub(_escape, text)


def one_line(text: str) -> str:
    return _UNSAFE_IN_LINE.sub(_escape, text)


def say(line: str) -> None:
    """A result."""
    _print(one_line(line), sys.stdout)


def say_text(text: str) -> None:
    """A result that may have several lines."""
    _print(printable(text), sys.stdout)


def note(line: str) -> None:
    """A diagnostic."""
    _print(one_line(line), sys.stderr)


def passing_note(line: str) -> None:
    """For a terminal: it stays until anything else is printed. Any thread may call this."""
    global _passing
    with _printing:
        if line or _passing:
            sys.stderr.write(f"\r{one_line(line)}{_ERASE_THE_REST}")
            sys.stderr.flush()
        _passing = bool(line)


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        note(f"warning: {warning}")


def say_json(value: object) -> None:
    text = msgspec.json.encode(value).decode()
    _print(_UNSAFE_IN_LINE.sub(lambda match: f"\\u{ord(match[0]):04x}", text), sys.stdout)


def log_to_stderr(*, as_json: bool) -> None:
    """For commands that run until they are stopped."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(as_json))
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    for package in ("hive_agent", "swarm_controller", "swarm_wire"):
        logging.getLogger(package).setLevel(logging.INFO)


def run_app(app: typer.Typer, **how: Any) -> NoReturn:
    """Exits 0 (done), 1 (refused or failed) or 2 (wrong usage)."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # Whatever the locale; JSON knows no other.
    # A harness's library makes a great many objects, and looking through them slows start and exit.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    try:
        sys.exit(app(standalone_mode=False, help_option_names=["-h", "--help"], **how) or 0)
    except typer.TyperException as error:
        message = " ".join(error.format_message().split())
        mend = next((mend for cause, mend in _MENDS.items() if cause in message), "")
        _fail(message + mend, error.exit_code)
    except typer.Abort:
        sys.exit(1)
    except SwarmError as error:
        _fail(str(error), 2 if isinstance(error, InvalidInput) else 1)
    except BrokenPipeError:
        os._exit(1)  # The reader has left; a normal exit would try to flush to it again.
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), 1)


def _print(text: str, file: TextIO) -> None:
    with _printing:
        passing_note("")
        print(text, file=file, flush=True)


def _fail(message: str, code: int) -> NoReturn:
    note(f"error: {message}")
    sys.exit(code)


def _escape(match: re.Match[str]) -> str:
    return match[0].encode("unicode_escape").decode()


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        text = one_line(record.getMessage())
        if record.exc_info:
            text += "\n" + printable(self.formatException(record.exc_info))
        if self._as_json:
            line = {"at": record.created, "level": record.levelname.lower(), "text": text}
            return msgspec.json.encode(line).decode()
        return f"{self.formatTime(record, '%H:%M:%S')} {text}"
