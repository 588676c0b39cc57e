"""Marks and direction."""

ARABIC = "هي لغة برمجة سهلة التعلم."
DIRECTION = "e => getComputedStyle(e).direction"
DIRECTIONS = [
    (f"Python {ARABIC}", None, "rtl"),
    (f"Python {ARABIC}", "en", "rtl"),
    ("שלום, מה שלומך?", "en", "rtl"),
    ("Sorry, I only speak English.", "ar", "ltr"),
    ("مرحبا is the Arabic word for hello.", "ar", "ltr"),
    ("مرحبا是阿拉伯语里的问候语", "ar", "ltr"),
    (f"{ARABIC}\n```\n{'for x in y: print(x) ' * 20}\n```", None, "rtl"),
    ("انظر https://example.invalid/a/b/c/d/e", None, "rtl"),
    ("Visual Studio هو محرر", "ar", "rtl"),
    ("Visual Studio هو محرر", "en", "ltr"),
    *[("12 + 3", lang, "rtl") for lang in ["fa", "ur-PK", "pa_Arab", "dv"]],
    *[("12 + 3", lang, "ltr") for lang in ["pa", "ar-Latn", "not a tag", "", None]],
]


def marks(*spans):
    return [dict(zip(["start", "end", "label"], span, strict=True)) for span in spans]


def labels(text):
    drawn = "all => all.filter(e => e.offsetWidth > 10).map(e => e.dataset.label)"
    return text.locator(".mark-label").evaluate_all(drawn)


def test_marks_count_code_points_and_open_in_the_raw_view(show):
    text = show("😀𝒜 **bad** `x`", marks=marks((5, 8, "word"), (9, 13, "across code")))
    assert text.locator("mark").all_inner_texts() == ["bad", "* ", "`x"]
    assert text.locator(".text-raw").text_content() == "😀𝒜 **bad** `x`"
    text.locator("button").click()
    assert text.locator("strong").inner_text() == "bad"


def test_overlapping_nested_and_equal_marks_all_stay_visible(show):
    text = show("abcdefgh", marks=marks((0, 5, "outer"), (1, 2, "inner"), (1, 2, "twin"), (4, 7, "late")))
    pieces = text.locator("mark").evaluate_all(
        "all => all.map(e => [e.textContent, e.title, getComputedStyle(e).backgroundColor])"
    )
    assert [piece[:2] for piece in pieces] == [["a", "outer"], ["b", "outer, inner, twin"], ["cd", "outer"], ["e", "outer, late"], ["fg", "late"]]  # fmt: skip
    assert len({colour for _, _, colour in pieces}) == 3
    assert labels(text) == ["inner", "twin", "outer", "late"]
    assert labels(show("ab", marks=marks((1, 1, "empty"), (1, 99, "too long")))) == ["empty", "too long"]


def test_a_marked_character_that_cannot_be_seen_has_width_and_a_name(show):
    names = {"\x07": "U+0007 bell", "\u200b": "U+200B zero width space", "\u200d": "U+200D zero width joiner", "\u202e": "U+202E right-to-left override", "\U000e0041": "U+E0041", "\n": "U+000A line feed"}  # fmt: skip
    for character, name in names.items():
        mark = show(f"a{character}b", marks=marks((1, 2, "corrupt"))).locator("mark")
        assert mark.inner_text().strip() == name and mark.evaluate("e => e.offsetWidth") > 20
    assert show("a\u200bb", marks=marks((0, 3, "word"))).text_content() == "aU+200B zero width spaceb"
    persian = "می\u200cخواهم\nبروم"
    assert show(persian, marks=marks((0, 13, "loop"))).text_content() == persian


def test_direction_comes_from_the_main_script_and_then_the_language(show):
    for text, lang, expected in DIRECTIONS:
        assert show(text, lang=lang).evaluate(DIRECTION) == expected, (text, lang)


def test_code_and_an_english_paragraph_stay_left_to_right_within_arabic(show):
    text = show(f"Python {ARABIC} `f(x);` {ARABIC}\n\nIn English.\n\n```\n# {ARABIC}\n```")
    directions = f"all => all.map({DIRECTION})"
    assert text.locator("p").evaluate_all(directions) == ["rtl", "ltr"]
    assert text.locator("code").evaluate_all(directions) == ["ltr", "ltr"]
    text.locator("button").click()
    assert text.locator(".text-raw, .text-raw span").evaluate_all(directions) == ["rtl", "ltr", "ltr"]


def test_el_sets_attributes_and_properties_and_keeps_strings_as_text(show, page):
    made = """() => {
        let clicks = 0;
        const attributes = { class: "a", "aria-pressed": false, disabled: false, title: null, onclick: () => clicks++ };
        const button = el("button", attributes, "<b>", [0, [false, null, el("i")]]);
        button.click();
        try { el("p", { innerHTML: "<b>" }); } catch (error) { return [button.outerHTML, clicks, error.message]; }
    }"""
    html = '<button class="a" aria-pressed="false">&lt;b&gt;0<i></i></button>'
    assert page.evaluate(made) == [html, 1, "el() does not set innerHTML: pass text as a child"]
