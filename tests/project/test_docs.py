"""The manual says what is so."""

import re

import pytest

from scripts.reference import filled
from tests.support import ROOT
from tests.support.programs import until
from tests.support.scripts import Steps, cast, read, send

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/*/*.md")])
FOLDERS = ("hive_agent", "nix", "scripts", "swarm_controller", "swarm_host", "swarm_wire", "tests")

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@each_page
def test_its_generated_tables_are_current(page):
    assert page.read_text() == filled(page.read_text()), "run `./run docs`"


@each_page
def test_each_link_and_each_path_in_it_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
    for path in re.findall(rf"`((?:{'|'.join(FOLDERS)})/[\w./-]*)`", prose(page)):
        assert (ROOT / path).exists(), path


def test_the_readme_leads_to_every_page():
    readme = (ROOT / "README.md").read_text()
    pages = [str(page.relative_to(ROOT)) for page in ROOT.glob("docs/**/*.md")]
    assert [page for page in pages if f"({page})" not in readme] == []


async def test_the_tutorials_commands_do_what_it_says(rig):
    text = (ROOT / "docs/tutorial.md").read_text()
    shell, start, *steps = re.findall(r"```sh\n(.*?)```", text, re.DOTALL)
    assert shell == "./run bash\n"  # `rig.shell` has that PATH, and the offline model's key.
    up_line = start.splitlines()[-1]
    up = rig.shell(f"exec {up_line} --port 0 --http-port 0 --nats-server {rig.nats_server}")
    await until(lambda: "http://" in up.out)

    summarise = (read("README.md"), lambda request: request.tool_results[0])
    iris = Steps(*summarise, "To summarise it.", send("atlas", "Please review README.md."))
    rig.model.script = cast(iris=iris, atlas=Steps())
    typed = rig.shell("set -e\n" + "".join(steps))
    assert await typed.ended(timeout=120) == 0, typed.out + typed.err

    assert "Predicts high and low water" in typed.out
    assert re.search(r"iris +idle +sonnet \(default\) .* of \$2\.00", typed.out)
    remembering = iris.requests[2]
    assert ("opus" in remembering.model, "Summarise" in remembering.conversation) == (True, True)
    assert "sonnet" in iris.requests[3].model
    assert re.search(r"iris.*atlas.*Please review README", typed.out)
    assert re.search(r"iris +paused +sonnet \(default\) +medium \(default\) +1 ", typed.out)
