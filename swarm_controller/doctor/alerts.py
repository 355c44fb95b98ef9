"""The agents' alerts, as findings."""

from collections.abc import Iterator

from swarm_controller.doctor.finding import Finding, Level
from swarm_controller.views.status import AgentStatus
from swarm_wire.alerts import AlertCode

_FAILURES = (AlertCode.MAILBOX_SHUT, AlertCode.MAIL_LOST, AlertCode.NO_MODEL_KEY)


def findings(statuses: list[AgentStatus]) -> Iterator[Finding]:
    for status in statuses:
        for alert in status.alerts:
            level = Level.FAILURE if alert.code in _FAILURES else Level.WARNING
            agent, text = status.header.agent, alert.text
            about = f"{agent} {text[3:]}" if text.startswith("it ") else f"{agent}: {text}"
            yield Finding("alerts", level, about, alert.mend)
