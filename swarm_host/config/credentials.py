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

from swarm_host.config.schema import RunConfig

DEFAULT_URL = "https://api.anthropic.com"
NO_KEY = "none"
"""Stands in for a key at an endpoint that needs none."""
NO_KEY_MEND = (
    "set ANTHROPIC_API_KEY where the agent runs, or in its `env`, and start it again; "
    "docs/guides/logging-in.md has the other ways to log in"
)
_STORED_LOGIN_MEND = (
    "a stored login stays out of the sandbox, so run `claude setup-token`, set "
    "CLAUDE_CODE_OAUTH_TOKEN to its token where the agent runs, and start it again"
)
_FRONTED = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN")


@dataclass(frozen=True)
class CloudAccess:
    """What a sandbox needs for a provider that the gateway cannot front."""

    hosts: tuple[str, ...] = ()
    files: Mapping[str, Path] = field(default_factory=dict)
    """By the variable that names each."""


@dataclass(frozen=True)
class _Provider:
    """`urls`, `secrets` and `settings` are patterns of variables."""

    switches: tuple[str, ...]
    urls: tuple[str, ...]
    secrets: tuple[str, ...]
    settings: tuple[str, ...]
    keyless: Mapping[str, str]
    """What keeps Claude Code from looking for a login in the machine's files."""
    hosts: tuple[str, ...] = ()
    files: Mapping[str, str] = field(default_factory=dict)
    """The variables that name its files, and where in the user's home each is by default."""


