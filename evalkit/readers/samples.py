"""Files of text from which to learn a language."""

from pathlib import Path

from evalkit.detectors.lessons import MAX_LESSON, MIN_LESSON, Lesson
from evalkit.errors import InputError
from evalkit.readers.texts import read_texts_by_language


def read_sample(path: Path, lang: str | None) -> dict[str, tuple[str, ...]]:
    """By language, as much text as is used. `lang` is for the rows that name none, and must be among the languages."""
    by_lang = read_texts_by_language(path)
    if unnamed := by_lang.pop(None, None):
        if lang is None:
            raise InputError(f"{path} does not say which language it is in. Add --lang, or give its rows a 'lang'.")
        by_lang.setdefault(lang, []).extend(unnamed)
    samples = {code: tuple("\n".join(texts)[:MAX_LESSON].splitlines()) for code, texts in by_lang.items() if code}
    if lang and not Lesson(lang, samples.get(lang, ())).has_enough_samples:
        raise InputError(
            f"{path} has too little text in {lang} to learn from. Give at least {MIN_LESSON:,} letters, "
            "and ten times that if you can."
        )
    return samples
