"""The alerts that an agent shows in its header."""

from collections.abc import Iterable

from hive_agent.core.wakeup import Wakeup
from swarm_wire.alerts import MAX_ALERTS, MAX_TEXT_CHARS, Alert
from swarm_wire.codec import encodable


class Alerts:
    """Each topic has one owner, who says anew what is wrong whenever it has looked."""

    def __init__(self) -> None:
        self.changed = Wakeup()
        self._by_topic: dict[tuple[str | None, str], list[Alert]] = {}

    @property
    def current(self) -> list[Alert]:
        return [alert for alerts in self._by_topic.values() for alert in alerts]

    def set(self, topic: str, *alerts: Alert | None, subagent: str | None = None) -> None:
        """Replaces the topic's alerts. With none, the cause has ended."""
        key, now = (subagent, topic), [alert for alert in alerts if alert]
        if now != self._by_topic.get(key, []):
            self._by_topic.pop(key, None)
            self._by_topic |= {key: now} if now else {}
            self.changed.notify()

    def end_those_of(self, subagent: str) -> None:
        for topic in [topic for owner, topic in self._by_topic if owner == subagent]:
            self.set(topic, subagent=subagent)


def for_header(alerts: Iterable[Alert | None]) -> tuple[Alert, ...]:
    distinct = list(dict.fromkeys(filter(None, alerts)))[:MAX_ALERTS]
    return tuple(Alert(one.code, fit(one.text), fit(one.mend)) for one in distinct)


def fit(text: str) -> str:
    return encodable(text[:MAX_TEXT_CHARS])
