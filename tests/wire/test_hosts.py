"""The rules of `allow_hosts`."""

from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from swarm_wire import InvalidInput
from swarm_wire.hosts import address, allows, is_public, local_ports, parse_rule, rule_for


@pytest.mark.parametrize(
    ("typed", "rule"),
    [
        (" PyPI.org. ", "pypi.org"),
        ("https://example.org:8443/", "example.org:8443"),
        ("*.example.org", "*.example.org"),
        ("10.0.0.0/8:5432", "10.0.0.0/8:5432"),
        ("[::1]:8080", "[::1]:8080"),
        ("fd00::1", "[fd00::1]"),
    ],
)
def test_a_host_is_taken_as_people_type_it(typed, rule):
    assert parse_rule(typed) == parse_rule(rule) == rule


@pytest.mark.parametrize(
    "typed",
    ["", "a b", "example.org/path", "ex*.org", "a:0", "a:70000", "0x7f.1", "me@a.org", "a,b"],
)
def test_what_is_no_host_is_refused(typed):
    with pytest.raises(InvalidInput, match="is not a host"):
        parse_rule(typed)


@pytest.mark.parametrize(
    ("rule", "allowed", "refused"),
    [
        (
            "a.org",
            [("a.org", 80), ("a.org", 443)],
            [("a.org", 22), ("b.a.org", 443), ("xa.org", 443)],
        ),
        ("*.a.org:22", [("b.c.a.org", 22)], [("a.org", 22), ("b.a.org", 443), ("b.a.org.x", 22)]),
        (
            "*",
            [("a.org", 443), ("8.8.8.8", 443)],
            [("localhost", 80), ("10.0.0.1", 80), ("a", 4222)],
        ),
        ("localhost:1", [("127.0.0.1", 1), ("::1", 1)], [("localhost", 2), ("10.0.0.1", 1)]),
        ("10.0.0.0/8", [("10.1.2.3", 443), ("::ffff:10.0.0.1", 80)], [("11.0.0.1", 443)]),
    ],
)
def test_a_rule_allows_what_it_names_and_no_more(rule, allowed, refused):
    assert [allows([rule], *one) for one in allowed + refused] == [True] * len(allowed) + [
        False
    ] * len(refused)


@pytest.mark.parametrize(
    "text",
    [
        "127.0.0.2",
        "0.0.0.0",
        "::",
        "169.254.169.254",
        "100.64.0.1",
        "::ffff:10.0.0.1",
        "64:ff9b::a00:1",
    ],
)
def test_an_address_that_leads_inward_is_not_public(text):
    assert not is_public(address(text))


@given(st.ip_addresses(), st.integers(1, 65535))
def test_the_rule_of_a_question_allows_its_own_host(ip, port):
    host = str(address(str(ip)))
    assert allows([parse_rule(rule_for(host, port))], host, port)


@given(st.text("a1.:*/[]-f ", max_size=12))
def test_whatever_is_taken_as_a_rule_can_be_used(text):
    with suppress(InvalidInput):
        rule = parse_rule(text)
        assert parse_rule(rule) == rule
        assert not allows([rule], "192.168.7.7", 4222)
        assert local_ports([rule]) == []
