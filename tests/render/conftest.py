from pathlib import Path

import pytest

from evalkit.render.markdown import render
from tests.conftest import write


def blank_page() -> str:
    return write(Path("page.html"), render("render/page.html", title="A <title>")).resolve().as_uri()


@pytest.fixture
def show(page):
    """Puts one text on an empty page, and returns its element."""
    page.goto(blank_page())

    def show(text, **options):
        page.evaluate("([text, options]) => document.body.replaceChildren(showText(text, options))", [text, options])
        return page.locator(".text")

    return show
