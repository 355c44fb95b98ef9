"""One provider's endpoint, and the keys that go to it and to no other."""

from collections.abc import Mapping

from hive_agent.gateway.apis.api import Front
from hive_agent.gateway.http_server import Headers
from hive_agent.gateway.network import Network
from swarm_host.config import credentials


class Upstream(Network):
    def __init__(self, front: Front, variables: Mapping[str, str], keys: Mapping[str, str]) -> None:
        """`keys` are by their variables, with the preferred one first."""
        super().__init__(variables, with_client_certificate=front.takes_client_certificate)
        self._front = front
        self._keys = keys
        self.base_url = front.provider.url_in(variables)
        self.host = self.base_url.partition("//")[2].rpartition("@")[2]
        custom = self._get(front.headers_variable) if front.headers_variable else ""
        lines = (line.partition(":") for line in custom.split("\n"))
        self.custom_headers = {name.strip(): one.strip() for name, colon, one in lines if colon}

    def with_the_key(self, headers: Headers, *, own_keys_too: bool) -> Headers:
        """Each stand-in becomes its key, so the client's choice among them holds."""
        custom = [
            (name.lower().encode(), one.encode()) for name, one in self.custom_headers.items()
        ]
        sent = []
        for name, value in (pair for pair in headers if pair[0] not in dict(custom)):
            if name not in self._front.key_headers:
                sent.append((name, value))
            elif real := self._in_place_of(name, value):
                sent.append(real)
            elif own_keys_too:
                sent.append((name, value))
        return [*sent, *custom]

    def without_the_key(self, text: bytes) -> bytes:
        """An error may quote it, as Google's does for a key that is suspended."""
        for variable, key in self._keys.items():
            if credentials.is_secret(key):
                text = text.replace(key.encode(), credentials.stand_in(variable).encode())
        return text

    def _in_place_of(self, name: bytes, value: bytes) -> tuple[bytes, bytes] | None:
        provider, (scheme, space, given) = self._front.provider, value.rpartition(b" ")
        for variable, key in self._keys.items():
            if given == credentials.stand_in(variable).encode():
                return name, scheme + space + key.encode()
        if not self._keys or given != credentials.stand_in(provider.key_variable).encode():
            return None
        variable, key = next(iter(self._keys.items()))  # It is set under another of its names.
        if variable in provider.key_variables:
            return name, scheme + space + key.encode()
        return b"authorization", b"Bearer " + key.encode()
