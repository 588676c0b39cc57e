"""Which test items stand in a training corpus."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import Any

from evalkit.cores import usable_cores
from evalkit.errors import EvalkitError, InputError
from evalkit.overlap.corpus import Block, read_blocks
from evalkit.overlap.figures import Match, Overlap, Place, RunLength
from evalkit.overlap.ngrams import Index, TestItem
from evalkit.stats.intervals import proportion
from evalkit.workers import Forked, in_workers

# Starting workers takes longer than scanning this many blocks.
_BLOCKS_WITHOUT_WORKERS = 4


@dataclass
class Found:
    documents: int = 0
    # By size; and by size and item, with the first match.
    matching: Counter[int] = field(default_factory=Counter)
    counts: Counter[tuple[int, int]] = field(default_factory=Counter)
    first: dict[tuple[int, int], Place] = field(default_factory=dict)

    def add(self, later: Found) -> None:
        self.documents += later.documents
        self.matching.update(later.matching)
        self.counts.update(later.counts)
        for owner, match in later.first.items():
            self.first.setdefault(owner, match)


@dataclass(frozen=True)
class Scanner:
    index: Index
    fields: Sequence[str]

    def scan(self, blocks: Iterable[Block]) -> Found:
        total = Found()
        for block in blocks:
            total.add(self.scan_block(block))
        return total

    def scan_block(self, block: Block) -> Found:
        numbered = list(block.documents(self.fields))
        found, matching = Found(len(numbered)), set()
        # An item can match twice in a document: by its short first text, and by a run of another.
        for document, start, length, size, item in sorted(self.index.search([text for _, text in numbered])):
            matching.add((document, size, item))
            if (size, item) not in found.first:
                row, text = numbered[document]
                found.first[size, item] = Place(str(block.path), row, self.index.passage(text, start, length))
        found.counts.update((size, item) for _, size, item in matching)
        found.matching.update(size for _, size in {(document, size) for document, size, _ in matching})
        return found


def find_overlap(
    files: Sequence[Path], items: Sequence[TestItem], sizes: Sequence[int], fields: Sequence[str], ray: Any = None
) -> Overlap:
    scanner, total = Scanner(Index(items, sizes), fields), Found()
    for found_here in _on_cluster(ray, scanner, files) if ray else _on_all_cores(scanner, files):
        total.add(found_here)
    if not total.documents:
        raise InputError("The corpus holds no documents.")
    results = []
    for size in sizes:
        matches = [
            Match(item.id, total.counts[size, number], total.first[size, number])
            for number, item in enumerate(items)
            if (size, number) in total.first
        ]
        rate = proportion(len(matches), len(items))
        documents = total.matching[size]
        results.append(
            RunLength(
                size, len(matches), rate.mean, rate.low, rate.high, documents, documents / total.documents, matches
            )
        )
    return Overlap(len(items), total.documents, len(files), results)


def _on_all_cores(scanner: Scanner, files: Sequence[Path]) -> Iterator[Found]:
    blocks = chain.from_iterable(map(read_blocks, files))
    yield scanner.scan(islice(blocks, _BLOCKS_WITHOUT_WORKERS))
    yield from in_workers(scanner.scan_block, blocks, usable_cores(), Forked)


def _scan_file(scanner: Scanner, path: Path, folder: Path) -> Found | EvalkitError:
    os.chdir(folder)
    try:
        return scanner.scan(read_blocks(path))
    except EvalkitError as error:
        return error


def _on_cluster(ray: Any, scanner: Scanner, files: Sequence[Path]) -> Iterator[Found]:
    """Ray runs a file again if its worker dies."""
    shared, scan = ray.put(scanner), ray.remote(_scan_file)
    for result in map(ray.get, [scan.remote(shared, path, Path.cwd()) for path in files]):
        if isinstance(result, EvalkitError):
            raise result
        yield result
