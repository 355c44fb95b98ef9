"""What a program gets of each provider that its harness declares, and of those that it does not."""

import os
from unittest.mock import patch

import pytest

from hive_agent.sandbox import environment
from swarm_host.config import credentials
from swarm_host.config.credentials import stand_in
from swarm_host.config.providers import ANTHROPIC, GOOGLE, OPENAI, PROVIDERS
from swarm_host.config.schema import RunConfig
from tests.host.providers import config_for

NAMES = [name for one in PROVIDERS for name in (*one.key_variables, *one.token_variables)]
MACHINE = {name: f"machine-secret-{name}" for name in (*NAMES, "CLAUDE_CODE_OAUTH_TOKEN")}
LOCAL = "http://127.0.0.1:1"
each_provider = pytest.mark.parametrize("provider", PROVIDERS, ids=lambda one: one.name)


def given_to(config, machine, isolated=True):
    with patch.dict(os.environ, machine, clear=True):
        return environment.with_a_model(config, lambda one: one.name, isolated=isolated)


@pytest.mark.parametrize("provider", [OPENAI, GOOGLE])
def test_a_program_gets_only_its_own_providers_place_in_the_gateway_and_a_stand_in(provider):
    url, key = {provider.url_variable: provider.name}, provider.key_variable
    assert given_to(config_for(provider), MACHINE) == url | {key: stand_in(key)}
    assert given_to(config_for(provider), {}) == url
    assert credentials.keys(config_for(provider), MACHINE, ANTHROPIC) == {}
    assert not credentials.has_a_key(config_for(provider), {"ANTHROPIC_BASE_URL": LOCAL}, ANTHROPIC)


@pytest.mark.parametrize("isolated", [True, False])
@pytest.mark.parametrize("name", NAMES)
def test_no_key_reaches_a_program_by_any_name(name, isolated):
    own = {name: "own-secret-key", "COPY": "Bearer own-secret-key", "SHORT": "x"}
    config = config_for(*PROVIDERS, env=own, pass_env=["*"])
    machine = MACHINE | {"MINE": MACHINE[name]}
    assert "secret" not in str(found := given_to(config, machine, isolated))
    assert found.keys() & MACHINE == {one.key_variable for one in PROVIDERS}
    with patch.dict(os.environ, machine, clear=True):
        assert "secret" not in str(found := environment.without_a_model(config))
    assert (found.keys() & MACHINE, found["SHORT"]) == (set(), "x")


def test_a_harness_that_does_not_declare_a_provider_may_be_passed_its_key():
    config = RunConfig(command=["cat"], pass_env=["OPENAI_*"], env={"OPENAI_BASE_URL": LOCAL})
    found = given_to(config, MACHINE)
    assert (found["OPENAI_API_KEY"], found["OPENAI_BASE_URL"]) == (MACHINE["OPENAI_API_KEY"], LOCAL)
    assert found["ANTHROPIC_API_KEY"] == stand_in("ANTHROPIC_API_KEY")


@each_provider
def test_an_own_endpoint_gets_no_key_of_the_machines_and_the_other_providers_keep_theirs(provider):
    config = config_for(*PROVIDERS, env={provider.url_variable: LOCAL})
    for one in PROVIDERS:
        key = credentials.keys(config, MACHINE, one)[one.key_variable]
        assert key == ("none" if one is provider else MACHINE[one.key_variable])
        assert credentials.is_the_makers_own(config, MACHINE, one) == (one is not provider)
    assert credentials.keys(config, MACHINE, provider) == {provider.key_variable: "none"}
    machine = {"ANTHROPIC_CUSTOM_HEADERS": "a: b", "CLAUDE_CODE_CLIENT_CERT": "x"}
    assert credentials.withheld(config, machine) == (list(machine) if provider is ANTHROPIC else [])


@each_provider
def test_the_makers_own_url_in_env_is_no_other_endpoint(provider):
    config = config_for(*PROVIDERS, env={provider.url_variable: f"{provider.default_url}/"})
    assert credentials.has_a_key(config, MACHINE, provider)
    assert not credentials.has_a_key(config, {}, provider)


@each_provider
def test_the_machines_own_server_needs_no_key(provider):
    config, machine = config_for(*PROVIDERS), {provider.url_variable: LOCAL}
    assert credentials.mend_for_no_key(config, machine, isolated=True) is None
    assert given_to(config, machine).keys() & MACHINE == {provider.key_variable}


def test_an_own_key_beats_the_machines_under_any_name():
    config = config_for(GOOGLE, env={"GOOGLE_API_KEY": "own"})
    assert credentials.keys(config, MACHINE, GOOGLE) == {"GOOGLE_API_KEY": "own"}


def test_claudes_clouds_and_subscription_serve_no_other_harness():
    bedrock = {"CLAUDE_CODE_USE_BEDROCK": "1"}
    config = config_for(*PROVIDERS, env=bedrock)
    machine = {"AWS_SECRET_ACCESS_KEY": "x", "CLAUDE_CODE_OAUTH_TOKEN": "x"}
    assert "AWS_SECRET_ACCESS_KEY" not in given_to(config, machine)
    assert credentials.cloud_access(config, machine) == credentials.CloudAccess()
    assert not credentials.can_log_in(config, machine)
    assert credentials.usable(config_for(*PROVIDERS), bedrock) == {}


def test_the_mend_for_no_key_names_the_harnesss_own_variables():
    def mend(*providers):
        return credentials.mend_for_no_key(
            config_for(*providers), {"OPENAI_API_KEY": " "}, isolated=True
        )

    assert mend(OPENAI).startswith("run `export OPENAI_API_KEY=...` where the agent runs, or")
    assert all(one.key_variable in mend(*PROVIDERS) for one in PROVIDERS)
