"""The frame that both pages extend."""

import re
from pathlib import Path

import pytest

from evalkit.render import markdown
from tests.conftest import ROOT, read, write
from tests.render.conftest import blank_page


def test_files_are_inlined_as_they_are():
    html = markdown.render("render/page.html", title="<T>")
    assert all(read(ROOT / "evalkit/render" / name) in html for name in ["page.css", "text.js", "markdown.js"])
    assert "<title>&lt;T&gt;</title>" in html and "<h1>&lt;T&gt;</h1>" in html


def test_a_file_that_would_end_its_element_is_refused(monkeypatch):
    write("render/page.css", "/* </STYLE> */")
    monkeypatch.setattr(markdown, "files", lambda package: Path())
    with pytest.raises(ValueError, match=r"render/page\.css holds </STYLE"):
        markdown.render("render/page.html", title="T")


def test_no_script_parses_html():
    scripts = list((ROOT / "evalkit").rglob("*.js"))
    assert scripts and not [
        path for path in scripts if re.search(r"(inner|outer|Adjacent)HTML|document\.write", read(path))
    ]


def test_the_policy_lets_nothing_be_loaded(page):
    write("beside.js", "window.hacked = 1")
    page.goto(blank_page())
    refused = """() => new Promise(resolve => {
        document.addEventListener("securitypolicyviolation", event => resolve(event.originalPolicy));
        document.body.append(el("script", { src: "beside.js", onload: () => resolve("loaded") }));
    })"""
    assert page.evaluate(refused).startswith("default-src 'none'")


def test_a_preview_that_runs_no_scripts_says_what_to_do(page):
    address = blank_page()
    page.goto(address)
    assert "preview" not in page.inner_text("body")
    write("page.html", re.sub(r"<script>.*?</script>", "", read("page.html"), flags=re.S))
    page.goto(address)
    assert "Save the file, then open it in a web browser" in page.inner_text("body")


def luminance(colour):
    channels = [int(part) / 255 for part in re.findall(r"\d+", colour)]
    linear = [c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels]
    return sum(weight * c for weight, c in zip([0.2126, 0.7152, 0.0722], linear, strict=True))


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_colours_can_be_read(page, scheme):
    page.emulate_media(color_scheme=scheme)
    page.goto(blank_page())

    def light(name):
        colour = (
            "name => getComputedStyle(document.body.appendChild(el('p', { style: `color: var(--${name})` }))).color"
        )
        return luminance(page.evaluate(colour, name)) + 0.05

    assert (light("paper") > light("ink")) == (scheme == "light")
    pairs = [(name, "paper") for name in ["ink", "muted", "accent", "good", "bad"]] + [("on-accent", "accent")]
    for pair in pairs + [("ink", name) for name in ["notice", "mark", "mark-2", "mark-3"]]:
        darker, lighter = sorted(map(light, pair))
        assert lighter / darker >= 4.5, pair
