"""What the gateway needs to know of an API, and of the provider that serves it."""

from collections.abc import Callable
from dataclasses import dataclass

from hive_agent.gateway.usage import Failure, Usage
from swarm_host.config.providers import Provider


@dataclass(frozen=True)
class Api:
    route: str
    """A pattern of the method and path of its calls. A group `model` is the model's name."""
    read: Callable[[Usage, bytes], None]
    """Takes in one event, or a whole body. Raises `ValueError` for what is not the API's."""
    objection: Callable[[bytes], str | None] | None = None
    """Why a request could not be counted. With one, a request is held until it is whole."""


@dataclass(frozen=True)
class Front:
    """All that the gateway serves in one provider's name."""

    provider: Provider
    apis: tuple[Api, ...]
    free: str
    """A pattern of the routes that cost nothing."""
    key_headers: tuple[bytes, ...]
    read_error: Callable[[int, bytes], Failure]
    """From a status and its body. Raises `ValueError` for a body that is not the provider's."""
    error: Callable[[int, str], object]
    """The body of an error with this status and message."""
    logs_in: str | None = None
    """A pattern of the routes by which a program with no sandbox renews its own login."""
    parameters: tuple[str, ...] | None = None
    """If any are named, the only ones of a query that are passed on."""
    key_parameter: str | None = None
    """One that carries a key, which is sent in the first of `key_headers` instead."""
    headers_variable: str | None = None
    """It holds headers to add, with one `Name: value` on each line."""
    takes_client_certificate: bool = False
