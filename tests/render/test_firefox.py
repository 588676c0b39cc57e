"""The second engine: the text tables, and one walk through each page."""

from pathlib import Path

from tests.conftest import cli, cli_json
from tests.pages import SCRIPT, hostile_study
from tests.render.conftest import blank_page
from tests.render.test_markdown import AS_WRITTEN, FORMATTED, bare
from tests.render.test_text import DIRECTIONS, marks


def find(firefox, selector):
    return firefox.find_element("css selector", selector)


def until(firefox, condition):
    from selenium.webdriver.support.wait import WebDriverWait

    return WebDriverWait(firefox, 10, poll_frequency=0.05).until(lambda _: condition())


def tap(firefox, selector):
    """The review page ignores a tap that follows hard on another."""
    until(firefox, lambda: "settling" not in firefox.execute_script("return document.body.className"))
    firefox.execute_script("arguments[0].scrollIntoView({ block: 'center' })", find(firefox, selector))
    find(firefox, selector).click()


def is_unharmed(firefox):
    return firefox.execute_script("return !window.hacked && document.documentElement.scrollWidth <= innerWidth")


def test_markdown_direction_and_marks(firefox):
    def show(text, read, **options):
        script = f"const e = showText(...arguments); document.body.replaceChildren(e); return {read}"
        return firefox.execute_script(script, text, options)

    firefox.get(blank_page())
    assert {source: bare(show(source, "e.firstChild.innerHTML")) for source in FORMATTED} == FORMATTED
    assert [show(source, "e.textContent") for source in AS_WRITTEN] == AS_WRITTEN
    assert [(text, lang, show(text, "e.dir", lang=lang)) for text, lang, _ in DIRECTIONS] == DIRECTIONS
    seen = "[...e.querySelectorAll('mark')].filter(m => m.offsetWidth).map(m => [m.textContent, m.title])"
    assert show("😀**a**\u200b", seen, marks=marks((3, 7, "outer"), (6, 7, "inner"))) == [
        ["a**", "outer"],
        ["U+200B zero width space", "outer, inner"],
    ]
    find(firefox, "button").click()
    assert find(firefox, "strong").text == "a"


def test_the_replies_page(server, firefox):
    hostile_study(server)
    firefox.get(Path("reports/m-good-vs-m-poor/replies.html").resolve().as_uri())
    find(firefox, "#flag option[value=corrupt]").click()
    until(firefox, lambda: "12 of 24" in find(firefox, "#count").text)
    assert find(firefox, "mark").text == "\ufffd"
    assert SCRIPT in find(firefox, "article").text and is_unharmed(firefox)


def test_the_review_page(server, firefox):
    hostile_study(server)
    firefox.get(Path(cli("review", "study.yaml").stdout.strip()).resolve().as_uri())
    find(firefox, "#name").send_keys("Siân\ue007")  # The Enter key.
    tap(firefox, "#go")
    for _ in range(2):
        assert SCRIPT in find(firefox, "#screen").text and is_unharmed(firefox)
        tap(firefox, "#tie")
        tap(firefox, "#next")
    firefox.refresh()
    tap(firefox, ".known")
    tap(firefox, "#A")
    tap(firefox, "#save")
    saved = until(firefox, lambda: [path for path in firefox.downloads.glob("*.json") if path.stat().st_size])
    cli("review", "study.yaml", "--import", *saved)
    people = cli_json("run", "study.yaml")["sets"]["single"]["people"]
    assert (people["reviewers"], people["votes"]) == (1, 3)
