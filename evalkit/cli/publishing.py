"""Commands that publish a run's evidence, and check it."""

import logging
from pathlib import Path

import click

from evalkit.cli import options

log = logging.getLogger(__name__)


@click.command()
@click.argument("study")
@click.argument("folder", type=options.PATH)
@options.out
def publish(study: str, folder: Path, out: Path) -> None:
    """Write one run's evidence, ready to upload.

    STUDY is a study file, or the name of a stored run or gate. FOLDER gets its report, prompts, settings, replies,
    verdicts and votes. Other files in it are kept.
    """
    from evalkit import api

    api.publish(study, folder, out=out)
    log.info(f"The evidence is in {folder}, with every prompt, reply and reviewer's note, and no reviewer's name.")
    log.info(f"Anyone can check it with: evalkit verify {folder}")


@click.command()
@click.argument("folder", type=options.PATH)
@options.as_json
@click.pass_context
def verify(ctx: click.Context, /, folder: Path, as_json: bool) -> None:
    """Check a published folder's figures.

    Rebuilds them from the folder alone, with no model and no network. The exit status is 1 if anything differs.
    """
    from evalkit import api
    from evalkit.cli.output import print_json, print_line

    verification = api.verify(folder)
    if as_json:
        print_json(verification)
    else:
        for sentence in verification.sentences():
            print_line(sentence)
    ctx.exit(0 if verification.ok else 1)


COMMANDS = (publish, verify)
