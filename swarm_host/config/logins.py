"""The variables, hosts and files that make up a login to each provider, and to Claude's clouds."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from swarm_host.config.providers import ANTHROPIC, GOOGLE, OPENAI, Provider

NO_KEY = "none"
"""Stands in for a key at an endpoint that needs none."""


@dataclass(frozen=True)
class Login:
    """`urls`, `secrets` and `settings` are patterns of variables."""

    switches: tuple[str, ...]
    urls: tuple[str, ...]
    secrets: tuple[str, ...]
    settings: tuple[str, ...]
    keyless: Mapping[str, str]
    """What keeps Claude Code from looking for a login in the machine's files."""
    default_url: str = ""
    hosts: tuple[str, ...] = ()
    files: Mapping[str, str] = field(default_factory=dict)
    """The variables that name its files, and where in the user's home each is by default."""


TO_ANTHROPIC = Login(
    switches=(),
    urls=("ANTHROPIC_BASE_URL",),
    secrets=(
        *("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
        *("CLAUDE_CODE_OAUTH_*TOKEN*", "CLAUDE_CODE_API_KEY_FILE_DESCRIPTOR"),
        *("ANTHROPIC_PROFILE", "ANTHROPIC_IDENTITY_TOKEN*"),
    ),
    settings=(),
    keyless={"ANTHROPIC_API_KEY": NO_KEY},
    default_url=ANTHROPIC.default_url,
)
CLOUDS = (
    Login(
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
    Login(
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
    Login(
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


def _by_key(provider: Provider) -> Login:
    return Login(
        switches=(),
        urls=(provider.url_variable,),
        secrets=provider.key_variables,
        settings=(),
        keyless={provider.key_variable: NO_KEY},
        default_url=provider.default_url,
    )


LOGINS = {ANTHROPIC: TO_ANTHROPIC, OPENAI: _by_key(OPENAI), GOOGLE: _by_key(GOOGLE)}
