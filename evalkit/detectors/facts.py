"""Checkable facts, which need no judge."""

import re
import unicodedata
from dataclasses import dataclass

from evalkit.text import fold, normalise


@dataclass(frozen=True)
class Expect:
    contains: tuple[str, ...] = ()
    not_contains: tuple[str, ...] = ()
    pattern: str | None = None

    def met_by(self, reply: str) -> bool:
        folded = fold(reply)
        return (
            bool(folded.strip())
            and all(fold(part) in folded for part in self.contains)
            and not any(fold(part) in folded for part in self.not_contains)
            and (self.pattern is None or _matches(self.pattern, reply))
        )


def _matches(pattern: str, reply: str) -> bool:
    # Full normalisation could break a pattern: it turns ？ into ? and empties [՞].
    composed = unicodedata.normalize("NFC", pattern).replace("’", "'")
    forms = (normalise(reply), unicodedata.normalize("NFC", reply).replace("’", "'"))
    return any(re.search(composed, form, re.I) for form in forms)
