import json
import textwrap
from contextlib import suppress

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from swarm_controller.actions.backlog import MAX_BYTES, parse_backlog, read_backlog
from swarm_wire.errors import InvalidInput


def tasks(text, suffix=""):
    return [(draft.title, draft.body) for draft in parse_backlog(text, suffix).drafts]


def keys(text, suffix=""):
    return [draft.key for draft in parse_backlog(text, suffix).drafts]


@pytest.mark.parametrize(
    "marker",
    [
        "- ",
        "* ",
        "+ ",
        "• ",
        "•",
        "-",
        "1. ",
        "7) ",
        "[ ] ",
        "[] ",
        "- [ ] ",
        "1. [ ] ",
        "    - ",
        "",
    ],
)
def test_every_way_to_mark_an_item_gives_the_same_task(marker):
    assert parse_backlog(f"{marker}Fix it\r\n{marker}Ship it") == parse_backlog(
        "- Fix it\n- Ship it"
    )
    assert tasks(f"{marker}Fix it") == [("Fix it", "")]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1. A\n  - b\n    - c\n2. D", [("A", "- b\n  - c"), ("D", "")]),
        ("1. A\n - b\n10. C\n 9. D", [("A", "- b"), ("C", ""), ("D", "")]),
        ("- A\nlazy\n\tmore\n\n\tlast", [("A", "lazy\nmore\n\nlast")]),
        ("- A\n  ```\n  x:\n  \t- y\n  ```", [("A", "```\nx:\n\t- y\n```")]),
        ("- A\n```\n- b\n  # c\n```\n- D", [("A", "```\n- b\n  # c\n```"), ("D", "")]),
        ("---\ntags:\n- x\n---\n<!--\n- y\n-->\n- A <!-- z -->", [("A", "")]),
        ("---\n- A\n---\n- B\n* * *\n- [ ]", [("A", ""), ("B", "")]),
        ("- Escape `<!--`", [("Escape `<!--`", "")]),
        ("- [x](u) is dead", [("[x](u) is dead", "")]),
        ("# T\n## U ##\n- A\n\nV\n---\n- B", [("A", "Section: U"), ("B", "Section: V")]),
        ("Web:\n- A\n**API**\n- B", [("A", "Section: Web"), ("B", "Section: API")]),
        ("# T\n## U\n- A\n# V\n## U\n- A", [("A", "Section: T > U"), ("A", "Section: V > U")]),
        ("Use tabs.\n\n- A\n\n# Notes\nBe brief.", [("A", "Use tabs.\n\nNotes:\nBe brief.")]),
        ("A, then b\n  detail\n\nC", [("A, then b", "detail"), ("C", "")]),
        ("# T\nA\nB", [("A", "Section: T"), ("B", "Section: T")]),
        ("# T\n## A\nDo it.\n## B", [("A", "Section: T\n\nDo it."), ("B", "Section: T")]),
        ("| Task | Who |\n|--|--|\n| A \\| b | Al |", [("A | b", "Who: Al")]),
        ("- A\n\n| Name |\n|--|\n| Al |", [("A", "| Name |\n|--|\n| Al |")]),
        ("- Fix name, title, notes\n- B", [("Fix name, title, notes", ""), ("B", "")]),
        ("\x1b[32m- A\x1b[0m\n- B\x07", [("A", ""), ("B", "")]),
        ("- A\n  b\n- A\n  b", [("A", "b")]),
    ],
)
def test_markdown_is_read_as_it_was_meant(text, expected):
    assert tasks(text) == expected


@pytest.mark.parametrize(
    ("text", "suffix"),
    [
        ("- [x] A\n  - b\n[X] C\n- ~~D~~\n- ~~E~~ F", ".md"),
        ("title,status\nA,Done\nB,closed\nC,won't do\n~~E~~ F,not done", ".csv"),
        ("title,done\nA,TRUE\nB,x\nC,yes\n~~E~~ F,FALSE", ".csv"),
        (json.dumps([{"title": "A", "state": "CLOSED"}] * 3 + [{"title": "~~E~~ F"}]), ".json"),
    ],
)
def test_finished_work_is_counted_and_left_out(text, suffix):
    backlog = parse_backlog(text, suffix)
    assert ([draft.title for draft in backlog.drafts], backlog.skipped) == (["~~E~~ F"], 3)


