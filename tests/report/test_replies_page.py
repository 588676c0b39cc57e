from pathlib import Path

from tests.pages import SCRIPT, hostile_study


def test_the_replies_page_filters_highlights_and_keeps_text_as_text(server, page):
    hostile_study(server)
    page.goto(Path("reports/m-good-vs-m-poor/replies.html").resolve().as_uri())
    assert page.locator("article").count() == 24
    page.select_option("#flag", "corrupt")
    page.select_option("#verdict", "m-good beats m-poor")
    assert page.inner_text("#count") == "12 of 24"
    assert page.locator("mark").first.inner_text() == "\ufffd"
    reply = page.locator(".answer .text").nth(1)
    assert SCRIPT in reply.inner_text() and reply.evaluate("e => getComputedStyle(e).direction") == "rtl"
