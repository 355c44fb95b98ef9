import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hive_agent.harness.acp.permits import Permits, Use, Verdict
from hive_agent.harness.acp.session import nearest_effort

WORK = Path("/work")
ALLOW, ASK, DENY = Verdict


def verdict(use, allow=(), deny=(), isolated=True):
    def is_its_own(path):
        return path.is_relative_to(WORK)

    return Permits(allow, deny, WORK, Path("/home"), isolated, is_its_own).verdict(use)


def bash(command):
    return Use("Bash", command=command)


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("git", ALLOW),
        ("git commit -m 'one; two' && git status | git stripspace", ALLOW),
        ("git log\ngit diff", ALLOW),
        ("gitk", ASK),
        ("git log; rm x", ASK),
        ("git log\nrm x", ASK),
        ("git log & rm x", ASK),
        ("git log $(rm x)", ASK),
        ('git log "`rm x`"', ASK),
        ("git log >x", ASK),
        ("git log <(rm x)", ASK),
        ("git log # '\nrm x # '", ASK),
        ("git log 'open", ASK),
        ("", ASK),
        ("git push", DENY),
        ("git  'push' origin", DENY),
        ("true && A=1 env /usr/bin/git push", DENY),
        ("sh -c 'git push --force'", DENY),
        ("echo $(git push)", DENY),
    ],
)
def test_a_rule_for_a_command_allows_only_that_and_denies_it_anywhere(command, expected):
    assert verdict(bash(command), ["Bash(git:*)"], ["Bash(git push *)"]) is expected


@settings(max_examples=300)
@given(
    st.lists(st.sampled_from([*" ;&|\n'\"#()<>\\`$", "good ", "good ", "bad ", "&&"]), max_size=8)
)
def test_bash_runs_nothing_else_of_a_line_that_is_allowed(pieces):
    line = "good " + "".join(pieces)
    if verdict(bash(line), ["Bash(good *)"]) is ALLOW:
        script = f"good() {{ :; }}; bad() {{ echo RAN >&3; }}; exec 3>&1\n{line}\nwait"
        assert b"RAN" not in subprocess.run(["bash", "-c", script], capture_output=True).stdout


def test_a_grant_allows_that_very_command_and_no_other():
    (rule,) = bash("make >log").grants
    assert (verdict(bash("make >log"), [rule]), verdict(bash("make >x"), [rule])) == (ALLOW, ASK)
    assert bash("rm *").grants == []


def test_a_command_may_not_name_a_file_that_is_not_to_be_read():
    deny = ["Read(**/.env)", "Read(secrets/**)"]
    lines = ("cat a sub/.env", "wc <'secrets/k'", "cat a/../secrets/k", "cat .envrc my-secrets/k")
    assert [verdict(bash(one), ["Bash"], deny) for one in lines] == [DENY, DENY, DENY, ALLOW]


def test_commands_that_only_read_count_as_reading_only_in_a_sandbox():
    reading = bash("cat a | grep b")
    assert [verdict(reading, ["Read"], isolated=one) for one in (True, False)] == [ALLOW, ASK]
    assert verdict(bash("cat a >b"), ["Read"]) is ASK


@pytest.mark.parametrize(
    ("tool", "paths", "allow", "deny", "expected"),
    [
        ("Edit", ["/work/a"], ["Write"], [], ALLOW),
        ("Edit", ["/work/a", "/home/a"], ["Edit"], [], ASK),
        ("Edit", [], ["Edit"], [], ASK),
        ("Edit", ["/work/a"], ["Read"], [], ASK),
        ("Edit", ["/work/docs/a/b"], ["Edit(docs/**)"], [], ALLOW),
        ("Edit", ["/work/src/docs/a"], ["Edit(/docs/**)"], [], ASK),
        ("Edit", ["/data/a"], ["Edit(//data/**)"], [], ALLOW),
        ("Read", ["/etc/a"], ["Read"], [], ASK),
        ("Read", ["/work/.env"], ["Read"], ["Read(./.env)"], DENY),
        ("Read", ["/work/a/b.key"], ["Read"], ["Read(*.key)"], DENY),
        ("Read", ["/work/secrets/a"], ["Read"], ["Read(secrets)"], DENY),
        ("mcp__tickets__list", [], ["mcp__tickets"], [], ALLOW),
        ("mcp__tickets__list", [], ["mcp__ticket"], [], ASK),
        ("mcp__tickets__close", [], ["mcp__tickets__*"], ["mcp__tickets__close"], DENY),
        ("Read", ["/home/.ssh/key"], ["Read"], ["Read(~/.ssh/**)"], DENY),
        ("mcp__my_tickets__close", [], ["mcp__my-tickets"], [], ALLOW),
        ("mcp__my_tickets__a_b", [], ["mcp__my_tickets"], ["mcp__my-tickets__a.b"], DENY),
        ("mcp__swarm__peer", [], [], [], ALLOW),
        ("mcp__swarm__peer", [], [], ["mcp__swarm__peer"], DENY),
    ],
)
def test_files_and_servers_with_no_sandbox(tool, paths, allow, deny, expected):
    use = Use(tool, paths=list(map(Path, paths)))
    assert verdict(use, allow, deny, isolated=False) is expected


def test_an_effort_that_a_model_lacks_becomes_the_nearest_below():
    offered = ["none", "medium", "high", "ultra"]
    found = [nearest_effort(one, offered) for one in ("low", "medium", "max")]
    assert (found, nearest_effort("low", ["default"])) == (["medium", "medium", "high"], None)
