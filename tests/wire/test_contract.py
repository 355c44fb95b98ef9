"""Names and bytes that other programs are written against."""

import json
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from swarm_wire import (
    InvalidInput,
    Undecodable,
    agent_answer,
    agent_control,
    agent_dead,
    agent_events,
    agent_inference,
    agent_mail,
    agent_progress,
    agent_schedules,
    agent_signal,
    agent_state,
    decode,
    encode,
    envelope,
    keys,
    swarm_directory,
)
from swarm_wire.agent_inference import AgentInference, Effective, Effort, Source
from swarm_wire.agent_mail import AskOutcome, Mail, Mode, Origin, RecipientState
from swarm_wire.agent_state import Header
from swarm_wire.names import check_name

VECTORS = json.loads(Path(__file__).with_name("vectors.json").read_text())
NOON = datetime(2026, 1, 2, 12, tzinfo=UTC)


def test_the_settings_bucket_has_the_agreed_names():
    assert VECTORS["names_for_iris"] == {
        "BUCKET": agent_inference.BUCKET,
        "STREAM": agent_inference.STREAM,
        "key_subject": agent_inference.key_subject("iris"),
        "direct_get_subject": agent_inference.direct_get_subject("iris"),
    }


@pytest.mark.parametrize("text", VECTORS["inference_round_trips_byte_for_byte"])
def test_settings_round_trip_byte_for_byte(text):
    assert encode(decode(text, AgentInference)) == text.encode()


@pytest.mark.parametrize("case", VECTORS["inference_decodes_as"])
def test_unknown_and_null_fields_are_ignored(case):
    assert encode(decode(case["from"], AgentInference)) == case["to"].encode()


@pytest.mark.parametrize("text", VECTORS["inference_is_refused"])
def test_wrong_settings_are_refused(text):
    with pytest.raises(Undecodable):
        decode(text, AgentInference)


def test_what_is_in_effect_decodes_out_of_a_whole_header():
    case = VECTORS["effective_decodes_out_of"]
    assert encode(decode(case["header"], Effective)) == case["to"].encode()
    assert encode(decode(case["header"], Header)) == case["header"].encode()


def test_the_envelope_has_the_agreed_bytes():
    case = VECTORS["envelope_from_iris_with_body_hello"]
    assert envelope.agent_message("iris", "hello", reply_hint=True) == case["with_hint"]
    assert envelope.agent_message("iris", "hello", reply_hint=False) == case["without_hint"]


def test_efforts_ascend_and_sources_descend():
    assert list(Effort) == ["low", "medium", "high", "xhigh", "max"]
    assert list(Source) == ["swarm", "agent_nix", "local_file", "default"]


