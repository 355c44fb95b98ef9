"""Which of the machine's model credentials an agent may use, as docs/guides/logging-in.md says.

`machine` is the environment of `hive-agent`. An agent's own variables are those in its `env`.
"""

import os
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from string import Template
from urllib.parse import urlsplit

from swarm_host.config.logins import CLOUDS, LOGINS, TO_ANTHROPIC, Login
from swarm_host.config.providers import ANTHROPIC, PROVIDERS, Provider
from swarm_host.config.schema import RunConfig

SENT_TO_ANY_ENDPOINT = ("ANTHROPIC_CUSTOM_HEADERS", "CLAUDE_CODE_CLIENT_*")
_FOR_CLAUDE = ("ANTHROPIC_*", "CLAUDE_*", "AWS_BEARER_TOKEN_BEDROCK")
FOR_ANY_MODEL = (*_FOR_CLAUDE, *(name for one in PROVIDERS for name in one.key_variables))
"""The variables that serve only to reach a model."""

NO_KEY_MEND = (
    "set ANTHROPIC_API_KEY where the agent runs, or in its `env`, and start it again; "
    "docs/guides/logging-in.md has the other ways to log in"
)
_STORED_LOGIN_MEND = (
    "a stored login stays out of the sandbox, so run `claude setup-token`, set "
    "CLAUDE_CODE_OAUTH_TOKEN to its token where the agent runs, and start it again"
)
_SUBSCRIPTION = "CLAUDE_CODE_OAUTH_TOKEN"
_SHORTEST_SECRET = 8


@dataclass(frozen=True)
class CloudAccess:
    """What a sandbox needs for a provider that the gateway cannot front."""

    hosts: tuple[str, ...] = ()
    files: Mapping[str, Path] = field(default_factory=dict)
    """By the variable that names each."""


def has_claudes_ways(config: RunConfig) -> bool:
    """Whether its program takes Claude Code's variables: its tokens, and its clouds' switches."""
    return config.kind.credentials.providers == (ANTHROPIC,)


def withheld(config: RunConfig, machine: Mapping[str, str]) -> list[str]:
    """The machine's variables that would go to the wrong endpoint, or beat the agent's own key."""
    elsewhere = _with_own_url(config, machine)
    with_own_key = [one for one in _logins(config) if _has(config.env, _keys(one, config))]
    # Claude Code may send one cloud's secret to another's endpoint. The gateway keeps them apart.
    all_of_them = elsewhere and has_claudes_ways(config)
    unwanted = _logins(config) if all_of_them else (*elsewhere, *with_own_key)
    patterns = [name for one in unwanted for name in one.secrets]
    if all_of_them or TO_ANTHROPIC in elsewhere:
        patterns += SENT_TO_ANY_ENDPOINT
    if TO_ANTHROPIC in (*elsewhere, *with_own_key) or not has_claudes_ways(config):
        patterns += [switch for cloud in CLOUDS for switch in cloud.switches]
    chosen = (*config.env, *config.pass_env)
    return [name for name in machine if matches(name, patterns) and not matches(name, chosen)]


def usable(config: RunConfig, machine: Mapping[str, str]) -> dict[str, str]:
    """The environment in which to look for the agent's endpoint and key."""
    hidden = withheld(config, machine)
    return {name: value for name, value in machine.items() if name not in hidden} | config.env


def placeholders(config: RunConfig, machine: Mapping[str, str]) -> dict[str, str]:
    """With these, Claude Code works at a keyless endpoint and sends no stored login to it."""
    environment, found = usable(config, machine), dict[str, str]()
    for login in _with_own_url(config, machine):
        if not _has(environment, login.secrets):
            found |= login.keyless
    return found


def keys(config: RunConfig, machine: Mapping[str, str], provider: Provider) -> dict[str, str]:
    """Those that the gateway may send to that provider, by their variables, the best first."""
    if provider not in config.kind.credentials.providers:
        return {}
    environment = usable(config, machine)
    names = (*provider.key_variables, *provider.token_variables)
    if has_claudes_ways(config):
        environment |= placeholders(config, machine)
        return _those_set(environment, (*names, _SUBSCRIPTION))
    keyless = {} if is_the_makers_own(config, machine, provider) else LOGINS[provider].keyless
    return _those_set(environment, names) or dict(keyless)


def has_a_key(config: RunConfig, machine: Mapping[str, str], provider: Provider) -> bool:
    """Or an endpoint that is not the maker's, and so may need none."""
    elsewhere = not is_the_makers_own(config, machine, provider)
    is_declared = provider in config.kind.credentials.providers
    return is_declared and (elsewhere or bool(keys(config, machine, provider)))


def is_the_makers_own(config: RunConfig, machine: Mapping[str, str], provider: Provider) -> bool:
    return provider.url_in({**machine, **config.env}) == provider.default_url


def for_its_model(config: RunConfig) -> list[str]:
    """Patterns of the variables that serve only to reach the agent's model."""
    logins = [LOGINS[provider] for provider in config.kind.credentials.providers]
    return [*_FOR_CLAUDE, *(name for login in logins for name in (*login.secrets, *login.urls))]


def cloud_variables(config: RunConfig, machine: Mapping[str, str]) -> list[str]:
    """Patterns of what the clouds that are switched on need."""
    clouds = _switched_on(config, machine)
    return [name for cloud in clouds for name in (*cloud.secrets, *cloud.settings)]


