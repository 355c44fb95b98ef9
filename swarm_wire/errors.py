"""Every error that is somebody's to mend. Its text is one line: the cause, then the mend."""

from enum import StrEnum

__all__ = [
    "BrokerAway",
    "InvalidInput",
    "KeyRefused",
    "MailCode",
    "MailRefused",
    "PeerCode",
    "SubagentCode",
    "SwarmError",
    "Undecodable",
    "UnknownAgent",
]


class SwarmError(Exception):
    """Something was refused or has failed."""

    def __init__(self, problem: str, mend: str | None = None) -> None:
        super().__init__(f"{problem}; {mend}" if mend else problem)
        self.problem = problem
        self.mend = mend
        """What to do about it, if that is known."""


class InvalidInput(SwarmError, ValueError):
    """The caller gave a value that can never be right."""


class Undecodable(SwarmError, ValueError):
    """Bytes from the wire do not fit their schema."""


class UnknownAgent(SwarmError):
    """The swarm has no agent of that name or tag."""


class BrokerAway(SwarmError):
    """The broker did not answer. Trying again may work."""


class KeyRefused(SwarmError):
    """The broker turned the key away: it is not enrolled, or is connected elsewhere."""


class MailCode(StrEnum):
    """Why mail was refused."""

    DISABLED = "disabled"
    INVALID_BODY = "invalid_body"
    INVALID_ARGUMENTS = "invalid_arguments"
    UNKNOWN_SESSION = "unknown_session"
    NOT_TREE_PEER = "not_tree_peer"
    SELF_SEND = "self_send"
    INBOX_FULL = "inbox_full"
    MAX_HOPS_EXCEEDED = "max_hops_exceeded"
    INFLIGHT_FULL = "inflight_full"
    ENGINE_SHUTDOWN = "engine_shutdown"
    NOT_NEIGHBOR = "not_neighbor"
    FORBIDDEN = "forbidden"
    IDEMPOTENCY_CONFLICT = "idempotency_conflict"
    UNAVAILABLE = "unavailable"


class PeerCode(StrEnum):
    """Why the `peer` tool failed."""

    BAD_PARAMS = "bad_params"
    UNKNOWN_PEER = "unknown_peer"
    SELF_ASK = "self_ask"
    PEER_UNREACHABLE = "peer_unreachable"
    PEER_REFUSED = "peer_refused"


class SubagentCode(StrEnum):
    """Why a tool for subagents failed."""

    INVALID_ARGUMENTS = "invalid_arguments"
    MODEL_NOT_ALLOWED = "model_not_allowed"
    TOO_MANY = "too_many"
    TOO_DEEP = "too_deep"
    TOO_MANY_ROUNDS = "too_many_rounds"
    UNKNOWN_SUBAGENT = "unknown_subagent"


class MailRefused(SwarmError):
    """Mail was not accepted. Only after `unavailable` may it have been stored all the same."""

    def __init__(self, code: MailCode, advice: str) -> None:
        super().__init__(f"{code}: {advice}")
        self.code = code
        self.advice = advice

    @property
    def retryable(self) -> bool:
        """Whether the same mail may be accepted later with nobody changing anything."""
        return self.code in (MailCode.INBOX_FULL, MailCode.INFLIGHT_FULL, MailCode.UNAVAILABLE)
