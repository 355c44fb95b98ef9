"""What follows from how a turn ended."""

from datetime import UTC, datetime, timedelta

import pytest

from hive_agent.turn.transitions import park_until

NOW = datetime(2027, 1, 4, 23, 59, tzinfo=UTC)


@pytest.mark.parametrize("reset", [None, NOW - timedelta(hours=1), NOW + timedelta(days=400)])
def test_a_park_is_jittered_and_bounded_whatever_reset_the_provider_names(reset):
    ends = {park_until(NOW, 50, reset) for _ in range(20)}
    assert len(ends) > 1
    assert NOW + timedelta(minutes=3) < min(ends) <= max(ends) < NOW + timedelta(days=7, minutes=2)
