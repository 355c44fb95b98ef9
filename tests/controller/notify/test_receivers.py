"""`[notify.NAME]`, one delivery by each means, and `notify test`."""

import base64
import json
import logging
import os
import stat

import pytest
import tomlkit
from standardwebhooks import Webhook, WebhookVerificationError

from swarm_controller import Trial, try_receivers, webhook_secret
from swarm_controller.notify import receivers
from swarm_controller.notify.notification import NotDelivered, new_notification
from swarm_host.config.receivers import ReceiverConfig
from swarm_host.config.schema import SwarmConfig
from swarm_host.config.table import validate
from swarm_host.files import write_text
from swarm_host.layout import SwarmDir
from swarm_host.lifetime import task_group
from swarm_wire import InvalidInput
from swarm_wire.codec import encode
from tests.support.programs import alive, free_port, process_in, until

MARKUP = "$(touch pwned) @everyone <!channel> [x](http://e.test) **b**\r\nBcc: x\x1b[2J é"


@pytest.fixture
def folder(tmp_path):
    return SwarmDir(tmp_path)


def declare(folder, **tables):
    write_text(folder.config, tomlkit.dumps({"notify": tables}))


async def deliver(folder, text="hello", **table):
    notification = new_notification("question", ("iris",), text, "answer it")
    await receivers.deliver(folder, "it", ReceiverConfig(**table), notification)
    return notification


@pytest.mark.parametrize(
    ("table", "says"),
    [
        ({}, "notify.x: give exactly one of"),
        ({"webhook": "https://a.test/s3cr3t", "command": ["a"]}, "give exactly one of"),
        ({"webhook": "a.test/s3cr3t"}, "notify.x.webhook: should be a URL"),
        ({"webhook": "https://a.test:s3cr3t/"}, "should be a URL"),
        ({"webhook": "https://a.test/s3cr3t\nHost: b"}, "should be a URL"),
        ({"apprise": "s3cr3t"}, "should be one URL of apprise"),
        ({"command": "notify-send s3cr3t"}, "should be a list"),
        ({"command": []}, "names no program"),
        ({"webhook": "https://a.test", "secret": "whsec_s3cr3t"}, "24 to 64 bytes"),
        ({"command": ["a"], "secret": "A" * 32}, "only a webhook"),
        ({"command": ["a"], "on": ["questions"]}, "did you mean question"),
        ({"command": ["a"], "on": []}, "would get nothing"),
    ],
)
def test_a_wrong_table_is_explained_without_its_secret(table, says):
    with pytest.raises(InvalidInput, match=says) as refusal:
        validate(SwarmConfig, {"notify": {"x": table}})
    assert "s3cr3t" not in str(refusal.value)


def test_on_takes_kinds_and_groups_of_them():
    def wanted(*on):
        config = validate(ReceiverConfig, {"command": ["a"], "on": list(on)})
        return list(filter(config.wants, ["question", "permission", "offline", "budget_spent"]))

    assert wanted(" Question", "offline") == ["question", "offline"]
    assert wanted("alert") == ["offline", "budget_spent"]
    assert wanted("parked", "permission") == ["permission", "budget_spent"]


async def test_the_reference_library_accepts_a_webhook_with_a_given_or_a_made_secret(
    folder, hook, caplog
):
    caplog.set_level(logging.INFO)
    given = "whsec_" + base64.b64encode(os.urandom(25)).decode()
    declare(folder, it={"webhook": hook.url}, other={"webhook": hook.url})
    for secret in (None, given):
        sent = await deliver(folder, MARKUP, webhook=hook.url, secret=secret)
        headers, body = hook.requests[-1]
        got = Webhook(secret or await webhook_secret("it", folder.root)).verify(body, headers)
        assert list(got) == ["id", "kind", "agents", "text", "mend", "at"]
        assert (got["text"], got["id"], headers["webhook-id"]) == (MARKUP, sent.id, sent.id)
        with pytest.raises(WebhookVerificationError):
            Webhook(await webhook_secret("other", folder.root)).verify(body, headers)
    assert stat.S_IMODE((folder.notify / "it.secret").stat().st_mode) == 0o600
    assert folder.notify in folder.private
    assert "s3cr3t" not in caplog.text


