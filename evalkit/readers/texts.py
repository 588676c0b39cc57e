"""Files of running text: a document a row, or a line."""

from collections import defaultdict
from pathlib import Path

from evalkit.readers.columns import Columns
from evalkit.readers.fields import LANG_NAMES, row_language
from evalkit.readers.rows import read_rows

TEXT_NAMES = ["content", "document", "sentence"]
_TEXTS = Columns({"text": TEXT_NAMES, "lang": LANG_NAMES}, main=["text"])


def read_texts(path: Path) -> list[str]:
    return [text for texts in read_texts_by_language(path).values() for text in texts]


def read_texts_by_language(path: Path) -> dict[str | None, list[str]]:
    texts = defaultdict(list)
    for row in read_rows(path, _TEXTS):
        text = row.label("text")
        if not text:
            raise row.error("the row has no 'text'.")
        texts[row_language(row)].append(text)
    return dict(texts)
