"""What a harness gets of the machine's environment, and which key goes to which endpoint."""

import json
import os
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hive_agent.sandbox import environment
from swarm_host.config import credentials
from swarm_host.config.schema import RunConfig
from swarm_host.config.table import validate
from swarm_offline import OfflineModel
from swarm_wire import InvalidInput

KEY, TOKEN, URL = "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_BASE_URL"
OAUTH, HEADERS = "CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_CUSTOM_HEADERS"
BEDROCK = {"CLAUDE_CODE_USE_BEDROCK": "1"}
OWN_URL = {URL: "http://127.0.0.1:1"}
LOGINS = {KEY: "machine-key", TOKEN: "machine-token", OAUTH: "machine-oauth"}
SECRETS = LOGINS | {HEADERS: "X-Secret: machine-header"}
CLOUDS = {
    "BEDROCK": {"AWS_SECRET_ACCESS_KEY": "machine-aws", "AWS_REGION": "r"},
    "VERTEX": {"GOOGLE_APPLICATION_CREDENTIALS": "machine-google", "CLOUD_ML_REGION": "r"},
    "FOUNDRY": {"AZURE_CLIENT_SECRET": "machine-azure", "AZURE_TENANT_ID": "r"},
}
ALL_CLOUDS = {name: value for cloud in CLOUDS.values() for name, value in cloud.items()}


def seen(machine, model_key=True, **table):
    """What a program gets, with each key and header that the gateway would add in its place."""
    config = validate(RunConfig, table)
    with patch.dict(os.environ, machine, clear=True):
        if not model_key:
            return environment.without_a_model(config)
        found = environment.with_a_model(config, lambda _: "the gateway", isolated=True)
        real = credentials.usable(config, machine) | credentials.placeholders(config, machine)
    assert found.pop(URL) == "the gateway"
    for name in found.keys() & LOGINS:
        assert found.pop(name) == credentials.stand_in(name)
    return found | {name: real[name] for name in (*SECRETS, URL) if name in real}


