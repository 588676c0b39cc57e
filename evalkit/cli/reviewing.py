"""The command for people's blind votes."""

from pathlib import Path

import click

from evalkit.cli import options
from evalkit.errors import InputError


@click.command()
@click.argument("study")
@click.argument("files", nargs=-1, type=options.PATH, metavar="[--import FILE... | --withdraw FILE...]")
@click.option("--import", "importing", is_flag=True, help="Take the votes in these files, and rebuild the report.")
@click.option("--withdraw", is_flag=True, help="Stop counting these imported files, and rebuild the report.")
@click.option("--limit", type=options.COUNT, default=300, show_default=True, help="The most pairs on the page.")
@options.out
def review(study: str, files: tuple[Path, ...], importing: bool, withdraw: bool, limit: int, out: Path) -> None:
    """Blind review by a native speaker.

    Writes one HTML file to send to your reviewers. It works offline and on a phone.
    """
    from evalkit.api.reviewing import import_votes, review_page, withdraw_votes
    from evalkit.cli.output import print_line

    if importing + withdraw != bool(files):
        raise InputError(
            "To import votes, write: evalkit review STUDY --import FILE... To take them out, write --withdraw instead."
        )
    if importing:
        results, refusals = import_votes(study, files, out)
        click.echo(repr(results))
        if refusals:
            raise InputError(" ".join(refusals))
    elif withdraw:
        click.echo(repr(withdraw_votes(study, files, out)))
    else:
        print_line(str(review_page(study, limit, out)))


COMMANDS = (review,)
