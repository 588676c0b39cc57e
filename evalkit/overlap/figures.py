"""What a scan found, and its tables."""

from dataclasses import dataclass, field

from evalkit.render.markdown import Table
from evalkit.render.numbers import count
from evalkit.serialise import INLINE
from evalkit.stats.intervals import Estimate


@dataclass(frozen=True)
class Place:
    file: str
    row: int
    passage: str


@dataclass(frozen=True)
class Match:
    id: str
    documents: int
    first: Place = field(metadata=INLINE)


@dataclass(frozen=True)
class RunLength:
    """The matches of runs of n words."""

    n: int
    items: int
    item_rate: float | None
    low: float | None
    high: float | None
    documents: int
    document_rate: float
    matches: list[Match]


@dataclass(frozen=True)
class Overlap:
    items: int
    documents: int
    files: int
    results: list[RunLength]


def tables(found: Overlap) -> list[Table]:
    matches = [
        [length.n, match.id, f"{match.first.file}:{match.first.row}", match.first.passage]
        for length in found.results
        for match in length.matches
    ]
    rates = [
        [
            length.n,
            count(length.items, found.items, Estimate(length.item_rate, length.low, length.high, found.items)),
            f"{length.documents:,}/{found.documents:,} ({length.document_rate:.3%})",
        ]
        for length in found.results
    ]
    return [
        Table(["n", "Item", "First found", "Passage"], matches),
        Table(["n", "Items found", "Documents that hold one"], rates),
    ]
