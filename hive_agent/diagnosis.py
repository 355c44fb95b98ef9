"""Whose fault a failed turn is. No error's wording can tell, so the model is asked a trivial thing.

it answers                               the mail is to blame
it answers only in a fresh conversation  the history is, and is dropped
it answers in neither                    the agent is: that is an outage
"""

from dataclasses import replace

from hive_agent.harness import Ending, Harness, Metered, Outcome, StartsAfresh
from hive_agent.parts import Parts
from hive_agent.subagents.tree import Subagent
from swarm_wire import envelope
from swarm_wire.agent_inference import Effective
from swarm_wire.agent_mail import Origin

PROBE = envelope.swarm_notice("This only checks that you can be reached. Call no tool. Say OK.")

_MEND = "mend that cause, or choose another model with `set-model`; it tries again by itself"
_MEND_HISTORY = "stop it, and delete state/ in its harness dir for a fresh conversation"


async def diagnose(
    failed: Outcome, parts: Parts, harness: Harness, on: Effective, meter: Metered
) -> Outcome:
    """Returns what the turn's outcome really is."""
    probe = await harness.answer(PROBE, on, meter)
    if not _rejected(probe):
        return _verdict(failed, probe)
    if not (fresh := await _probe_afresh(parts, on, meter)).handled:
        return _verdict(failed, fresh)
    # The endpoint may have been mended between the two, and a history cannot be had back.
    if not _rejected(probe := await harness.answer(PROBE, on, meter)):
        return Outcome(Ending.OUTAGE, failed.text) if probe.handled else probe
    if not isinstance(harness, StartsAfresh):
        return Outcome(Ending.OUTAGE, probe.text, mend=_MEND_HISTORY)
    await harness.start_afresh()
    return replace(failed, forgot_conversation=True)


async def diagnose_subagent(
    failed: Outcome, parts: Parts, on: Effective, meter: Metered
) -> Outcome:
    """Its task would be lost with its history. So if that is to blame, its parent is told."""
    return _verdict(failed, await _probe_afresh(parts, on, meter))


def _rejected(probe: Outcome) -> bool:
    return probe.ending in (Ending.FAILED, Ending.OVERFLOW)


def _verdict(failed: Outcome, probe: Outcome) -> Outcome:
    if probe.handled:
        return failed
    return Outcome(Ending.OUTAGE, probe.text, mend=_MEND) if _rejected(probe) else probe


async def _probe_afresh(parts: Parts, on: Effective, meter: Metered) -> Outcome:
    """As a subagent that has never run: it has the agent's role and tools, and no history."""
    from hive_agent.equipment import subagent_harness  # Its tools import the conversation.

    name = parts.spec.name  # Which is no handle.
    harness = subagent_harness(parts, Subagent(0, name, name, 1, on.model, Origin.OWNER, "", ""))
    try:
        return await harness.answer(PROBE, on, meter)
    finally:
        await harness.close()
