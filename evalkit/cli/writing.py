"""The command that has a model write prompts."""

import logging
import shlex
from pathlib import Path
from typing import TYPE_CHECKING

import click

from evalkit.cli import options
from evalkit.errors import InputError

if TYPE_CHECKING:
    from evalkit.writing.sets import WrittenSet

_HOW_MANY = click.IntRange(min=0, max=10_000)

log = logging.getLogger(__name__)


@click.command()
@options.lang("The language to write in.")
@click.option("--with", "model", required=True, metavar="MODEL", help="The writer. Choose one that you do not compare.")
@click.option("--limit", type=options.COUNT, default=150, show_default=True, help="How many single prompts.")
@click.option("--conversations", type=_HOW_MANY, metavar="N", help="Of 14 turns.  [default: 2 for each 15 prompts]")
@click.option("--max-tokens", type=options.COUNT, default=1024, show_default=True, help="The longest text.")
@click.option("--dry-run", is_flag=True, help="Show the calls to make and their cost. Load and call nothing.")
@options.max_cost
@options.out
@options.as_json
def prompts(
    lang: str | None,
    model: str,
    limit: int,
    conversations: int | None,
    max_tokens: int,
    dry_run: bool,
    max_cost: float | None,
    out: Path,
    as_json: bool,
) -> None:
    """Have a model write prompt sets for a language.

    They are saved as LANG-single.jsonl and LANG-chat.jsonl, for you to read and edit.
    """
    from evalkit import api
    from evalkit.cli.output import print_json, print_line, print_plan
    from evalkit.models import registry
    from evalkit.study.written_models import written_model
    from evalkit.writing.sets import WritingRequest

    if not lang:
        raise InputError("Name the language, as in: evalkit prompts --lang yo --with MODEL")
    chats = limit * 2 // 15 if conversations is None else conversations
    request = WritingRequest(lang, registry.parse(written_model(model)), limit, chats, max_tokens)
    if dry_run:
        (print_json if as_json else print_plan)(api.plan_prompts(request, out))
        return
    sets = api.write_prompts(request, out, max_cost=max_cost)
    if as_json:
        print_json([vars(written) | {"path": written.path and str(written.path)} for written in sets])
    for written in sets:
        (log.info if as_json else print_line)(_account(written))
    if not (paths := [written.path for written in sets if written.path]):
        raise InputError("Nothing that the model wrote passed the checks. Try a stronger one.")
    command = f"evalkit compare MODEL MODEL --lang {lang} --prompts {shlex.quote(str(paths[0]))}"
    log.info(f"A model wrote these, so read and correct them. Then run: {command}")


def _account(written: WrittenSet) -> str:
    parts = [f"{written.path or written.name}: kept {written.kept} of {written.asked}."]
    if written.without_reference:
        parts.append(f"Prompts with no reference: {written.without_reference}.")
    if written.rejected:
        parts.append(f"Tries rejected: {', '.join(f'{why} ({n})' for why, n in written.rejected.items())}.")
    if not written.language_checked:
        parts.append("Their language could not be checked.")
    return " ".join(parts)


COMMANDS = (prompts,)