def cloud_secrets(config: RunConfig, machine: Mapping[str, str]) -> list[str]:
    return [name for cloud in _switched_on(config, machine) for name in cloud.secrets]


def cloud_access(config: RunConfig, machine: Mapping[str, str]) -> CloudAccess:
    environment, hosts, files = usable(config, machine), list[str](), dict[str, Path]()
    for cloud in _switched_on(config, machine):
        known = {"AWS_REGION": environment.get("AWS_DEFAULT_REGION", "us-east-1")} | environment
        hosts += (Template(host).safe_substitute(known).lower() for host in cloud.hosts)
        urls = (urlsplit(url) for name, url in environment.items() if matches(name, cloud.urls))
        hosts += (url.netloc.rpartition("@")[2].lower() for url in urls if url.netloc)
        from_home = cloud not in _with_own_url(config, machine)
        for variable, usual in cloud.files.items():
            at_home = from_home and usual and f"{environment.get('HOME')}/{usual}"
            if (name := environment.get(variable) or at_home) and os.path.isfile(name):  # noqa: PTH113
                files[variable] = Path(name).absolute()
    return CloudAccess(tuple(hosts), files)


def uses_a_cloud(config: RunConfig, machine: Mapping[str, str]) -> bool:
    return config.kind.credentials.as_claude_code and bool(_switched_on(config, machine))


def is_secret(key: str) -> bool:
    """A shorter one is a word for a local server, which any text may hold by chance."""
    return len(key) >= _SHORTEST_SECRET


def stand_in(variable: str) -> str:
    """What a program gets in place of that key."""
    return f"the-gateway-adds-{variable.lower()}"


def can_log_in(
    config: RunConfig, machine: Mapping[str, str], *, stored_login: bool = False
) -> bool:
    """Whether the agent has anything to log in with, or needs nothing. It may still be refused."""
    environment, declared = usable(config, machine), config.kind.credentials
    if not has_claudes_ways(config):
        return any(has_a_key(config, machine, provider) for provider in declared.providers)
    if not declared.as_claude_code:
        return not declared.any_of or _has(environment, declared.any_of)
    environment |= placeholders(config, machine)
    # A cloud may know the machine by its role, and a settings file may name a key helper.
    unseen = stored_login or bool(_switched_on(config, machine) or config.setting_sources)
    return unseen or _has(environment, TO_ANTHROPIC.secrets)


def mend_for_no_key(config: RunConfig, machine: Mapping[str, str], *, isolated: bool) -> str | None:
    """None if it has a way to log in. An `isolated` agent sees none of the user's files."""
    is_claude = config.kind.credentials.as_claude_code
    stored = is_claude and may_have_stored_login(config, machine)
    if is_claude and isolated:
        if keys(config, machine, ANTHROPIC) or _switched_on(config, machine):
            return None
        return _STORED_LOGIN_MEND if stored else NO_KEY_MEND
    if can_log_in(config, machine, stored_login=stored):
        return None
    if has_claudes_ways(config):
        return NO_KEY_MEND
    first, *others = (provider.key_variable for provider in config.kind.credentials.providers)
    instead = f" (or {' or '.join(others)})" if others else ""
    return (
        f"run `export {first}=...`{instead} where the agent runs, or put it in its `env`, and "
        "start it again"
    )


def may_have_stored_login(config: RunConfig, machine: Mapping[str, str]) -> bool:
    """Looks at Claude Code's files. On macOS the login is in the keychain, which it cannot see."""
    environment = {**machine, **config.env}
    home, folder = Path(environment.get("HOME", "/")), environment.get("CLAUDE_CONFIG_DIR")
    try:
        return (
            sys.platform == "darwin"
            or Path(folder or home / ".claude", ".credentials.json").exists()
            or b'"primaryApiKey"' in Path(folder or home, ".claude.json").read_bytes()
        )
    except OSError:
        return False


def _logins(config: RunConfig) -> tuple[Login, ...]:
    declared = tuple(LOGINS[provider] for provider in config.kind.credentials.providers)
    return (*declared, *CLOUDS) if has_claudes_ways(config) else declared


def _with_own_url(config: RunConfig, machine: Mapping[str, str]) -> list[Login]:
    """Those that the agent uses at another address than the machine does."""

    def differs(name: str, login: Login) -> bool:
        own, usual = (one.get(name, "").strip().rstrip("/") for one in (config.env, machine))
        return (own or login.default_url) != (usual or login.default_url)

    return [
        login
        for login in _logins(config)
        if any(matches(name, login.urls) and differs(name, login) for name in config.env)
    ]


def _keys(login: Login, config: RunConfig) -> tuple[str, ...]:
    """Those that the agent's harness can use."""
    if login is TO_ANTHROPIC and (declared := config.kind.credentials.any_of):
        return tuple(key for key in declared if matches(key, login.secrets))
    return login.secrets


def _switched_on(config: RunConfig, machine: Mapping[str, str]) -> list[Login]:
    environment = usable(config, machine)

    def is_on(switch: str) -> bool:
        return environment.get(switch, "").strip().lower() in ("1", "true", "yes", "on")

    return [login for login in _logins(config) if any(map(is_on, login.switches))]


def _those_set(environment: Mapping[str, str], names: Iterable[str]) -> dict[str, str]:
    return {name: value for name in names if (value := environment.get(name, "").strip())}


def _has(environment: Mapping[str, str], patterns: Iterable[str]) -> bool:
    return any(value.strip() and matches(name, patterns) for name, value in environment.items())


def matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)
