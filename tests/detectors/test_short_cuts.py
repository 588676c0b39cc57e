"""Each fast way gives what the plain way gives."""

import regex
from hypothesis import given, settings
from hypothesis import strategies as st

from evalkit.detectors import identifier
from evalkit.detectors.arrays import only_letters
from tests.detectors.texts import ENGLISH, WELSH

WORDS = st.sampled_from([*WELSH.split(), *ENGLISH.split(), "Բարև", "नमस्ते", "你好", "BORE", "e\u0301"])


@settings(deadline=None, database=None)
@given(st.lists(st.text(min_size=1) | st.lists(WORDS, min_size=1).map(" ".join)))
def test_labels_are_those_of_py3langid(texts):
    assert identifier.best_labels(texts) == [identifier.identifier().classify(text)[0] for text in texts]


@settings(deadline=None, database=None)
@given(st.text(st.characters()))
def test_all_but_letters_is_blanked(text):
    assert only_letters(text) == regex.sub(r"[^\p{L}\p{M}'’]", " ", text)


@settings(deadline=None, database=None)
@given(st.lists(st.sampled_from([*"a .?\n\"'‘’“”।", "word " * 100, "x" * 499])).map("".join))
def test_sentences_are_cut_in_the_same_places(text):
    assert [one.span() for one in identifier._sentences(text)] == [
        one.span() for one in identifier._SEGMENT.finditer(text)
    ]
