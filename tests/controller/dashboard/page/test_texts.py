"""How the page shows what agents write: Markdown, long texts, and other scripts."""

import random
import re
from datetime import UTC, datetime

from playwright.async_api import expect

from tests.controller.dashboard.page.driving import PHONE, left_of, log_in, press, tell
from tests.support.rig import WORKER

REVIEW = """\
## Verdict
It is **not** *quite* `ready`: see [the notes](https://example.org/notes).

3. First
   - nested
4. Second

> quoted

| File | Lines |
|---|--:|
| a\\|b.py | 12 |

```python
print("**not bold** <b>")
```
![chart](https://example.org/seen.png) [click](javascript:alert(1)) <b>tag</b>
"""
AS_WRITTEN = [
    "edit __init__.py and snake_case_name",
    "rm *.log src/*/tests/* **/*.py",
    "2*3*4 and a**2 + b**2",
    r"C:\Users\me \\server \d+",
    "[a](src/a.py) [b](data:text/html,x) [c](//example.org) [x] `open",
    "#1 is not a heading\n+ nor this an item",
]
# Draws each text alone, and says what came of it.
DRAW = """async ([texts, unfold]) => {
    const { render } = await import("/static/dom.js");
    const { prose } = await import("/static/folding.js");
    return texts.map((text, index) => {
        const box = document.createElement("div");
        render(box, prose(`text ${unfold} ${index}`, text));
        if (unfold) box.querySelector("button")?.click();
        render(box, prose(`text ${unfold} ${index}`, text));
        const fold = box.querySelector("button");
        fold?.remove();
        const all = [...box.querySelectorAll("*")];
        const links = all.filter((one) => one.href).map((one) => one.href);
        const shown = box.textContent;
        return {
            shown: shown.slice(-20000), length: shown.length, fold: fold?.textContent, links,
            tags: [...new Set(all.map((one) => one.localName))], elements: all.length,
        };
    });
}"""
TAGS = "div p span a em strong del code pre h4 h5 hr blockquote ol ul li table tr th td"


async def test_markdown_is_drawn_and_each_script_runs_its_own_way(swarm, page):
    await swarm.add("iris", external=True)
    last_year = datetime(datetime.now(UTC).year - 1, 6, 15, 12, tzinfo=UTC)
    await tell(
        swarm,
        "iris",
        {"event": "said", "text": REVIEW, "at": last_year},
        {"event": "said", "text": "שלום middle עולם\nleft then right"},
        {"event": "question_asked", "mode": "question", "text": "אחד between שתיים"},
    )
    await swarm.controller.add_schedule("iris", "x", at=datetime(2099, 6, 15, 12, tzinfo=UTC))
    await swarm.serve()
    await page.set_viewport_size(PHONE)
    await log_in(page, swarm, at="#agent=iris")

    review = page.locator("[data-event=said]").first
    for selector, texts in {
        "h4": ["Verdict"],
        "strong, em, code": ["not", "quite", "ready"],
        "ol > li[value='3'] ul li, li[value='4']": ["nested", "Second"],
        "blockquote": ["quoted"],
        "td": ["a|b.py", "12"],
        "pre": ['pythonprint("**not bold** <b>")'],
        "a": ["the notes", "image: chart"],
        "img, b": [],
    }.items():
        await expect(review.locator(selector)).to_have_text(texts)
    await expect(review).to_contain_text("the notes (example.org)")
    await expect(review).to_contain_text("[click](javascript:alert(1)) <b>tag</b>")

    transcript = page.get_by_label("Transcript")
    for words in (("עולם", "middle", "שלום"), ("left", "right"), ("שתיים", "between", "אחד")):
        places = [await left_of(transcript, word) for word in words]
        assert places == sorted(places), words
    await expect(transcript.locator(".day").first).to_contain_text(str(last_year.year))
    await expect(transcript.locator(".day").last).not_to_contain_text(str(last_year.year + 1))
    await expect(page.get_by_label("Schedules")).to_contain_text("2099")
    assert await page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]


async def test_no_text_loses_a_word_makes_a_tag_of_its_own_or_hangs_the_page(swarm, page):
    await swarm.serve()
    await log_in(page, swarm)
    assert [one["shown"] for one in await page.evaluate(DRAW, [AS_WRITTEN, False])] == AS_WRITTEN

    marks = [
        *"*_`[]()|>\\ \n#-",
        "**",
        "~~",
        "![",
        "](",
        "\n```",
        "\n- ",
        "\n  - ",
        "\n1. ",
        "\n\n",
    ]
    marks += ["\n|-|-|\n", "](javascript:x)", "](http://h/)", " http://h/ ", "<img src=x>", "😀"]
    choices = random.Random(1)
    texts = [
        "".join(f" w{n}w"[n % 2 :] if n % 3 == 0 else choices.choice(marks) for n in range(length))
        for length in [*range(300), *range(1000, 4000, 100)]
    ]
    for text, one in zip(texts, await page.evaluate(DRAW, [texts, True]), strict=True):
        assert re.findall(r"w\d+w", one["shown"]) == re.findall(r"w\d+w", text), text
        assert set(one["tags"]) <= set(TAGS.split())
        assert all(link.startswith("http://h/") for link in one["links"]), text

    # With a parser that is quadratic, or that recurses without a bound, these would not return.
    units = ["*a ", "[", "[a](", "> ", "- ", "*a **b ", "`a``", "http://", "|\n-|\n", " ", "\n"]
    hostile = [unit * (99_000 // len(unit)) + "x" for unit in units]
    hostile += ["*a " * 15_000 + "a* " * 15_000, "".join("`" * n + " " for n in range(1, 440))]
    for one in await page.evaluate(DRAW, [hostile, True]):
        assert one["elements"] < 6000

    longest = "😀x" * 1_333_333
    ((folded,), (unfolded,)) = [await page.evaluate(DRAW, [[longest], how]) for how in (0, 1)]
    hidden = int(re.sub(r"\D", "", folded["fold"]))
    assert set(folded["shown"]) == set("😀x…")
    assert folded["length"] - len("……") + hidden == unfolded["length"] == 3_999_999


async def test_a_long_answer_shows_its_last_line_and_unfolds_in_place(swarm, page):
    await swarm.add("iris", command=WORKER)
    await swarm.start("iris")
    lines = "".join(f"line {number} of the review\n" for number in range(400))
    await swarm.controller.send("iris", f"look:\n```\n{lines}```\n**do NOT deploy**")
    await swarm.serve()
    await log_in(page, swarm, at="#agent=iris")

    answer = page.locator("[data-event=turn_ended]")
    await expect(answer.locator("strong")).to_have_text("do NOT deploy")
    await expect(answer.locator("strong")).to_be_in_viewport()
    await expect(answer.locator("pre").last).to_contain_text("line 399 of")
    await expect(answer).not_to_contain_text("line 200 of")
    await answer.get_by_role("button", name=re.compile(r"Show [\d,]+ more characters")).click()
    await expect(answer.locator("pre")).to_have_text([lines.strip()])
    await expect(answer.get_by_role("button")).to_be_in_viewport()
    await expect(answer.locator("strong")).not_to_be_in_viewport()  # The reader is at the fold.
    await press(answer, "Fold")
    await expect(answer).not_to_contain_text("line 200 of")