def test_a_harness_gets_what_programs_need_and_what_a_pattern_names():
    needed = dict.fromkeys(
        [
            *("USER", "TMPDIR", "LOCALE_ARCHIVE", "TZDIR", "OTEL_EXPORTER_OTLP_ENDPOINT"),
            *("DISABLE_TELEMETRY", "DISABLE_ERROR_REPORTING", "DO_NOT_TRACK", "CARGO_HOME"),
            *("GIT_SSL_CAINFO", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NIX_SSL_CERT_FILE"),
        ],
        "x",
    )
    assert seen(needed | ALL_CLOUDS | {"GH_TOKEN": "x"}, pass_env=["CARGO_*"]) == needed
    for bad in ("A,B", "!A", "A=b", "A?", ""):
        with pytest.raises(InvalidInput, match="pattern like"):
            validate(RunConfig, {"pass_env": [bad]})


@pytest.mark.parametrize("cloud", CLOUDS)
def test_a_clouds_variables_come_only_with_its_switch_and_go_only_to_its_endpoint(cloud):
    switch, url = f"CLAUDE_CODE_USE_{cloud}", f"ANTHROPIC_{cloud}_BASE_URL"
    on, off = {switch: "1"}, {switch: "0"}
    assert seen(ALL_CLOUDS | on) == seen(ALL_CLOUDS, env=on) == CLOUDS[cloud] | on
    assert seen(ALL_CLOUDS | on, env=off) == off

    elsewhere = seen(ALL_CLOUDS | SECRETS | on, env={url: "http://127.0.0.1:1"})
    assert "machine" not in str(elsewhere)
    assert elsewhere[f"CLAUDE_CODE_SKIP_{cloud}_AUTH"] == "1"


def test_exec_gets_no_model_credential_of_any_provider():
    machine = SECRETS | ALL_CLOUDS | BEDROCK | {"AWS_BEARER_TOKEN_BEDROCK": "x"}
    own = {KEY: "own", "CLAUDE_CODE_USE_BEDROCK": "1", "AWS_ACCESS_KEY_ID": "own", "MINE": "1"}
    assert seen(machine, model_key=False, env=own, pass_env=[TOKEN]) == {"MINE": "1"}
    assert seen(machine, model_key=False, pass_env=["AWS_*"]) == CLOUDS["BEDROCK"]


def test_the_machines_key_goes_to_an_agents_own_endpoint_only_by_pass_env():
    assert seen(SECRETS | BEDROCK, env=OWN_URL) == OWN_URL | {KEY: "none"}
    assert seen(SECRETS, env=OWN_URL, pass_env=[KEY]) == OWN_URL | {KEY: "machine-key"}
    assert seen(SECRETS | OWN_URL, env=OWN_URL) == SECRETS | OWN_URL
    assert seen(LOGINS | BEDROCK, env={KEY: "own"}) == {KEY: "own"}


NAMES = st.sampled_from([*SECRETS, *ALL_CLOUDS, *BEDROCK, "CLAUDE_CODE_USE_VERTEX"])


@given(st.sets(NAMES), st.dictionaries(NAMES, st.sampled_from(["", "1"])))
def test_no_secret_of_the_machines_is_usable_beside_an_own_url(names, own):
    machine = {name: (SECRETS | ALL_CLOUDS).get(name, "1") for name in names}
    assert "machine" not in str(credentials.usable(RunConfig(env=own | OWN_URL), machine))


@pytest.mark.parametrize(
    ("table", "machine", "expected"),
    [
        ({}, {}, False),
        ({}, {KEY: " "}, False),
        ({}, {OAUTH: "x"}, True),
        ({}, BEDROCK, True),
        ({}, OWN_URL, False),
        ({"env": OWN_URL}, {}, True),
        ({"env": {KEY: ""}}, {KEY: "x"}, False),
        ({"harness": "api"}, {OAUTH: "x"} | BEDROCK, False),
        ({"harness": "api"}, OWN_URL, True),
        ({"command": ["cat"]}, {}, True),
    ],
)
def test_whether_an_agent_has_a_way_to_log_in(table, machine, expected):
    assert credentials.can_log_in(validate(RunConfig, table), machine) is expected


@pytest.mark.parametrize("harness", ["api", "claude"])
async def test_an_agents_own_endpoint_is_sent_nothing_of_the_machines(swarm, harness):
    folder = swarm.root / "home" / ".claude"
    folder.mkdir(exist_ok=True)
    login = {"accessToken": "machine-login", "expiresAt": 2**42, "scopes": ["user:inference"]}
    (folder / ".credentials.json").write_text(json.dumps({"claudeAiOauth": login}))
    (folder / ".claude.json").write_text(json.dumps({"primaryApiKey": "machine-stored-key"}))
    owns = {
        "keyless": {},
        "keyed": {KEY: "own-key", HEADERS: "X-One: own-1\nX-Two: own:2"},
        "with-token": {TOKEN: "own-token"},
    }
    # With a login, it may call on other hosts. Its proxy is the offline model, which refuses.
    proxy = {"HTTPS_PROXY": swarm.model.url, "NO_PROXY": "127.0.0.1"}
    sent = {}
    for name, own in owns.items():
        with OfflineModel() as endpoint:
            await swarm.add(name, harness=harness, env={URL: endpoint.url} | own)
            agent = await swarm.start(name, **SECRETS, **proxy)
            await swarm.ask(name, "hi")
            await agent.stop()
        sent[name] = endpoint.requests[-1].headers
        assert "machine-" not in str([request.headers for request in endpoint.requests])
    assert (sent["keyed"]["x-one"], sent["keyed"]["x-two"]) == ("own-1", "own:2")
    assert "own-key" in str(sent["keyed"])
    assert sent["with-token"]["authorization"] == "Bearer own-token"
    assert "x-api-key" not in sent["with-token"]


@pytest.mark.parametrize("harness", ["api", "claude"])
async def test_an_agent_with_no_key_parks_and_says_how_to_give_it_one(swarm, harness):
    await swarm.add("iris", harness=harness)
    # The `api` harness would call a keyless endpoint. A call of any other host meets a refusal.
    url = {URL: "", "HTTPS_PROXY": swarm.model.url} if harness == "api" else {}
    await swarm.start("iris", **{KEY: ""}, **url)
    await swarm.controller.send("iris", "hi")
    alert = (await swarm.shows("iris", turn_state="parked")).alerts[0]
    assert (alert.code, KEY in alert.mend) == ("no_model_key", True)
    assert (await swarm.status("iris")).pending == 1
