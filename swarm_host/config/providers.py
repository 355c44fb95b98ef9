"""The makers of models whose APIs the gateway fronts, and the variables that lead to each."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Provider:
    name: str
    key_variable: str
    url_variable: str
    default_url: str
    gateway_path: str
    """Where in the gateway its base URL is."""
    other_key_variables: tuple[str, ...] = ()
    """Where else its programs look for a key."""
    token_variables: tuple[str, ...] = ()
    """Those that serve in place of a key, and are sent as a bearer token."""

    @property
    def key_variables(self) -> tuple[str, ...]:
        return (self.key_variable, *self.other_key_variables)

    def url_in(self, environment: Mapping[str, str]) -> str:
        return environment.get(self.url_variable, "").strip().rstrip("/") or self.default_url


ANTHROPIC = Provider(
    name="anthropic",
    key_variable="ANTHROPIC_API_KEY",
    url_variable="ANTHROPIC_BASE_URL",
    default_url="https://api.anthropic.com",
    gateway_path="",
    token_variables=("ANTHROPIC_AUTH_TOKEN",),
)
OPENAI = Provider(
    name="openai",
    key_variable="OPENAI_API_KEY",
    url_variable="OPENAI_BASE_URL",
    default_url="https://api.openai.com/v1",
    gateway_path="/openai/v1",
    other_key_variables=("CODEX_API_KEY",),
)
GOOGLE = Provider(
    name="google",
    key_variable="GEMINI_API_KEY",
    url_variable="GOOGLE_GEMINI_BASE_URL",
    default_url="https://generativelanguage.googleapis.com",
    gateway_path="/google",
    other_key_variables=("GOOGLE_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY"),
)
PROVIDERS = (ANTHROPIC, OPENAI, GOOGLE)