_ANTHROPIC = _Provider(
    switches=(),
    urls=("ANTHROPIC_BASE_URL",),
    secrets=(
        *("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
        *("CLAUDE_CODE_OAUTH_*TOKEN*", "CLAUDE_CODE_API_KEY_FILE_DESCRIPTOR"),
        *("ANTHROPIC_PROFILE", "ANTHROPIC_IDENTITY_TOKEN*"),
    ),
    settings=(),
    keyless={"ANTHROPIC_API_KEY": NO_KEY},
)
_CLOUDS = (
    _Provider(
        switches=tuple(f"CLAUDE_CODE_USE_{one}" for one in ("BEDROCK", "MANTLE", "ANTHROPIC_AWS")),
        urls=("ANTHROPIC_BEDROCK_*BASE_URL", "ANTHROPIC_AWS_BASE_URL"),
        secrets=(
            *("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_PROFILE"),
            *("AWS_BEARER_TOKEN_BEDROCK", "AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CONTAINER_*"),
            *("AWS_SHARED_CREDENTIALS_FILE", "ANTHROPIC_AWS_API_KEY"),
        ),
        settings=("AWS_*",),
        keyless={
            f"CLAUDE_CODE_SKIP_{one}_AUTH": "1" for one in ("BEDROCK", "MANTLE", "ANTHROPIC_AWS")
        },
        hosts=(
            *("bedrock.$AWS_REGION.amazonaws.com", "bedrock-runtime.$AWS_REGION.amazonaws.com"),
            *("sts.$AWS_REGION.amazonaws.com", "sts.amazonaws.com"),
            *("bedrock-mantle.$AWS_REGION.api.aws", "aws-external-anthropic.$AWS_REGION.api.aws"),
        ),
        files={
            "AWS_SHARED_CREDENTIALS_FILE": ".aws/credentials",
            "AWS_CONFIG_FILE": ".aws/config",
            "AWS_WEB_IDENTITY_TOKEN_FILE": "",
            "AWS_CA_BUNDLE": "",
        },
    ),
    _Provider(
        switches=("CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD"),
        urls=("ANTHROPIC_VERTEX_BASE_URL", "ANTHROPIC_GOOGLE_CLOUD_BASE_URL"),
        secrets=("GOOGLE_APPLICATION_CREDENTIALS", "CLOUDSDK_AUTH_*", "CLOUDSDK_CONFIG"),
        settings=(
            *("CLOUD_ML_REGION", "VERTEX_REGION_*"),
            *("GOOGLE_CLOUD_*", "GCLOUD_PROJECT", "CLOUDSDK_*"),
        ),
        keyless={
            f"CLAUDE_CODE_SKIP_{one}_AUTH": "1" for one in ("VERTEX", "ANTHROPIC_GOOGLE_CLOUD")
        },
        hosts=tuple(f"{name}.googleapis.com" for name in ("*aiplatform", "oauth2", "sts")),
        files={
            "GOOGLE_APPLICATION_CREDENTIALS": ".config/gcloud/application_default_credentials.json"
        },
    ),
    _Provider(
        switches=("CLAUDE_CODE_USE_FOUNDRY",),
        urls=("ANTHROPIC_FOUNDRY_BASE_URL",),
        secrets=(
            *("ANTHROPIC_FOUNDRY_API_KEY", "ANTHROPIC_FOUNDRY_AUTH_TOKEN"),
            *("AZURE_CLIENT_SECRET", "AZURE_CLIENT_CERTIFICATE_*", "AZURE_FEDERATED_TOKEN_FILE"),
            *("AZURE_PASSWORD", "IDENTITY_HEADER", "MSI_SECRET"),
        ),
        settings=("AZURE_*", "IDENTITY_ENDPOINT", "MSI_ENDPOINT"),
        keyless={"CLAUDE_CODE_SKIP_FOUNDRY_AUTH": "1"},
        hosts=("$ANTHROPIC_FOUNDRY_RESOURCE.services.ai.azure.com", "login.microsoftonline.com"),
        files={"AZURE_CLIENT_CERTIFICATE_PATH": "", "AZURE_FEDERATED_TOKEN_FILE": ""},
    ),
)
_PROVIDERS = (_ANTHROPIC, *_CLOUDS)
SENT_TO_ANY_ENDPOINT = ("ANTHROPIC_CUSTOM_HEADERS", "CLAUDE_CODE_CLIENT_*")

FOR_THE_MODEL = ("ANTHROPIC_*", "CLAUDE_*", "AWS_BEARER_TOKEN_BEDROCK")
"""The variables that serve only to reach a model."""


def withheld(config: RunConfig, machine: Mapping[str, str]) -> list[str]:
    """The machine's variables that would go to the wrong endpoint, or beat the agent's own key."""
    elsewhere = _with_own_url(config, machine)
    with_own_key = [one for one in _PROVIDERS if _has(config.env, _keys(one, config))]
    patterns = [name for one in (_PROVIDERS if elsewhere else with_own_key) for name in one.secrets]
    if elsewhere:
        patterns += SENT_TO_ANY_ENDPOINT
    if _ANTHROPIC in elsewhere or _ANTHROPIC in with_own_key:
        patterns += [switch for cloud in _CLOUDS for switch in cloud.switches]
    chosen = (*config.env, *config.pass_env)
    return [name for name in machine if matches(name, patterns) and not matches(name, chosen)]


def usable(config: RunConfig, machine: Mapping[str, str]) -> dict[str, str]:
    """The environment in which to look for the agent's endpoint and key."""
    hidden = withheld(config, machine)
    return {name: value for name, value in machine.items() if name not in hidden} | config.env


def placeholders(config: RunConfig, machine: Mapping[str, str]) -> dict[str, str]:
    """With these, Claude Code works at a keyless endpoint and sends no stored login to it."""
    environment, found = usable(config, machine), dict[str, str]()
    for provider in _with_own_url(config, machine):
        if not _has(environment, provider.secrets):
            found |= provider.keyless
    return found


def cloud_variables(config: RunConfig, machine: Mapping[str, str]) -> list[str]:
    """Patterns of what the clouds that are switched on need."""
    clouds = _switched_on(usable(config, machine))
    return [name for cloud in clouds for name in (*cloud.secrets, *cloud.settings)]


def cloud_secrets(config: RunConfig, machine: Mapping[str, str]) -> list[str]:
    return [name for cloud in _switched_on(usable(config, machine)) for name in cloud.secrets]


def cloud_access(config: RunConfig, machine: Mapping[str, str]) -> CloudAccess:
    environment, hosts, files = usable(config, machine), list[str](), dict[str, Path]()
    for cloud in _switched_on(environment):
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
    return config.kind.credentials.as_claude_code and bool(_switched_on(usable(config, machine)))


def fronted_keys(environment: Mapping[str, str]) -> list[str]:
    """Those of its variables that the gateway keeps to itself."""
    return [name for name in _FRONTED if environment.get(name, "").strip()]


def stand_in(variable: str) -> str:
    """What a program gets in place of that key."""
    return f"the-gateway-adds-{variable.lower()}"


def can_log_in(
    config: RunConfig, machine: Mapping[str, str], *, stored_login: bool = False
) -> bool:
    """Whether the agent has anything to log in with, or needs nothing. It may still be refused."""
    environment = usable(config, machine)
    if not (declared := config.kind.credentials).as_claude_code:
        return not declared.any_of or _has(environment, declared.any_of)
    environment |= placeholders(config, machine)
    # A cloud may know the machine by its role, and a settings file may name a key helper.
    unseen = stored_login or bool(_switched_on(environment) or config.setting_sources)
    return unseen or _has(environment, _ANTHROPIC.secrets)


def mend_for_no_key(config: RunConfig, machine: Mapping[str, str], *, isolated: bool) -> str | None:
    """None if it has a way to log in. An `isolated` agent sees none of the user's files."""
    is_claude = config.kind.credentials.as_claude_code
    stored = is_claude and may_have_stored_login(config, machine)
    if is_claude and isolated:
        environment = usable(config, machine) | placeholders(config, machine)
        if fronted_keys(environment) or _switched_on(environment):
            return None
        return _STORED_LOGIN_MEND if stored else NO_KEY_MEND
    return None if can_log_in(config, machine, stored_login=stored) else NO_KEY_MEND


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


def _with_own_url(config: RunConfig, machine: Mapping[str, str]) -> list[_Provider]:
    """The providers that the agent reaches at another address than the machine does."""

    def url(name: str, environment: Mapping[str, str]) -> str:
        default = DEFAULT_URL if name in _ANTHROPIC.urls else ""
        return environment.get(name, "").strip().rstrip("/") or default

    own = [name for name in config.env if url(name, config.env) != url(name, machine)]
    return [one for one in _PROVIDERS if any(matches(name, one.urls) for name in own)]


def _keys(provider: _Provider, config: RunConfig) -> tuple[str, ...]:
    """Those that the agent's harness can use."""
    if provider is _ANTHROPIC and (declared := config.kind.credentials.any_of):
        return tuple(key for key in declared if matches(key, provider.secrets))
    return provider.secrets


def _switched_on(environment: Mapping[str, str]) -> list[_Provider]:
    def is_on(switch: str) -> bool:
        return environment.get(switch, "").strip().lower() in ("1", "true", "yes", "on")

    return [cloud for cloud in _CLOUDS if any(map(is_on, cloud.switches))]


def _has(environment: Mapping[str, str], patterns: Iterable[str]) -> bool:
    return any(value.strip() and matches(name, patterns) for name, value in environment.items())


def matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)
