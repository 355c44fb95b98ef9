"""Whose fault an error from a model's endpoint is."""

import pytest

from hive_agent.harness.failures import failure
from hive_agent.harness.protocol import Ending


@pytest.mark.parametrize(
    ("status", "text", "ending"),
    [
        (400, "prompt is too long: 9 tokens > 8 maximum", Ending.OVERFLOW),
        (400, "request (9 tokens) exceeds the available context size (8 tokens)", Ending.OVERFLOW),
        (413, "Request too large", Ending.OVERFLOW),
        (429, "This would exceed your context rate limit", Ending.OUTAGE),
        (400, "Your credit balance is too low", Ending.OUTAGE),
        (400, "messages.0: not valid", Ending.FAILED),
    ],
)
def test_an_error_is_blamed_on_the_conversation_the_provider_or_the_mail(status, text, ending):
    assert failure(text, status).ending is ending
