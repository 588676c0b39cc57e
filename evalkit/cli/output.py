"""What commands print on stdout."""

import json
import re
import sys
from typing import TYPE_CHECKING

import click

from evalkit.disk import to_json
from evalkit.render.markdown import Table
from evalkit.render.numbers import dollars, plural
from evalkit.serialise import plain
from evalkit.text import printable

if TYPE_CHECKING:
    from evalkit.runner.planner import Plan

# JSON may leave these as they are, but terminals act on them.
_CONTROLS = re.compile(rb"\x7f|\xc2[\x80-\x9f]")


def print_json(value: object, indent: bool = True) -> None:
    sys.stdout.buffer.write(_CONTROLS.sub(lambda found: b"\\u%04x" % found[0][-1], to_json(plain(value), indent)))


def print_line(text: str) -> None:
    click.echo(printable(text))


def print_tables(*found: Table) -> None:
    for table in filter(None, found):
        click.echo(f"{table.plain()}\n")


def print_plan(plan: Plan) -> None:
    rows = [
        [task.stage, task.name, task.calls, task.cached, task.input_tokens, task.output_tokens, dollars(task.cost)]
        for task in plan.stages
    ]
    print_tables(Table(["Stage", "For", "Calls", "Stored", "Tokens in", "Tokens out", "Cost"], rows))
    calls = f"At most {plural(plan.calls, 'call')}" if plan.upper_bound else plural(plan.calls, "call")
    print_line(f"{calls} to make, without retries; {plan.cached:,} stored. Estimated cost: {dollars(plan.cost)}.")
    if plan.upper_bound:
        print_line("Calls and input tokens are an upper bound: each reply still to come is taken to fill max_tokens.")
    for name, by_arm in plan.not_matched.items():
        for arm, gaps in by_arm.items():
            print_line(f"Not matched on {name}, for {arm}: {'; '.join(gaps)}.")
    if plan.judge_prompt:
        click.echo("\nOne judge request, as it would be sent:")
        for line in json.dumps(plain(plan.judge_prompt), ensure_ascii=False, indent=1).split("\n"):
            print_line(line)