async def test_a_redirect_is_a_failure_and_retry_after_is_heeded(folder, hook, new_hook):
    elsewhere = new_hook()
    hook.status, hook.reply_headers = 307, {"location": elsewhere.url, "retry-after": "90"}
    with pytest.raises(NotDelivered, match="status 307") as failure:
        await deliver(folder, webhook=hook.url)
    assert (elsewhere.requests, failure.value.retry_after_seconds) == ([], 90)


async def test_a_command_gets_the_json_and_no_model_key(folder, monkeypatch):
    for name in ("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY"):
        monkeypatch.setenv(name, "a-decoy")
    write_text(folder.root / "tell", "#!/bin/sh\ncat >got; env >env\n", 0o700)
    sent = await deliver(folder, MARKUP, command=["./tell"])
    assert (folder.root / "got").read_bytes() == encode(sent) + b"\n"
    assert "a-decoy" not in (folder.root / "env").read_text()
    assert not (folder.root / "pwned").exists()


async def test_apprise_sends_no_mention_markup_or_control_character(folder, hook):
    await deliver(folder, MARKUP, apprise=f"mmost://{hook.address}/token")
    title, _, text = hook.taken[0]["text"].partition("\r\n")
    assert title == "Hive Swarm: question (iris)"
    assert [one for one in ("@e", "<!", "](", "**", "\r", "\x1b") if one in text] == []
    assert "$(touch pwned) @everyone" in text.replace("\u200b", "")
    assert text.endswith("What to do: answer it")


async def test_a_receiver_that_hangs_is_given_up_and_leaves_no_process(folder, hook, monkeypatch):
    monkeypatch.setattr(receivers, "ATTEMPT_SECONDS", 0.2)
    hook.status = None
    with pytest.raises(NotDelivered, match="did not answer"):
        await deliver(folder, webhook=hook.url)
    monkeypatch.undo()

    async with task_group() as tasks:
        script = "sleep 600 & echo $! >pid; wait"
        tasks.start_soon(lambda: deliver(folder, command=["sh", "-c", script]))
        child = await process_in(folder.root / "pid")
    await until(lambda: not alive(child))


async def test_notify_test_reports_each_result_and_no_url(rig, hook, new_hook):
    assert "names no receiver" in (await rig.run("notify", "test")).refusal()
    broken = new_hook()
    broken.status = 500
    leak = 'echo "cannot reach $0, nor s3cr3t" >&2; exit 3'
    declare(
        rig.dir,
        good={"webhook": hook.url, "on": ["offline"]},
        down={"webhook": f"http://127.0.0.1:{free_port()}/s3cr3t"},
        angry={"apprise": f"json://{broken.address}/s3cr3t"},
        odd={"apprise": "nosuch://s3cr3t"},
        leaky={"command": ["sh", "-c", leak, "https://a.test/s3cr3t"]},
        missing={"command": ["no-such-program"]},
    )
    ran = await rig.run("notify", "test", "--json")
    errors = {one["name"]: one["error"] for one in json.loads(ran.out)}
    assert (ran.code, "s3cr3t" in ran.out + ran.err) == (1, False)
    assert "500" in errors.pop("angry")
    assert errors == {
        "good": None,
        "down": "the request failed: Connection refused",
        "odd": "apprise cannot use its URL",
        "leaky": "its command exited with 3: cannot reach [hidden] nor [hidden]",
        "missing": "its command exited with 127: cannot run no-such-program: "
        "No such file or directory",
    }
    headers, body = hook.requests[0]
    secret = (await rig.run("notify", "secret", "good")).out.strip()
    assert Webhook(secret).verify(body, headers)["kind"] == "test"

    assert (await rig.run("notify", "test", "good")).out == "good: sent\n"
    assert await try_receivers(rig.dir.root, "good") == [Trial("good", True, None)]
    assert "did you mean good" in (await rig.run("notify", "test", "god")).refusal()
    assert "no webhook" in (await rig.run("notify", "secret", "odd")).refusal(2)
    doctor = await rig.run("doctor")
    assert "notify.odd: apprise cannot use" in doctor.out
    assert "notify.missing needs no-such-program" in doctor.out
    assert "s3cr3t" not in doctor.out + doctor.err
