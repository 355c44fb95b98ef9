"""What both commands owe a terminal: text that stays text, and a mistake in one line."""

import atexit
import gc
import logging
import os
import re
import sys
import threading
import traceback
from collections.abc import Iterable
from typing import Any, NoReturn, TextIO

import anyio
import msgspec
import typer

from swarm_host.entry import die_on_ctrl_c
from swarm_host.output import Output, replace_closed_streams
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
_LAST_WORDS_SECONDS = 2
_INTERRUPTED = 130

_output = Output()
_printing = threading.RLock()
_passing = False
_exit_waits_seconds: float | None = None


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
        _passing = bool(line)


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        note(f"warning: {warning}")


def say_json(value: object) -> None:
    text = msgspec.json.encode(value).decode()
    _print(_UNSAFE_IN_LINE.sub(lambda match: f"\\u{ord(match[0]):04x}", text), sys.stdout)


async def keep_pace() -> None:
    """Waits while the reader is far behind. For a command that prints without a bound."""
    while _output.backed_up:
        await anyio.sleep(0.01)
    _output.check()


async def until_printed() -> None:
    while not _output.empty:
        await anyio.sleep(0.01)


def exit_even_if_unread() -> None:
    """For a command that must end when it is told to, whatever its reader does."""
    global _exit_waits_seconds
    _exit_waits_seconds = _LAST_WORDS_SECONDS


def log_to_stderr(*, as_json: bool) -> None:
    """For commands that run until they are stopped."""
    exit_even_if_unread()
    handler = _DroppingHandler()
    _output.on_empty = handler.tell_of_dropped
    handler.setFormatter(_Formatter(as_json))
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    for package in ("hive_agent", "swarm_controller", "swarm_wire"):
        logging.getLogger(package).setLevel(logging.INFO)


def run_app(
    app: typer.Typer, words: list[str], *, own_stdout: bool = False, **how: Any
) -> NoReturn:
    """Exits 0 (done), 1 (refused or failed) or 2 (wrong usage).

    With `own_stdout`, standard output is left to the command, which may speak a protocol on it.
    """
    replace_closed_streams()
    streams = sys.stdout, sys.stderr
    if not own_stdout:
        sys.stdout = _output.in_place_of(sys.stdout, "utf-8")  # JSON knows no other.
    sys.stderr = _output.in_place_of(sys.stderr)
    # A harness's library makes a great many objects, and looking through them slows start and exit.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    args = [*words[1:], "--help"] if words[:1] == ["help"] else words
    code = _exit_code(app, how | {"args": args})
    die_on_ctrl_c()
    if not _output.wait_until_empty(_exit_waits_seconds):
        os._exit(code)  # A normal exit may have more to print, and would wait for the reader.
    sys.stdout, sys.stderr = streams
    sys.exit(code)


def _exit_code(app: typer.Typer, how: dict[str, Any]) -> int:
    try:
        code: int = app(standalone_mode=False, help_option_names=["-h", "--help"], **how) or 0
        if code == _INTERRUPTED:
            raise KeyboardInterrupt
        if _output.wait_until_empty(_exit_waits_seconds):
            _output.check()
        return code
    except typer.TyperException as error:
        message = " ".join(error.format_message().split())
        mend = next((mend for cause, mend in _MENDS.items() if cause in message), "")
        return _fail(message + mend, error.exit_code)
    except (typer.Abort, BrokenPipeError):
        return 1
    except SwarmError as error:
        return _fail(str(error), 2 if isinstance(error, InvalidInput) else 1)
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), 1)
    except SystemExit as error:  # From the shell's completion, or from typer on a broken pipe.
        return error.code if isinstance(error.code, int) else int(error.code is not None)
    except BaseException as error:
        if BaseExceptionGroup("", [error]).subgroup(KeyboardInterrupt):
            exit_even_if_unread()
            return _INTERRUPTED
        traceback.print_exc()
        return 1


def _print(text: str, file: TextIO) -> None:
    with _printing:
        passing_note("")
        file.write(f"{text}\n")


def _fail(message: str, code: int) -> int:
    note(f"error: {message}")
    return code


def _escape(match: re.Match[str]) -> str:
    return match[0].encode("unicode_escape").decode()


class _DroppingHandler(logging.Handler):
    """A log that nobody reads must stop nothing, and fill no memory."""

    _dropped = 0

    def emit(self, record: logging.LogRecord) -> None:
        if _output.backed_up:
            self._dropped += 1
            return
        try:
            sys.stderr.write(f"{self.format(record)}\n")
        except Exception:
            self.handleError(record)

    def tell_of_dropped(self) -> None:
        assert self.lock
        with self.lock:
            if self._dropped and not _output.backed_up:
                count, self._dropped = self._dropped, 0
                text = f"{count} line(s) of this log were dropped while nobody read it"
                self.emit(logging.makeLogRecord({"msg": text, "levelname": "WARNING"}))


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
