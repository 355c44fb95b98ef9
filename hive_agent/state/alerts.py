"""The alerts that an agent shows in its header."""

from collections.abc import Iterable

from hive_agent.core.wakeup import Wakeup
from swarm_wire.alerts import MAX_ALERTS, MAX_TEXT_CHARS, Alert
from swarm_wire.codec import encodable


class Alerts:
    """Each topic has one owner, who says anew what is wrong whenever it has looked."""

    def __init__(self) -> None:
        self.changed = Wakeup()
        self._by_topic: dict[str, list[Alert]] = {}

    @property
    def current(self) -> list[Alert]:
        return [alert for alerts in self._by_topic.values() for alert in alerts]

    def set(self, topic: str, *alerts: Alert | None) -> None:
        """Replaces the topic's alerts. With none, the cause has ended."""
        now = [alert for alert in alerts if alert]
        if now != self._by_topic.get(topic, []):
            self._by_topic.pop(topic, None)
            self._by_topic |= {topic: now} if now else {}
            self.changed.notify()


def for_header(alerts: Iterable[Alert | None]) -> tuple[Alert, ...]:
    distinct = list(dict.fromkeys(filter(None, alerts)))[:MAX_ALERTS]
    return tuple(Alert(one.code, fit(one.text), fit(one.mend)) for one in distinct)


def fit(text: str) -> str:
    return encodable(text[:MAX_TEXT_CHARS])
