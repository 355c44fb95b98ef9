"""The makers of models whose APIs the gateway fronts, and the variables that lead to each."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Provider:
    name: str
    key_variable: str
    url_variable: str
    default_url: str
    other_key_variables: tuple[str, ...] = ()
    """Where else its programs look for a key."""

    @property
    def key_variables(self) -> tuple[str, ...]:
        return (self.key_variable, *self.other_key_variables)


ANTHROPIC = Provider(
    name="anthropic",
    key_variable="ANTHROPIC_API_KEY",
    url_variable="ANTHROPIC_BASE_URL",
    default_url="https://api.anthropic.com",
    other_key_variables=("ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"),
)
OPENAI = Provider(
    name="openai",
    key_variable="OPENAI_API_KEY",
    url_variable="OPENAI_BASE_URL",
    default_url="https://api.openai.com/v1",
    other_key_variables=("CODEX_API_KEY",),
)
GOOGLE = Provider(
    name="google",
    key_variable="GEMINI_API_KEY",
    url_variable="GOOGLE_GEMINI_BASE_URL",
    default_url="https://generativelanguage.googleapis.com",
    other_key_variables=("GOOGLE_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY"),
)
PROVIDERS = (ANTHROPIC, OPENAI, GOOGLE)
