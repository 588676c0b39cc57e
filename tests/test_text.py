import sys
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evalkit import text
from evalkit.text import composed

# Several classes, class 0, and signs that decompose into other marks.
MARKS = "\u0301\u0316\u0323\u0307\u0327\u0344\u0345\u034f\u093c\u093e\u09c7\u09be\u0f73\u0f71\uff9e\u3099"


@pytest.mark.parametrize("form", ["NFC", "NFKC"])
@settings(derandomize=True, database=None, deadline=None)
@given(st.sampled_from("aệカｶ한क "), st.text(MARKS, min_size=1, max_size=12))
def test_many_marks_compose_as_unicode_says(form, letter, marks):
    written = f"{letter}{marks * 260} " * 2
    assert composed(written, form) == unicodedata.normalize(form, written)


def test_the_slow_sort_is_given_marks_that_are_in_order(monkeypatch):
    given_texts, normalize = [], unicodedata.normalize
    monkeypatch.setattr(
        unicodedata, "normalize", lambda form, given: given_texts.append(given) or normalize(form, given)
    )
    text.fold("a" + "\u0301\u200d\u0316" * 1000)
    assert max(given_texts, key=len) == "a" + "\u0316" * 1000 + "\u0301" * 1000


def test_every_sign_that_decomposes_into_marks_is_sorted():
    signs = (chr(code) for code in range(sys.maxunicode + 1))
    marks = "".join(sign for sign in signs if unicodedata.combining(unicodedata.normalize("NFKD", sign)[0]))
    assert text._MANY_MARKS.fullmatch(marks)
