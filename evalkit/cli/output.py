"""What commands print on stdout."""

import json
import logging
import re
import sys
from typing import Any

import click

from evalkit.disk import to_json
from evalkit.render import numbers
from evalkit.render.markdown import Table
from evalkit.report import tables
from evalkit.text import printable

# JSON may leave these as they are, but terminals act on them.
_CONTROLS = re.compile(rb"\x7f|\xc2[\x80-\x9f]")

log = logging.getLogger(__name__)


def print_json(value: Any, indent: bool = True) -> None:
    sys.stdout.buffer.write(_CONTROLS.sub(lambda found: b"\\u%04x" % found[0][-1], to_json(value, indent)))


def print_line(text: str) -> None:
    click.echo(printable(text))


def print_tables(*found: Table) -> None:
    from rich.cells import cell_len

    for table in filter(None, found):
        cells = [[printable(str(cell)) for cell in row] for row in [table.header, *table.rows]]
        widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
        for row in cells:
            click.echo(
                "  ".join(
                    cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)
                ).rstrip()
            )
        click.echo()


def print_plan(plan: dict[str, Any]) -> None:
    rows = [
        [
            own["stage"],
            own["name"],
            own["calls"],
            own["cached"],
            own["input_tokens"],
            own["output_tokens"],
            numbers.dollars(own["cost"]),
        ]
        for own in plan["stages"]
    ]
    print_tables(Table(["Stage", "For", "Calls", "Stored", "Tokens in", "Tokens out", "Cost"], rows))
    calls = f"{'At most ' * plan['upper_bound']}{numbers.plural(plan['calls'], 'call')}"
    print_line(
        f"{calls} to make, without retries; {plan['cached']:,} stored. Estimated cost: {numbers.dollars(plan['cost'])}."
    )
    if plan["upper_bound"]:
        print_line("Calls and input tokens are an upper bound: each reply still to come is taken to fill max_tokens.")
    for name, by_arm in plan["not_matched"].items():
        for arm, gaps in by_arm.items():
            print_line(f"Not matched on {name}, for {arm}: {'; '.join(gaps)}.")
    if plan["judge_prompt"]:
        click.echo("\nOne judge request, as it would be sent:")
        for line in json.dumps(json.loads(to_json(plan["judge_prompt"])), ensure_ascii=False, indent=1).split("\n"):
            print_line(line)


def print_ranking(summary: dict[str, Any]) -> None:
    agreement = summary["agreement"]
    print_tables(
        tables.pairs(summary["pairs"], flips=False),
        tables.pair_checks(summary["pairs"]),
        tables.ratings(summary["ratings"]),
        tables.agreements({"With the people's plurality": agreement} if agreement else {}),
    )
    if agreement:
        print_line(f"Krippendorff's alpha among the people: {numbers.number(agreement['alpha'], '.4f')}")


def print_token_counts(rows: list[dict[str, Any]]) -> None:
    cells = [
        [
            *(row[name] for name in ("model", "text", "words", "tokens")),
            numbers.interval(row, middle="tokens_per_word"),
            numbers.interval({"mean": row["ratio_to_english"], "low": row["ratio_low"], "high": row["ratio_high"]}),
        ]
        for row in rows
    ]
    print_tables(Table(["Model", "Text", "Words", "Tokens", "Tokens per word", "Ratio to English"], cells))


def print_overlap(found: dict[str, Any]) -> None:
    rates = [
        [
            own["n"],
            numbers.count(own["items"], found["items"], own),
            f"{own['documents']:,}/{found['documents']:,} ({own['document_rate']:.3%})",
        ]
        for own in found["results"]
    ]
    matches = [
        [own["n"], match["id"], f"{match['file']}:{match['row']}", match["passage"]]
        for own in found["results"]
        for match in own["matches"]
    ]
    print_tables(
        Table(["n", "Item", "First found", "Passage"], matches),
        Table(["n", "Items found", "Documents that hold one"], rates),
    )
