"""Where a server listens."""

import errno
import socket
from dataclasses import dataclass

from swarm_wire.errors import SwarmError


class PortInUse(SwarmError):
    pass


@dataclass(frozen=True)
class Address:
    host: str
    port: int
    """0 is any that is free."""

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def local(self) -> "Address":
        """As a program on this machine reaches it."""
        return Address({"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host), self.port)

    def url(self, scheme: str) -> str:
        return f"{scheme}://{self.local()}"

    def listen(self, flag: str) -> socket.socket:
        """`flag` is the one that gives another port."""
        family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
        try:
            return socket.create_server((self.host, self.port), family=family)
        except OSError as error:
            if error.errno == errno.EADDRINUSE:
                mend = f"give another with {flag} (0 is any free port)"
                raise PortInUse(f"port {self.port} is in use", mend) from None
            raise SwarmError(f"cannot listen on {self}: {error.strerror}") from None

    def free(self, flag: str) -> "Address":
        """Checks that a server could listen here, and says on which port."""
        with self.listen(flag) as probe:
            found = Address(self.host, probe.getsockname()[1])
            if not self.port:
                # A closed connection lingers for a minute, in which the kernel gives nobody else
                # its port. A server that names the port still gets it.
                with socket.create_connection((found.local().host, found.port)):
                    probe.accept()[0].close()
            return found
