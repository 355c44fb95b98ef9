"""The checks that a sender makes before the broker sees its mail. The caps are the broker's."""

from swarm_wire.agent_control import DEFAULT_BODY_BYTES, AgentControl
from swarm_wire.agent_mail import Mail, Mode, Origin
from swarm_wire.errors import MailCode, MailRefused
from swarm_wire.names import OPERATOR, listed, suggest
from swarm_wire.swarm_directory import Directory


def check_mode(mode: str) -> Mode:
    try:
        return Mode(mode)
    except ValueError:
        advice = f"{mode[:40]!r} is not a mode. Use {', '.join(Mode)}."
        raise MailRefused(MailCode.INVALID_ARGUMENTS, advice) from None


def check_body(body: str, control: AgentControl, *, as_file: bool = False) -> None:
    if not body.strip():
        raise MailRefused(MailCode.INVALID_BODY, "The message is blank. Say something.")
    try:
        size = len(body.encode())
    except UnicodeError:
        raise MailRefused(MailCode.INVALID_BODY, "The message is not text. Send UTF-8.") from None
    if 0 < control.max_body_bytes < size and not as_file:
        raise MailRefused(
            MailCode.INVALID_BODY,
            f"The message is {size} bytes and max_body_bytes is {control.max_body_bytes}. "
            "Shorten it, or send it in parts.",
        )


def goes_as_a_file(body: str, control: AgentControl) -> bool:
    """For the operator's text from a file or a pipe. A limit that was chosen binds that too."""
    size, most = len(body.encode(errors="replace")), control.max_body_bytes
    return size > DEFAULT_BODY_BYTES and (most in (0, DEFAULT_BODY_BYTES) or size <= most)


def check_origin(origin: Origin) -> None:
    if origin is Origin.GUEST:
        raise MailRefused(
            MailCode.FORBIDDEN,
            "Work for a guest cannot reach other agents. Answer with what you have.",
        )


def check_mail_is_on(control: AgentControl) -> None:
    if not control.mail:
        raise MailRefused(
            MailCode.DISABLED, "The operator has turned your mail off. Go on without it."
        )


def check_mail(mail: Mail, control: AgentControl) -> None:
    """Everything about an agent's mail but where it goes."""
    check_origin(mail.origin)
    check_mail_is_on(control)
    check_body(mail.body, control)
    if 0 < control.max_hops < mail.hop:
        raise MailRefused(
            MailCode.MAX_HOPS_EXCEEDED,
            f"This chain of mail has met max_hops ({control.max_hops}). "
            "Send nothing more; end your turn with what you have.",
        )


def check_route(sender: str, to: str, directory: Directory) -> None:
    if to == sender:
        raise MailRefused(MailCode.SELF_SEND, "That is your own name. Name another agent.")
    if to == OPERATOR:
        raise MailRefused(
            MailCode.UNKNOWN_SESSION,
            "The operator has no mailbox. Put what you have to say in your answer.",
        )
    if to not in directory.agents:
        hint = suggest(to, directory.agents.keys() - {sender})
        raise MailRefused(MailCode.UNKNOWN_SESSION, f"No agent is named {to[:80]!r}; {hint}")
    if not directory.linked(sender, to):
        raise MailRefused(
            MailCode.NOT_NEIGHBOR,
            f"You have no link to {to}. Your neighbours: {listed(directory.neighbors(sender))}. "
            "Ask one of them to relay the message.",
        )


def inbox_full(to: str) -> MailRefused:
    return MailRefused(MailCode.INBOX_FULL, f"The inbox of {to} is full. Try again later.")


def inflight_full(to: str) -> MailRefused:
    advice = f"{to} has not yet handled your earlier messages. Send this one after it has."
    return MailRefused(MailCode.INFLIGHT_FULL, advice)
