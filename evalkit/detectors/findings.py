"""What a detector reports."""

import re
from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property

_CODE = re.compile(r"```.*?(?:```|\Z)|`[^`\n]{1,200}`", re.S)


@dataclass(frozen=True)
class Finding:
    flag: str
    kind: str
    start: int
    end: int


class Code:
    """Where a reply's code blocks and inline code are."""

    def __init__(self, text: str) -> None:
        self.text = text

    @cached_property
    def _edges(self) -> list[int]:
        return [edge for found in _CODE.finditer(self.text) for edge in found.span()]

    def __contains__(self, position: int) -> bool:
        # Starts and ends alternate, so an odd number of edges lies before a position in code.
        return bisect_right(self._edges, position) % 2 == 1

    def blanked(self) -> str:
        return _CODE.sub(lambda found: "\n" * len(found[0]), self.text)


def evidence(text: str, finding: Finding) -> str:
    """The start of a finding's span, with a little of what stands around it."""
    start, end = max(0, finding.start - 20), min(finding.end + 20, finding.start + 140)
    excerpt = text[start:end]
    if start > 0:
        excerpt = "…" + excerpt
    if end < len(text):
        excerpt += "…"
    return excerpt
