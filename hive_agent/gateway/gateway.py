"""One agent's gateway, which all of its programs share."""

import os
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Protocol

from hive_agent.core.metered import Metered
from hive_agent.gateway.calls import ModelCalls
from swarm_host.config import credentials
from swarm_host.config.schema import RunConfig
from swarm_wire.agent_mail import Origin

if TYPE_CHECKING:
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

    @cached_property
    def upstream(self) -> "Upstream":
        from hive_agent.gateway.upstream import Upstream

        config = self._config
        variables = credentials.usable(config, os.environ)
        return Upstream(variables | credentials.placeholders(config, os.environ))

    async def close(self) -> None:
        if "upstream" in vars(self):
            await self.upstream.close()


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
    token: str = field(default_factory=lambda: secrets.token_hex(12))

    @property
    def rules(self) -> list[str]:
        return [*self.own_rules, *self.gateway.permits.rules]

    @property
    def model_url(self) -> str:
        return f"http://127.0.0.1:{self.port}/{self.token}"

    @property
    def proxy_url(self) -> str:
        login = "" if self.own_loopback else f"hive:{self.token}@"
        return f"http://{login}127.0.0.1:{self.port}"
