"""What a harness's children are given, and the tether that ends them with the agent."""

from collections.abc import Iterable

from swarm_host import tether
from swarm_host.config_schema import RunConfig

_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")
_ALLOWED = (
    *("PATH", "HOME", "LANG", "LANGUAGE", "LC_*", "TZ"),
    *_PROXIES,
    *map(str.lower, _PROXIES),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS"),
    *("ANTHROPIC_*", "CLAUDE_*"),
)


def tethered(program: list[str], config: RunConfig, also: Iterable[str] = ()) -> list[str]:
    """The command line that runs `program` with only the allowed variables, and `also`."""
    return [*tether.tree_prefix([*_ALLOWED, *config.env, *config.pass_env, *also]), *program]
