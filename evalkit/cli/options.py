"""Options that several commands share."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

Command = Callable[..., Any]
PATH = click.Path(path_type=Path)


class Number(click.FloatRange):
    """click's ranges let NaN through, because no comparison with it is true."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        if math.isnan(number):
            self.fail(f"{value} is not a number.", param, ctx)
        return number


COUNT = click.IntRange(min=1, max=10**9)
COUNT.name = "n"


def _language(ctx: click.Context, param: click.Parameter, written: str | None) -> str | None:
    from evalkit.language.codes import language_code

    try:
        return written and language_code(written)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def lang(help: str, default: str | None = None) -> Callable[[Command], Command]:
    return click.option("--lang", default=default, show_default=True, callback=_language, metavar="LANG", help=help)


as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
out = click.option("--out", type=PATH, default=".", help="Where results/ and reports/ go.  [default: here]")
max_cost = click.option(
    "--max-cost", type=Number(min=0), metavar="USD", help="Stop before new API calls could cost more."
)
ray = click.option("--ray", metavar="ADDRESS", help="Spread the work over a Ray cluster, or 'local' to start one.")
