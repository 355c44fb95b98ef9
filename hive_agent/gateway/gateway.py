"""One agent's gateway, which all of its programs share."""

import os
import secrets
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Protocol

from hive_agent.core.metered import Metered
from hive_agent.gateway.calls import CallReport, ModelCalls
from swarm_host.config import credentials
from swarm_host.config.providers import ANTHROPIC, Provider
from swarm_host.config.schema import RunConfig
from swarm_wire.agent_mail import Origin

if TYPE_CHECKING:
    from hive_agent.gateway.network import Network
    from hive_agent.gateway.upstream import Upstream


class HostPermits(Protocol):
    @property
    def rules(self) -> Sequence[str]:
        """All that the agent may reach just now."""

    def ask(self, rule: str, origin: Origin) -> str:
        """Returns at once, with a sentence on what will become of it."""


class Gateway:
    def __init__(self, config: RunConfig, permits: HostPermits) -> None:
        self._config = config
        self.permits = permits
        self.calls = ModelCalls(config)
        self.providers = config.kind.credentials.providers
        self._upstreams: dict[Provider, Upstream] = {}

    def upstream_of(self, provider: Provider) -> "Upstream":
        from hive_agent.gateway.apis.fronts import FRONTS
        from hive_agent.gateway.upstream import Upstream

        if provider not in self._upstreams:
            variables = credentials.usable(self._config, os.environ)
            keys = credentials.keys(self._config, os.environ, provider)
            self._upstreams[provider] = Upstream(FRONTS[provider], variables, keys)
        return self._upstreams[provider]

    @cached_property
    def network(self) -> "Network":
        """For the proxy. A corporate one may ask for the certificate that Claude Code has."""
        from hive_agent.gateway.network import Network

        return Network(
            credentials.usable(self._config, os.environ),
            with_client_certificate=credentials.has_claudes_ways(self._config),
        )

    async def close(self) -> None:
        for upstream in list(self._upstreams.values()):
            await upstream.close()
        if "network" in vars(self):
            await self.network.close()


@dataclass
class Session:
    """What one program, and all that it starts, may do through the gateway."""

    gateway: Gateway
    own_rules: Sequence[str]
    has_a_model: bool
    isolated: bool
    """If not, it has the machine's network, and may log in by itself."""
    own_loopback: bool
    """If not, other users can reach its port."""
    port: int = 0
    meter: Metered | None = None
    """None between turns."""
    origin: Origin = Origin.OWNER
    on_refusal: Callable[[str], None] = lambda _: None
    on_call: Callable[[CallReport], None] = lambda _: None
    """Told once of each call that costs, before the program can know how it went. It is not told
    of one that the program hangs up on."""
    own_header: str | None = None
    """If set, `on_call` is told only of calls that have it, and so of none that a command makes."""
    heard_at: float = field(default_factory=time.monotonic)
    """When such a call last began, or brought anything."""
    calls_in_flight: int = 0
    token: str = field(default_factory=lambda: secrets.token_hex(12))

    @property
    def rules(self) -> list[str]:
        return [*self.own_rules, *self.gateway.permits.rules]

    @property
    def model_url(self) -> str:
        return self.url_of(ANTHROPIC)

    def url_of(self, provider: Provider) -> str:
        """What stands in for its base URL."""
        return f"http://127.0.0.1:{self.port}/{self.token}{provider.gateway_path}"

    @property
    def proxy_url(self) -> str:
        login = "" if self.own_loopback else f"hive:{self.token}@"
        return f"http://{login}127.0.0.1:{self.port}"
