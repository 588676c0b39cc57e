"""Flags for any file of replies, a row at a time."""

from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import tee
from pathlib import Path

from evalkit.detectors import Inspection
from evalkit.detectors.echoes import stock_replies
from evalkit.detectors.findings import evidence
from evalkit.detectors.lessons import Lesson
from evalkit.readers.replies import read_replies, row_language
from evalkit.readers.samples import read_sample
from evalkit.replies.inspecting import Subject, packed_inspections, unpacked
from evalkit.replies.parallel import in_parallel

_REMEMBERED_TURNS = 50
# Longer replies are not compared across the file, so that it need not fit in memory.
_STOCK_LETTERS = 400
# By arm.
_Stock = dict[str | None, frozenset[str]]


@dataclass(frozen=True)
class Checked:
    id: str
    arm: str | None
    turn: int
    text: str
    inspection: Inspection

    def row(self) -> dict[str, object]:
        """For --json."""
        findings = self.inspection.findings
        return {
            "id": self.id,
            **({"arm": self.arm} if self.arm else {}),
            "turn": self.turn,
            "flags": self.inspection.flags,
            "language": self.inspection.language.found,
            "language_share": self.inspection.language.share,
            "findings": [vars(finding) | {"evidence": evidence(self.text, finding)} for finding in findings],
        }

    def lines(self) -> Iterator[str]:
        """One for each flag, with its first finding."""
        place = f"{self.arm} {self.id}" if self.arm else self.id
        if self.turn > 1:
            place += f", turn {self.turn}"
        for finding in {finding.flag: finding for finding in reversed(self.inspection.findings)}.values():
            yield f"{place}: {finding.flag} ({finding.kind}): {evidence(self.text, finding)}"


def check(path: Path, lang: str | None = None, sample: Path | None = None) -> Iterator[Checked]:
    """`lang` is for the rows that name none. A conversation's turns must follow one another."""
    lessons = {code: Lesson(code, texts) for code, texts in read_sample(sample, lang).items()} if sample else {}
    if not path.is_file():
        # A pipe cannot be read twice, and its next row may be long in coming.
        for place, subject in _subjects(path, lang, {}):
            yield Checked(*place, subject.text, subject.inspection(lessons))
        return
    ahead, behind = tee(_subjects(path, lang, _stock_by_arm(path)))
    found = in_parallel(partial(packed_inspections, lessons), (subject for _, subject in ahead), Subject.size)
    for packed, (place, subject) in zip(found, behind, strict=True):
        yield Checked(*place, subject.text, unpacked(packed))


def _subjects(path: Path, lang: str | None, stock: _Stock) -> Iterator[tuple[tuple[str, str | None, int], Subject]]:
    """Each with its id, its arm and its turn."""
    earlier: deque[str] = deque(maxlen=_REMEMBERED_TURNS)
    previous = None
    for reply in read_replies(path):
        row, text = reply.row, reply.text
        item_id, arm = row.id() or str(reply.position), row.label("arm")
        conversation = row.label("set"), arm, item_id
        if conversation != previous or reply.turn == 1:
            earlier.clear()
        previous, context = conversation, row.label("context")
        subject = Subject(
            text,
            row_language(row) or lang,
            cut=reply.finish == "length",
            prompt=f"{context or ''}\n{row.label('prompt') or ''}",
            context=context,
            earlier=tuple(earlier),
            is_stock=text.strip() in stock.get(arm, ()),
        )
        earlier.append(text)
        yield (item_id, arm, reply.turn), subject


def _stock_by_arm(path: Path) -> _Stock:
    answered = defaultdict(list)
    for reply in read_replies(path):
        row = reply.row
        if len(reply.text) <= _STOCK_LETTERS:
            asked = f"{row.label('context')} {row.label('prompt') or row.id() or reply.position}"
            answered[row.label("arm")].append((reply.text, asked, None))
    return {arm: stock_replies(replies) for arm, replies in answered.items()}