def test_the_other_subjects_are_pinned():
    assert [
        agent_control.key_subject("iris"),
        agent_schedules.key_subject("iris"),
        agent_progress.direct_get_subject("iris"),
        swarm_directory.key_subject(),
        agent_signal.subject("iris"),
        agent_state.direct_get_subject("iris"),
        agent_answer.direct_get_subject("iris"),
        agent_dead.subject("iris"),
        agent_events.subject("iris"),
        agent_mail.subject("iris", "atlas", "note"),
        agent_mail.operator_subject("iris", "mail", "m1"),
        agent_mail.next_subject("iris"),
    ] == [
        "$KV.agent-control.iris",
        "$KV.agent-schedules.iris",
        "$JS.API.DIRECT.GET.AGENT_PROGRESS.agent-progress.iris",
        "$KV.swarm-directory.agents",
        "agent-signal.iris",
        "$JS.API.DIRECT.GET.AGENT_STATE.agent-state.iris",
        "$JS.API.DIRECT.GET.ANSWER_iris.agent-answer.iris",
        "agent-dead.iris",
        "agent-events.iris",
        "agent-mail.iris.atlas.note",
        "agent-mail.iris.operator.mail.m1",
        "$JS.API.CONSUMER.MSG.NEXT.MAIL_iris.inbox",
    ]


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (
            Mail("m1", "hi", Mode.STEER, 0, Origin.OWNER),
            '{"id":"m1","body":"hi","mode":"steer","hop":0,"origin":"owner"}',
        ),
        (agent_mail.Ask("a1", "why?", 9.5), '{"id":"a1","question":"why?","deadline_seconds":9.5}'),
        (
            agent_mail.AskAnswer("b1", "a1", AskOutcome.INCOMPLETE, "so", "cut"),
            '{"id":"b1","ask":"a1","outcome":"incomplete","text":"so","reason":"cut"}',
        ),
        (
            agent_mail.Receipt("m1", Mode.NOTE, RecipientState.WAKING_FINISHED),
            '{"message_id":"m1","mode":"note","recipient_state":"waking_finished"}',
        ),
        (agent_answer.Answer("t1", ["m1"], "ok"), '{"turn":"t1","mail":["m1"],"text":"ok"}'),
        (
            agent_answer.Answer("t", [], "no", success=False),
            '{"turn":"t","mail":[],"text":"no","success":false}',
        ),
        (
            agent_events.Event(NOON, "tool_call", tool="exec", reason="why"),
            '{"at":"2026-01-02T12:00:00Z","event":"tool_call","tool":"exec","reason":"why"}',
        ),
        (agent_control.AgentControl(), "{}"),
        (
            agent_control.AgentControl(False, 1, 2, 3, 0),
            '{"mail":false,"max_body_bytes":1,"max_hops":2,"max_pending":3,'
            '"max_inflight_per_pair":0}',
        ),
        (
            agent_control.AgentControl(
                True, 1, 2, 3, 4, 5, True, "r", 6, 7.5, (), ("*",), {"q": "a"}
            ),
            '{"max_body_bytes":1,"max_hops":2,"max_pending":3,"max_inflight_per_pair":4,'
            '"question_seconds":5,"paused":true,"pause_reason":"r","resumes":6,"budget_usd":7.5,'
            '"subagent_mail_allow":[],"subagent_mail_deny":["*"],"answers":{"q":"a"}}',
        ),
        (
            agent_schedules.Schedules(
                {"s": agent_schedules.Schedule("t", NOON, NOON, 9, "c", "z")}
            ),
            '{"schedules":{"s":{"text":"t","created":"2026-01-02T12:00:00Z",'
            '"at":"2026-01-02T12:00:00Z","every_seconds":9,"cron":"c","tz":"z"}}}',
        ),
        (
            agent_progress.Progress({NOON.date(): {"m": 0.5}}, {"s": NOON}),
            '{"spend":{"2026-01-02":{"m":0.5}},"marks":{"s":"2026-01-02T12:00:00Z"}}',
        ),
        (
            agent_progress.Progress(
                questions=(
                    agent_progress.Question("i", "k", "t", NOON, NOON, ("o",), "a/1", True, "m"),
                )
            ),
            '{"questions":[{"id":"i","kind":"k","text":"t","asked_at":"2026-01-02T12:00:00Z",'
            '"deadline":"2026-01-02T12:00:00Z","options":["o"],"subagent":"a/1","guest":true,'
            '"message_id":"m"}]}',
        ),
        (
            agent_answer.Answer("t1", [], "", interrupted=True),
            '{"turn":"t1","mail":[],"text":"","interrupted":true}',
        ),
        (
            Header("iris", "parked", until=NOON, turn="t", spend_today_usd=1.5, budget_usd=1.0),
            '{"agent":"iris","turn_state":"parked","until":"2026-01-02T12:00:00Z","turn":"t",'
            '"spend_today_usd":1.5,"budget_usd":1.0}',
        ),
        (
            Header(
                "iris", "waiting", subagents=1, max_subagents=2, subagent_models=[], questions=3
            ),
            '{"agent":"iris","turn_state":"waiting","subagents":1,"max_subagents":2,'
            '"subagent_models":[],"questions":3}',
        ),
        (
            Header("iris", "idle", schedules=1, next_firing=NOON),
            '{"agent":"iris","turn_state":"idle","schedules":1,"next_firing":"2026-01-02T12:00:00Z"}',
        ),
        (agent_signal.Signal(agent_signal.INTERRUPT), '{"signal":"interrupt"}'),
        (agent_signal.Signal(agent_signal.SET_ASIDE), '{"signal":"set_aside"}'),
        (
            agent_signal.Signal("read", "agent-inference", 7),
            '{"signal":"read","bucket":"agent-inference","revision":7}',
        ),
        (
            agent_dead.DeadLetter("agent-mail.a.b.mail", b"\xff", "bad"),
            '{"subject":"agent-mail.a.b.mail","payload":"/w==","reason":"bad"}',
        ),
        (
            agent_events.Batch([agent_events.Event(NOON, "taken", sender="a", to="b", hop=0)]),
            '{"events":[{"at":"2026-01-02T12:00:00Z","event":"taken","from":"a","to":"b",'
            '"hop":0}]}',
        ),
        (
            swarm_directory.Directory(
                {"a": swarm_directory.Member(), "b": swarm_directory.Member("d", ("t",), ())}
            ),
            '{"agents":{"a":{},"b":{"description":"d","tags":["t"],"peers":[]}}}',
        ),
        (
            Header("iris", "idle", revision=0, hive="h", since=NOON, uptime_seconds=3),
            '{"agent":"iris","turn_state":"idle","revision":0,"hive":"h",'
            '"since":"2026-01-02T12:00:00Z","uptime_seconds":3}',
        ),
    ],
)
def test_each_schema_is_pinned_byte_for_byte(value, text):
    assert encode(value).decode() == text
    assert decode(text, type(value)) == value


