"""The variables that an agent's programs get. No model key that the gateway can add is one."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from hive_agent.core.spec import Spec
from hive_agent.sandbox import toolchains
from hive_agent.sandbox.policy import user_home
from swarm_host.config import credentials
from swarm_host.config.credentials import matches
from swarm_host.config.logins import LOGINS
from swarm_host.config.providers import ANTHROPIC, Provider
from swarm_host.config.schema import RunConfig

_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")
_NAME_FILES = (
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "NIX_SSL_CERT_FILE"),
    *("GIT_SSL_CAINFO", "GIT_SSL_CAPATH", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"),
)
_ALLOWED = (
    *("PATH", "HOME", "USER", "LOGNAME", "TMPDIR"),
    *("LANG", "LANGUAGE", "LC_*", "LOCALE_ARCHIVE*", "TZ", "TZDIR"),
    *(*_PROXIES, *map(str.lower, _PROXIES), *_NAME_FILES),
    *("DO_NOT_TRACK", "DISABLE_TELEMETRY", "DISABLE_ERROR_REPORTING", "DISABLE_GROWTHBOOK"),
    *("DISABLE_AUTOUPDATER", "DISABLE_BUG_COMMAND", "DISABLE_FEEDBACK_COMMAND"),
)
_ANOTHER_SECRET = re.compile(r"(ANTHROPIC|CLAUDE)_.*(KEY|TOKEN|SECRET|PASS\w*|PROFILE)(_.*)?")
_OWN_LOOPBACK = "localhost,127.0.0.1,::1"


def without_a_model(config: RunConfig) -> dict[str, str]:
    everything = os.environ | config.env
    chosen = _pick(everything, (*_ALLOWED, *config.env))
    chosen = _drop(chosen, credentials.cloud_secrets(config, os.environ))
    chosen = _drop(chosen | _pick(everything, config.pass_env), credentials.for_its_model(config))
    return chosen if credentials.has_claudes_ways(config) else _with_no_copy(config, chosen)


def with_a_model(
    config: RunConfig, url_of: Callable[[Provider], str], *, isolated: bool
) -> dict[str, str]:
    """`url_of` gives each provider's place in the gateway."""
    providers = config.kind.credentials.providers
    cloud = credentials.cloud_variables(config, os.environ)
    patterns = (*_ALLOWED, *config.kind.credentials.passed_on, *cloud, *config.env)
    chosen = _pick(credentials.usable(config, os.environ), (*patterns, *config.pass_env))
    if credentials.has_claudes_ways(config):
        chosen |= credentials.placeholders(config, os.environ)
        keyed = [name for name in credentials.keys(config, os.environ, ANTHROPIC) if name in chosen]
    else:
        secrets = [name for provider in providers for name in LOGINS[provider].secrets]
        chosen = _with_no_copy(config, _drop(chosen, secrets))
        keyed = [one.key_variable for one in providers if credentials.keys(config, os.environ, one)]
    if not cloud:
        chosen = _drop(chosen, credentials.SENT_TO_ANY_ENDPOINT)
    if isolated:
        chosen = {
            name: value
            for name, value in chosen.items()
            if matches(name, cloud) or not _ANOTHER_SECRET.fullmatch(name)
        }
        chosen.pop("CLAUDE_CONFIG_DIR", None)
    elif any(chosen.get(name) or chosen.get(name.lower()) for name in _PROXIES):
        theirs = chosen.get("no_proxy") or chosen.get("NO_PROXY")
        chosen |= dict.fromkeys(
            ("NO_PROXY", "no_proxy"), ",".join(filter(None, (theirs, "127.0.0.1")))
        )
    stand_ins = {name: credentials.stand_in(name) for name in keyed}
    return chosen | stand_ins | {one.url_variable: url_of(one) for one in providers}


def in_the_sandbox(spec: Spec, proxy_url: str, tmp: Path, excludes: Path) -> dict[str, str]:
    """Those that it sets on top of the others."""
    proxies = dict.fromkeys(_PROXIES, proxy_url) | {"NO_PROXY": _OWN_LOOPBACK}
    identity = {"NAME": spec.name, "EMAIL": f"{spec.name}@hive-swarm.invalid"}
    # A folder may be another user's, and the user's key for signing is out of reach.
    git = {"safe.directory": "*", "commit.gpgSign": "false", "tag.gpgSign": "false"}
    git["core.excludesFile"] = str(excludes)
    defaults = {
        **toolchains.managed(user_home())[1],
        **{
            f"GIT_{who}_{key}": one
            for who in ("AUTHOR", "COMMITTER")
            for key, one in identity.items()
        },
        # Each look for an update would be a question for the operator.
        "NPM_CONFIG_UPDATE_NOTIFIER": "false",
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "GIT_CONFIG_COUNT": str(len(git)),
        **{f"GIT_CONFIG_KEY_{number}": key for number, key in enumerate(git)},
        **{f"GIT_CONFIG_VALUE_{number}": value for number, value in enumerate(git.values())},
    }
    return {
        **{name: value for name, value in defaults.items() if name not in spec.config.env},
        **proxies,
        **{name.lower(): value for name, value in proxies.items()},
        "NODE_USE_ENV_PROXY": "1",
        "HOME": str(spec.home),
        "TMPDIR": str(tmp),
    }


def certificate_files(variables: Mapping[str, str]) -> list[Path]:
    return [Path(variables[name]) for name in _NAME_FILES if variables.get(name, "")[:1] == "/"]


def _with_no_copy(config: RunConfig, variables: dict[str, str]) -> dict[str, str]:
    """A key that is also in a variable of another name becomes its stand-in there."""
    for provider in config.kind.credentials.providers:
        stand_in = credentials.stand_in(provider.key_variable)
        names = (*provider.key_variables, *provider.token_variables)
        keys = (one.get(name, "").strip() for one in (os.environ, config.env) for name in names)
        for key in filter(credentials.is_secret, keys):
            variables = {name: value.replace(key, stand_in) for name, value in variables.items()}
    return variables


def _pick(variables: Mapping[str, str], patterns: Iterable[str]) -> dict[str, str]:
    return {name: value for name, value in variables.items() if matches(name, patterns)}


def _drop(variables: Mapping[str, str], patterns: Iterable[str]) -> dict[str, str]:
    return {name: value for name, value in variables.items() if not matches(name, patterns)}
