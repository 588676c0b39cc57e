"""Commands that work on files, with no study."""

import logging
from collections import Counter
from contextlib import nullcontext
from pathlib import Path

import click

from evalkit.cli import options

log = logging.getLogger(__name__)


@click.command()
@click.argument("file", type=options.PATH)
@options.lang("The language asked for, in rows that name none.")
@click.option("--sample", type=options.PATH, metavar="FILE", help="Text in that language, to learn it from.")
@options.as_json
def check(file: Path, lang: str | None, sample: Path | None, as_json: bool) -> None:
    """Flag loops, corrupt tokens and wrong language.

    FILE has a reply in each row, as 'text', and perhaps its 'id' and 'lang'.
    """
    from evalkit.cli.output import print_json, print_line
    from evalkit.replies.check import check

    flags: Counter[str] = Counter()
    replies = unchecked = 0
    for checked in check(file, lang, sample):
        replies += 1
        unchecked += checked.inspection.language.found == "unchecked"
        flags.update(checked.inspection.flags)
        if as_json:
            print_json(checked.row(), indent=False)
        else:
            for line in checked.lines():
                print_line(line)
    log.info(f"Replies: {replies:,}. Flags: {', '.join(f'{flag} {n:,}' for flag, n in flags.most_common()) or 'none'}.")
    if unchecked:
        cause = "the sample does not tell it from its neighbours" if sample else "give text in it with --sample FILE"
        log.warning(f"Replies whose language is unchecked: {unchecked:,}. The identifier needs help: {cause}.")


@click.command()
@click.argument("votes", type=options.PATH)
@click.option("--human", type=options.PATH, metavar="VOTES", help="People's votes, to measure agreement with.")
@options.as_json
def rank(votes: Path, human: Path | None, as_json: bool) -> None:
    """Pairs and ratings from recorded votes.

    VOTES has the columns question_id, model_a, model_b and winner (model_a, model_b or tie).
    """
    from evalkit.cli.output import print_json, print_line, print_tables
    from evalkit.rank.figures import rank_votes
    from evalkit.rank.section import tables
    from evalkit.rank.votes import read_votes
    from evalkit.render.numbers import number

    ranking = rank_votes(list(read_votes(votes)), list(read_votes(human)) if human else None)
    if not ranking.ratings:
        log.warning("There are no ratings, because some models never met the rest, even through others.")
    if as_json:
        print_json(ranking)
        return
    print_tables(*tables(ranking))
    if ranking.agreement:
        print_line(f"Krippendorff's alpha among the people: {number(ranking.agreement.alpha, '.4f')}")


@click.command()
@click.argument("models", nargs=-1, required=True, metavar="MODEL...")
@click.option("--text", type=options.PATH, multiple=True, required=True, help="A text in each row or line.")
@click.option("--english", type=options.PATH, help="The same texts in English, in the same order.")
@options.as_json
def tokens(models: tuple[str, ...], text: tuple[Path, ...], english: Path | None, as_json: bool) -> None:
    """Tokens per word, and the cost relative to English.

    Each MODEL is hf:... or gguf:... Only its tokenizer is loaded.
    """
    from evalkit.cli.output import print_json, print_tables
    from evalkit.models import registry
    from evalkit.study.written_models import named_models
    from evalkit.tokens.count import count_tokens, table

    specs = {name: registry.parse(model) for name, model in named_models(models).items()}
    counts = list(count_tokens(specs, text, english))
    if as_json:
        print_json(counts)
    else:
        print_tables(table(counts))


@click.command()
@click.argument("corpus", nargs=-1, required=True, metavar="CORPUS...")
@click.option(
    "--against", multiple=True, required=True, metavar="ITEMS", help="A prompt set, a file or an lm-eval task."
)
@click.option(
    "-n", "--n", "sizes", type=options.COUNT, multiple=True, default=[13], help="Words in a run.  [default: 13]"
)
@click.option("--field", "fields", multiple=True, help="Scan only this field.  [default: all of a row's text]")
@options.ray
@options.as_json
def overlap(
    corpus: tuple[str, ...],
    against: tuple[str, ...],
    sizes: tuple[int, ...],
    fields: tuple[str, ...],
    ray: str | None,
    as_json: bool,
) -> None:
    """Find test items in a training corpus.

    CORPUS is files, folders or patterns: JSONL, text or Parquet, compressed or not. Options can be repeated, as in
    -n 13 -n 8.
    """
    from evalkit.cli.output import print_json, print_tables
    from evalkit.overlap.corpus import corpus_files
    from evalkit.overlap.figures import tables
    from evalkit.overlap.items import read_test_items
    from evalkit.overlap.scan import find_overlap
    from evalkit.runner.cluster import connect

    files, items = corpus_files(corpus), [item for written in against for item in read_test_items(written)]
    with connect(ray) if ray else nullcontext() as cluster:
        found = find_overlap(files, items, list(dict.fromkeys(sizes)), fields, cluster)
    if as_json:
        print_json(found)
    else:
        print_tables(*tables(found))


COMMANDS = (check, rank, tokens, overlap)