@given(
    st.builds(
        AgentInference,
        model=st.none() | st.text(),
        effort=st.none() | st.sampled_from(Effort),
        subagent_models=st.none() | st.lists(st.text()),
        max_subagents=st.none() | st.integers(0, 2**32 - 1),
    )
    | st.builds(
        Mail,
        id=st.just("m1"),
        body=st.text(),
        mode=st.sampled_from(Mode),
        hop=st.integers(0, 2**53),
        origin=st.sampled_from(Origin),
    )
)
def test_any_value_survives_the_wire(value):
    assert decode(encode(value), type(value)) == value


@given(st.sampled_from([*agent_mail.Kind, "other"]), st.binary() | st.just(b'{"x":' + b"[" * 10**5))
def test_junk_is_undecodable_and_never_a_crash(kind, junk):
    with pytest.raises(Undecodable):
        agent_mail.decode_content(kind, junk)


def test_mail_cannot_use_the_window_of_another_kind():
    with pytest.raises(Undecodable, match="does not belong"):
        agent_mail.decode_content("note", encode(Mail("m1", "hi", Mode.STEER, 1, Origin.OWNER)))


@pytest.mark.parametrize("name", ["", "a.b", "*", ">", "-a", "A", "a\n", "a" * 64, "operator", "é"])
def test_a_name_is_one_plain_token(name):
    with pytest.raises(InvalidInput):
        check_name(name)


def test_a_header_is_offline_after_three_missed_heartbeats():
    header = Header("iris", "a-state-from-the-future")
    assert header.as_of(NOON + timedelta(seconds=30), NOON) == header
    assert header.as_of(NOON + timedelta(seconds=31), NOON).turn_state == "offline"


def test_a_message_id_needs_the_senders_secret_and_its_whole_key():
    ids = {
        agent_mail.message_id("secret", "ab", "c"),
        agent_mail.message_id("secret", "a", "bc"),
        agent_mail.message_id("other", "ab", "c"),
    }
    assert len(ids) == 3
    assert agent_mail.message_id("secret", "ab", "c") in ids


def test_a_mistyped_or_secret_key_is_not_taken_for_a_public_one():
    seed = keys.new_seed()
    public = keys.public_key(seed)
    assert keys.check_public_key(f" {public}\n") == public
    for wrong in (seed, public[:9] + ("A" if public[9] != "A" else "B") + public[10:], "U"):
        with pytest.raises(InvalidInput) as refusal:
            keys.check_public_key(wrong)
        assert seed not in str(refusal.value)


HIDDEN = "\u200b\u034f\ufe0f\U000e0020"
TAGS = ["agent_message", "AGENT_MESSAGE", "guest_message", "swarm_notice", "swarm_observation"]


@st.composite
def disguised_tags(draw):
    gaps = st.text(HIDDEN, max_size=1)
    name = "".join(letter + draw(gaps) for letter in draw(st.sampled_from(TAGS)))
    return "<" + draw(st.text(HIDDEN + "/ \n", max_size=3)) + name + draw(st.sampled_from("> \n"))


@given(st.lists(disguised_tags() | st.text("<>/ a\n")).map("".join))
def test_no_body_opens_or_closes_an_envelope(body):
    inner = envelope.agent_message("iris", body, reply_hint=False).split("\n", 1)[1]
    squeezed = re.sub(rf"[\s/{HIDDEN}]", "", inner.removesuffix("</agent_message>")).lower()
    assert not any(f"<{tag}" in squeezed for tag in TAGS)
    assert inner.replace("&lt;", "<") == f"{body}\n</agent_message>"


def test_code_in_a_body_is_left_alone():
    code = "if a < agent_message_count && c: print('<div>', Vec<AgentMessage>, <GuestMessage />)"
    assert code in envelope.agent_message("iris", code, reply_hint=True)
