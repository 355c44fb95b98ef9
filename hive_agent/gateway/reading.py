"""Finds the JSON in a response as it passes, however that is cut, and has its API read it."""

from contextlib import suppress

from hive_agent.gateway.apis.api import Api
from hive_agent.gateway.usage import Usage

_MAX_EVENT_BYTES = 32 * 2**20
"""Of one event, or of a body that is not streamed. A larger one is counted by its size."""
_MAX_BARE_BYTES = 2**16
_UNREADABLE = (ValueError, RecursionError)


class BodyReader:
    """Of one JSON value."""

    def __init__(self, api: Api, usage: Usage) -> None:
        self._api = api
        self._usage = usage
        self._unread = bytearray()

    def hear(self, chunk: bytes) -> None:
        self._keep(chunk)

    def end(self) -> None:
        """Also for a response that broke off."""
        self._read(self._unread)

    def _keep(self, piece: bytes) -> None:
        room = _MAX_EVENT_BYTES - len(self._unread)
        self._unread += piece[:room]
        self._usage.chars += max(0, len(piece) - room)

    def _read(self, json: bytearray) -> None:
        try:
            self._api.read(self._usage, bytes(json.strip()))
        except _UNREADABLE:  # Half a surrogate pair, say.
            self._usage.chars += len(json)


class StreamReader(BodyReader):
    """Of server-sent events."""

    def __init__(self, api: Api, usage: Usage) -> None:
        super().__init__(api, usage)
        self._bare = bytearray()
        """Google breaks off a stream with an error that is in no event."""

    def hear(self, chunk: bytes) -> None:
        *ended, rest = chunk.split(b"\n")
        for piece in ended:
            self._keep(piece)
            self._end_line()
        self._keep(rest)
        if self._bare or self._unread.startswith(b"{"):
            self._read_bare()

    def end(self) -> None:
        self._end_line()

    def _end_line(self) -> None:
        line, self._unread = self._unread, bytearray()
        if line.startswith(b"data:"):
            self._bare.clear()
            self._read(line[5:])
        elif self._bare or line.startswith(b"{"):
            self._bare += line[: _MAX_BARE_BYTES - len(self._bare)]

    def _read_bare(self) -> None:
        if len(self._bare) + len(self._unread) < _MAX_BARE_BYTES:
            with suppress(*_UNREADABLE):  # The rest of it may be yet to come.
                self._api.read(trial := Usage(), bytes(self._bare + self._unread))
                if trial.failure:
                    self._usage.fail(trial.failure)