def test_a_list_that_is_all_done_is_no_error():
    assert parse_backlog("- [x] A").drafts == []


def test_a_long_title_goes_whole_into_the_body():
    [(title, body)] = tasks("- " + "x" * 201)
    assert (len(title), body) == (200, "x" * 201)


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("above", ["", "sep={}\n", "\n{0}{0}\n"])
@pytest.mark.parametrize("suffix", ["", ".CSV"])
def test_a_spreadsheet_keeps_every_cell(separator, above, suffix):
    rows = "Key|SUMMARY|Notes|Blocked by|Budget ($)|Owner\n"
    rows += ' a |A|"x\ny"||$5|Al\n|||\nb|B||"a, 7"|"5,50"'
    text = above.format(separator) + rows.replace("|", separator)
    a, b = parse_backlog(text, suffix).drafts
    assert (a.id, a.title, a.body, a.after, a.budget_usd) == ("a", "A", "x\ny\n\nOwner: Al", (), 5)
    assert (b.id, b.title, b.body, b.after, b.budget_usd) == ("b", "B", "", ("a", "7"), 5.5)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('A, then b\n"C, d"\nE', [("A, then b", ""), ("C, d", ""), ("E", "")]),
        ("Task,,\nA,,", [("A", "")]),
        ("Tasks\n\ntitle,who\nA,Al\ntitle,who", [("A", "who: Al\n\nTasks")]),
        ('name, title\nAl, "A, b"', [("A, b", "name: Al")]),
        ("title,state\nA,Open\nB,stuck", [("A", ""), ("B", "state: stuck")]),
        ("id,description\n1,A", [("A", "")]),
    ],
)
def test_a_spreadsheet_may_be_untidy(text, expected):
    assert tasks(text, ".csv") == expected


@pytest.mark.parametrize(
    ("cell", "dollars"),
    [
        ("5 USD", 5),
        ("5.50E+00", 5.5),
        ("0.125", 0.125),
        ("$1,250.50", 1250.5),
        ("1.250,50", 1250.5),
        ("-", None),
    ],
)
def test_a_budget_may_be_written_in_any_locale(cell, dollars):
    assert parse_backlog(f"title;budget\nA;{cell}").drafts[0].budget_usd == dollars


def test_nothing_waits_for_a_row_that_is_done():
    text = "id,title,after,status\n1,A,,done\nb 2,B,none,\n3,C,1 9;b 2,"
    assert [draft.after for draft in parse_backlog(text).drafts] == [(), ("9", "b 2")]


def test_an_issue_keeps_its_link_and_labels_and_is_known_by_its_url():
    issue = {"number": 4, "title": "A", "body": "x\r\ny", "url": "u", "labels": [{"name": "bug"}]}
    assert tasks(json.dumps([issue])) == [("A", "x\ny\n\nIssue: u\nLabels: bug")]
    assert keys(json.dumps([issue])) == keys('[{"title": "B", "url": "u", "body": null}]')


def test_keys_never_change_between_releases():
    assert keys("# T\n- A") == ["0fec1b684e253ac543b9463f5dc07db4"]


def test_a_rewrapped_title_keeps_its_key():
    title = "Make the login page of the shop work again in old browsers and on slow phones"
    for width in range(40, 90):
        text = textwrap.fill(title, width, initial_indent="- ", subsequent_indent="  ")
        assert parse_backlog(text) == parse_backlog(f"- {title}")


def test_namesakes_keep_their_keys_when_moved_or_ticked():
    x, y = keys("- A\n  - x\n- A\n  - y")
    assert keys("- A\n  * y\n- A\n  * x") == [y, x]
    assert keys("- [x] A\n  - x\n- A\n  - y") == [y]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("- Use C", "- Use C++"),
        ("# T\n- A", "# U\n- A"),
        ("id,title\n1,A", "id,title\n2,A"),
        ('[{"number": 1, "title": "A"}]', '[{"number": 2, "title": "A"}]'),
    ],
)
def test_different_tasks_have_different_keys(one, other):
    assert keys(one) != keys(other)


