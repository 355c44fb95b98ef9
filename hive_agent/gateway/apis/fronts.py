"""The providers that the gateway fronts."""

from hive_agent.gateway.apis import chat_completions, gemini, messages, openai_errors, responses
from hive_agent.gateway.apis.api import Front
from swarm_host.config.providers import ANTHROPIC, GOOGLE, OPENAI

_MODELS = r"models(/\w[\w.:@-]*)?"

FRONTS = {
    front.provider: front
    for front in (
        Front(
            provider=ANTHROPIC,
            apis=(messages.API,),
            free=rf"POST /v1/messages/count_tokens|GET /v1/{_MODELS}",
            logs_in=r"POST /v1/oauth/token",
            key_headers=(b"x-api-key", b"authorization"),
            read_error=messages.read_error,
            error=messages.error,
            headers_variable="ANTHROPIC_CUSTOM_HEADERS",
            takes_client_certificate=True,
        ),
        Front(
            provider=OPENAI,
            apis=(responses.API, chat_completions.API),
            free=rf"POST /responses/input_tokens|GET /{_MODELS}",
            key_headers=(b"authorization", b"api-key"),
            read_error=openai_errors.read_error,
            error=openai_errors.error,
        ),
        Front(
            provider=GOOGLE,
            apis=(gemini.API,),
            free=rf"POST {gemini.MODEL}:countTokens|GET {gemini.VERSION}/models(/\w[\w.-]*)?",
            key_headers=(b"x-goog-api-key", b"authorization"),
            read_error=gemini.read_error,
            error=gemini.error,
            # Others can carry a login, change the method, or leave the counts out.
            parameters=("alt", "pageSize", "pageToken"),
            key_parameter="key",
        ),
    )
}


def find(path: str) -> tuple[Front, str]:
    """Whose path it is, and what follows that provider's base URL."""
    for provider, front in FRONTS.items():
        if provider.gateway_path and path.startswith(f"{provider.gateway_path}/"):
            return front, path.removeprefix(provider.gateway_path)
    return FRONTS[ANTHROPIC], path
