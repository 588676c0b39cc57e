"""Commands that run a study or read its results."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from evalkit.cli import options
from evalkit.errors import Stopped

if TYPE_CHECKING:
    from evalkit.api import Results

log = logging.getLogger(__name__)


def _finish(results: Results, as_json: bool) -> None:
    from evalkit.cli.output import print_json

    if as_json:
        print_json(results.figures)
        log.info(f"Report: {results.report}")
    else:
        click.echo(repr(results))


def _stop_if_incomplete(results: Results) -> None:
    if not results.complete:
        raise Stopped("The run is incomplete. Finished calls are kept, and running again continues.")


@click.command()
@click.argument("study", type=options.PATH, default="study.yaml")
@options.lang("The language that your models should answer in.", default="en")
def init(study: Path, lang: str) -> None:
    """Write a commented study file."""
    from evalkit.study.starter import write_starter

    for message in write_starter(study, lang):
        log.info(message)


@click.command()
@click.argument("study", type=options.PATH)
@click.option("--dry-run", is_flag=True, help="Show the calls to make and their cost. Load and call nothing.")
@options.max_cost
@options.ray
@options.out
@options.as_json
def run(study: Path, dry_run: bool, max_cost: float | None, ray: str | None, out: Path, as_json: bool) -> None:
    """Do all that a study asks, skipping what is stored."""
    from evalkit import api
    from evalkit.cli.output import print_json, print_plan

    if dry_run:
        (print_json if as_json else print_plan)(api.dry_run(study, out))
        return
    _finish(results := api.run(study, out, max_cost=max_cost, ray=ray), as_json)
    _stop_if_incomplete(results)


@click.command()
@click.argument("models", nargs=-1, required=True, metavar="MODEL...")
@options.lang("Use this language's built-in or public prompts, and 20 English ones.", default="en")
@click.option("--judge", multiple=True, metavar="MODEL", help="Repeat for a panel, or 'none'.  [default: by your keys]")
@click.option("--limit", type=options.COUNT, help="Take this many prompts, and conversations in proportion.")
@click.option("--prompts", metavar="FILE", help="Use your own prompts, or hf:OWNER/DATASET, for the language.")
@click.option("--max-tokens", type=options.COUNT, help="The longest reply.  [default: 1024]")
@click.option("--name", help="For the study and its report.  [default: from the models]")
@click.option("--dry-run", is_flag=True, help="Save the study and show its plan.")
@options.max_cost
@options.ray
@options.out
@options.as_json
@click.pass_context
def compare(
    ctx: click.Context,
    /,
    models: tuple[str, ...],
    lang: str,
    judge: tuple[str, ...],
    limit: int | None,
    prompts: str | None,
    max_tokens: int | None,
    name: str | None,
    **for_run: Any,
) -> None:
    """Compare models, or test one, from flags, and save the study.

    A MODEL is hf:OWNER/REPO, hf:FOLDER, gguf:FILE, ollama:NAME, file:REPLIES, or a provider's, as in openai:NAME or
    gemini:NAME. Put NAME= in front to name it. For options, write it as a study does:
    '{model: "hf:me/v4", quantization: nf4}'.
    """
    from evalkit.readers.rows import columns_said_once
    from evalkit.study import draft
    from evalkit.study.written_models import named_models

    # The default language says nothing about the user's own prompts.
    stated = ctx.get_parameter_source("lang") != click.core.ParameterSource.DEFAULT
    # The study is read to check it, and again to run it.
    ctx.with_resource(columns_said_once())
    drafted = draft.comparison(
        named_models(models),
        prompts=prompts,
        lang=lang if stated else None,
        judge=judge or None,
        limit=limit,
        max_tokens=max_tokens,
        name=name,
    )
    path = draft.save(drafted, for_run["out"])
    log.info(f"The study is saved as {path}.")
    ctx.invoke(run, study=path, **for_run)


@click.command()
@click.argument("study")
@options.out
@options.as_json
def report(study: str, out: Path, as_json: bool) -> None:
    """Rebuild results and report from the store.

    STUDY is a study file, or the name of a stored run. No model and no network is needed.
    """
    from evalkit import api

    _finish(results := api.rebuild(study, out), as_json)
    _stop_if_incomplete(results)


@click.command()
@click.argument("studies", nargs=-1, required=True, metavar="STUDY...")
@click.argument("readme", type=options.PATH, metavar="README.md")
@click.option("--arm", help="The card's own model, from whose side it is written.  [default: the strongest]")
@click.option("--gate", metavar="NAME", help="Add the table of this stored gate too.")
@click.option("--only", is_flag=True, help="Take out the other studies that the card has.")
@options.out
def card(studies: tuple[str, ...], readme: Path, arm: str | None, gate: str | None, only: bool, out: Path) -> None:
    """Put results into a model card.

    STUDY is a study file, or the name of a stored run or gate. The rest of the card is kept.
    """
    from evalkit import api

    changed = api.card(studies, readme, arm=arm, gate=gate, only=only, out=out)
    log.info(f"{readme} is {'updated' if changed else 'up to date'}.")


@click.command()
@click.argument("reference")
@click.argument("candidates", nargs=-1, required=True, metavar="CANDIDATE...")
@options.lang("The language that must not be damaged.", default="en")
@click.option(
    "--text", type=options.PATH, help="Held-out text to measure drift on.  [default: the reference's own replies]"
)
@click.option("--prompts", metavar="FILE", help="Your own prompts, in place of the built-in ones.")
@click.option("--limit", type=options.COUNT, help="Take this many prompts.")
@click.option("--max-tokens", type=options.COUNT, default=256, show_default=True, help="The longest reply.")
@click.option(
    "--max-kl",
    type=options.Number(0, 10**9, min_open=True),
    default=0.05,
    show_default=True,
    metavar="NATS",
    help="The limit on drift from the reference: the mean KL divergence for a token.",
)
@click.option("--judge", multiple=True, metavar="MODEL", help="Also test blind that a candidate is no worse.")
@click.option(
    "--margin",
    type=options.Number(0, 0.5),
    default=0.1,
    show_default=True,
    metavar="SHARE",
    help="How far below 0.5 a win rate may be.",
)
@click.option("--name", default="gate", show_default=True, help="For the results and the report.")
@options.max_cost
@options.out
@options.as_json
@click.pass_context
def gate(
    ctx: click.Context,
    /,
    reference: str,
    candidates: tuple[str, ...],
    max_cost: float | None,
    out: Path,
    as_json: bool,
    **flags: Any,
) -> None:
    """Pass or fail quants against their reference.

    Each model is hf:... or gguf:..., and a candidate may be ollama:NAME. The exit status is 1 if any fails, and else 4
    if any is inconclusive.
    """
    from evalkit import api
    from evalkit.cli.output import print_json, print_line, print_tables
    from evalkit.gating import section

    results = api.gate(reference, candidates, out=out, max_cost=max_cost, **flags)
    figures = results.figures.gate
    assert figures
    if as_json:
        print_json(figures)
    else:
        for sentence in results.verdict:
            print_line(sentence)
        click.echo()
        print_tables(section.overview(figures))
        for line in [*section.legend(figures), *section.evidence(figures)]:
            print_line(line)
        for arm, lines in section.modelfiles(figures).items():
            click.echo()
            for line in [f"# To mend {arm}, save this as Modelfile and run: ollama create NAME -f Modelfile", *lines]:
                print_line(line)
    log.info(f"Report: {results.report}")
    _stop_if_incomplete(results)
    verdicts = {candidate.verdict for candidate in figures.candidates}
    if "fail" in verdicts:
        ctx.exit(1)
    if "inconclusive" in verdicts:
        ctx.exit(4)


COMMANDS = (init, run, compare, report, card, gate)
