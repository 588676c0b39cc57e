"""Markdown on the pages. Cases are tables within a test, since opening a page costs more than all of them."""

import random
import re

from tests.pages import SCRIPT

FORMATTED = {
    "one\ntwo\n\n*three*": "<p>one\ntwo</p><p><em>three</em></p>",
    "# A\r\n## B\r\nC\r\n===\r\n---": "<h3>A</h3><h4>B</h4><h3>C</h3><hr>",
    "**a *b* c** __d__ ~~e~~ ***f***": "<p><strong>a <em>b</em> c</strong> <strong>d</strong> <del>e</del> <em><strong>f</strong></em></p>",
    "*a**b**c*": "<p><em>a**b**c</em></p>",
    "这是**“重点”**内容": "<p>这是<strong>“重点”</strong>内容</p>",
    "`*a*` ``b`c`` \\*d\\*": "<p><code>*a*</code> <code>b`c</code> *d*</p>",
    "- a\n  - b\n\t- c\n- d": "<ul><li><p>a</p><ul><li><p>b</p><ul><li><p>c</p></li></ul></li></ul></li><li><p>d</p></li></ul>",
    "1. a\n  - b\n\n2. c": '<ol><li value="1"><p>a</p><ul><li><p>b</p></li></ul></li><li value="2"><p>c</p></li></ol>',
    "- a\n  ```\n  b\n   c\n  ```": "<ul><li><p>a</p><pre><code>b\n c</code></pre></li></ul>",
    "````md\n```\n# a\n````": "<pre><span>md</span><code>```\n# a</code></pre>",
    "> a\n> > b": "<blockquote><p>a</p><blockquote><p>b</p></blockquote></blockquote>",
    "a|b\n-|-\n`c|d`|e\\|f": "<div><table><thead><tr><th>a</th><th>b</th></tr></thead><tbody><tr><td><code>c|d</code></td><td>e|f</td></tr></tbody></table></div>",
    '[*a*](b_(c) "d") ![](e)': '<p><span><em>a</em></span> <span>(b_(c) "d")</span> ![](e)</p>',
    # What CommonMark would repair or drop.
    "1. a\n1. b\n7. c": '<ol><li value="1"><p>a</p></li><li value="1"><p>b</p></li><li value="7"><p>c</p></li></ol>',
    "|a|\n|-|\n|b|spare|": "<div><table><thead><tr><th>a</th></tr></thead><tbody><tr><td>b</td><td>spare</td></tr></tbody></table></div>",
    "*a*\n```py\nunclosed": "<p><em>a</em></p><pre><span>```py</span><code>unclosed</code></pre>",
    "*a*\n\n\n\n\nb": "<p><em>a</em></p><div>\n\n\n</div><p>b</p>",
    "*a\0\0*": "<p><em><span>a<span>U+0000 null ×2</span></span></em></p>",
}
AS_WRITTEN = [
    *["", "Two\nlines.\n\n\n\n  More.", "2*3*4 and 2**3**4 and (a)*(b)*(c) and a * b * c", "snake_case_name", "**unclosed", "`unclosed"],
    *["#hashtag", "#", "-", "-5 degrees", "calls[0](x)", "[a]: http://b", "<!-- a --><think>b</think> &amp;", r"\(x\) \\host\path"],
    *["https://example.invalid/_a_/b", "a | b", "*" * 500, "007. Bond", "~5 to ~6", "می\u200cخواهم"],
]  # fmt: skip


def bare(html):
    return re.sub(r' (class|dir|style)="[^"]*"', "", html)


def test_markdown_is_shown_as_its_reader_would_see_it(show):
    for source, expected in FORMATTED.items():
        assert bare(show(source).locator(".text-markdown").inner_html()) == expected


def test_what_is_not_markdown_is_shown_as_written_with_no_button(show):
    for source in AS_WRITTEN:
        assert show(source).evaluate("e => [e.textContent, e.querySelector('button')]") == [source, None]


def test_the_raw_text_is_one_tap_away(show):
    text = show("# A\n**b**", words={"raw": "Crai", "formatted": "Fformat"})
    text.get_by_role("button", name="Crai").click()
    assert text.locator(".text-raw").inner_text() == "# A\n**b**"
    text.get_by_role("button", name="Fformat").click()
    assert text.locator("strong").inner_text() == "b"
    assert show("**b**", raw=True).text_content() == "**b**Show formatted"


def test_html_links_and_images_are_inert_and_show_their_address(show):
    text = show(f"**{SCRIPT}x** [a](javascript:window.hacked=1) ![b](picture.png)\n\n> {SCRIPT}\n\n```{SCRIPT}\n```")
    assert text.locator("a, img, script, [href], [src]").count() == 0
    assert text.inner_text().count(SCRIPT) == 3
    assert "a (javascript:window.hacked=1) b (picture.png)" in text.inner_text()


def test_no_word_is_lost_or_moved_in_any_jumble_of_markup(show, page):
    markup = [
        *"*_`~|\\[]()!#> \t\n\n",
        "**",
        "```",
        "\n- ",
        "\n  - ",
        "\n> ",
        "\n|-|-|\n",
        "\n\n",
        "\n# ",
        "](",
        "\n===\n",
    ]
    rng = random.Random(0)
    sources = ["".join(rng.choice([f"w{n}w", *rng.sample(markup, 2)]) for n in range(40)) for _ in range(2000)]
    shown = page.evaluate(
        "sources => sources.map(source => showText(source).firstChild.textContent).join('@')", sources
    )
    for source, text in zip(sources, shown.split("@"), strict=True):
        assert re.findall(r"w\d+w", text) == re.findall(r"w\d+w", source), source


def test_loops_take_time_in_step_with_their_length(show, page):
    units = ["*a ", "*a* ", "_a *b ", "[", "[a](", "[a](()", "`a``", "> ", "- ", "- a\n", "\n", " ", "|", "a|b\n-|-\n", "```\n", "\0a", "http://"]  # fmt: skip
    seconds = """([unit, size]) => {
        const text = "*a*\\n" + unit.repeat(size / unit.length) + "!", start = performance.now();
        showText(text, { raw: true });
        return (performance.now() - start) / 1000;
    }"""
    for unit in units:
        small, large = (page.evaluate(seconds, [unit, size]) for size in (5_000, 100_000))
        # Twenty times the text: a quadratic step would take 400 times as long.
        assert large < 1 + 60 * small, unit


def test_deep_and_wide_markup_stays_on_a_phone(show, page):
    for source in ["> " * 5000 + "end", "- " * 5000 + "end", "*a " * 5000 + "a* " * 5000 + "end", "|a" * 99 + "\n" + "|-" * 99 + "\n|end", f"```\n{'x' * 999}end\n```"]:  # fmt: skip
        assert "end" in show(source).text_content()
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
