"""Checkable facts, which need no judge."""

import re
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
            and (self.pattern is None or bool(re.search(normalise(self.pattern), normalise(reply), re.I)))
        )