REFUSALS = [
    ("", ".json", "no tasks"),
    ("# T\n<!-- - A -->", "", "no tasks"),
    ("A\nB\0", "", "line 2: not UTF-8"),
    ("- A\n```\n- B", "", "line 2: the code fence is never"),
    ("- A\n<!--\n- B", "", "line 2: the comment is never"),
    ("- A\n - B", "", "line 2: one space"),
    ("# T\nA\nB\n# U\nC", "", "line 1: the task may be"),
    ("# T\nDo a.\nDo b.", "", "line 1: the task may be"),
    ("- A\n- B\n\n  " + "x" * 32_769, "", "line 2: the task's body"),
    ("- A\n" * 10_001, "", "line 10001: more than 10,000"),
    ("\n" * 500_001, "", "more than 500,000 lines"),
    ("title,x\n" * 20_001, "", "line 20001: more than 10,000"),
    ("| a | b |\n|-|-|\n| c | d |", "", "line 1: there are several columns"),
    ("A,x\nB,y", ".csv", "line 1: there are several columns"),
    ('title,x\n"A\na",1\nB,2,3', "", "line 4: 3 cells"),
    ('title,x\nA,"1\nB,2', "", "line 2: a cell is badly quoted"),
    ("title,x\n,1", "", "line 2: the row has no title"),
    ("title,budget\nA,1\nTotal,1", "", "line 3: 'Total' looks like a sum"),
    ("id,title\n1,A\n1,B", "", "line 3: the id '1' is on line 2"),
    ("title;budget\nA;1,250", "", "line 2: the budget '1,250' may"),
    *[(f"title;budget\nA;{cell}", "", "not an amount") for cell in ("€5", "-1", "nan", "1.2.3")],
    ('[\n{"title": }]', "", "line 2: not JSON"),
    ("[" * 100_000, ".json", "too deep"),
    ('{"title": "A"}', "", "not an array"),
    ('[{"title": "A"}, {"number": 2}]', "", "item 2: .*title"),
    ('[{"title": " "}]', "", "item 1: the title is blank"),
    ('[{"title": "\\ud800"}]', "", "item 1: .*surrogate"),
]


@pytest.mark.parametrize(("text", "suffix", "message"), REFUSALS, ids=[r[2] for r in REFUSALS])
def test_a_refusal_names_the_place_and_the_cause(text, suffix, message):
    with pytest.raises(InvalidInput, match=message):
        parse_backlog(text, suffix)


def test_a_file_is_read_by_its_suffix_and_in_its_encoding(tmp_path):
    (path := tmp_path / "list.TXT").write_text("title,notes\r\né", "utf-16")
    assert [draft.title for draft in read_backlog(path).drafts] == ["title,notes", "é"]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("gone", "gone: No such"),
        (".", "Is a directory"),
        ("big", "larger"),
        ("bare", "bare: there"),
    ],
)
def test_a_file_that_cannot_be_used_is_named(tmp_path, name, message):
    (tmp_path / "bare").touch()
    with (tmp_path / "big").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    with pytest.raises(InvalidInput, match=message):
        read_backlog(tmp_path / name)


_WORDS = st.lists(st.text("bcdé", min_size=1, max_size=5), min_size=1, max_size=4).map(" ".join)


@seed(1)
@settings(max_examples=60, deadline=None)
@given(st.lists(_WORDS, min_size=1, max_size=6, unique=True), st.data())
def test_an_edited_list_adds_nothing_twice(titles, data):
    first = keys("".join(f"- {title}\n" for title in titles))
    markers = st.sampled_from(["*", "•", "3.", "12)", "[ ]", "- [ ]"])
    edited = "".join(
        f"{data.draw(markers)} {title.upper().replace(' ', '  ')}\n  - {data.draw(_WORDS)}\n"
        for title in data.draw(st.permutations(titles))
    )
    assert len(first) == len(titles)
    assert sorted(keys(edited)) == sorted(first)


_PIECES = [
    *'\n\n\n\t ,;"|:[{',
    "- ",
    "1. ",
    "# ",
    "[x]",
    "```",
    "<!--",
    "-->",
    "---",
    "~~",
    "title",
    "a.",
]


@seed(1)
@settings(max_examples=200, deadline=None)
@given(st.lists(st.sampled_from(_PIECES)).map("".join), st.sampled_from(["", ".md", ".csv"]))
def test_any_text_gives_sound_drafts_or_a_message(text, suffix):
    with suppress(InvalidInput):
        for draft in parse_backlog(text, suffix).drafts:
            assert draft.title.strip()
            assert "\n" not in draft.title
