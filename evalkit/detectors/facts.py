"""Checkable facts, which need no judge."""

from dataclasses import dataclass

import regex

from evalkit.text import composed, fold, normalise

# Some patterns take for ever on some texts. An ordinary one takes microseconds.
PATTERN_SECONDS = 0.25


@dataclass(frozen=True)
class Expect:
    contains: tuple[str, ...] = ()
    not_contains: tuple[str, ...] = ()
    pattern: str | None = None

    def met_by(self, reply: str) -> bool | None:
        """None if the pattern took too long to tell."""
        folded = fold(reply)
        if not folded.strip() or any(fold(part) in folded for part in self.not_contains):
            return False
        if not all(fold(part) in folded for part in self.contains):
            return False
        return self.pattern is None or _matches(self.pattern, reply)


def _matches(pattern: str, reply: str) -> bool | None:
    # Full normalisation could break a pattern: it turns ？ into ? and empties [՞].
    wanted = composed(pattern).replace("’", "'")
    forms = (normalise(reply), composed(reply).replace("’", "'"))
    try:
        return any(regex.search(wanted, form, regex.I, timeout=PATTERN_SECONDS) for form in forms)
    except TimeoutError:
        return None
