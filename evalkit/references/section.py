"""The references' sentences and tables in a report."""

from collections.abc import Iterator, Sequence

from evalkit.errors import some
from evalkit.references.figures import Measure, ReferenceFigures, ReferencePair
from evalkit.render.markdown import Table, Verbatim, blocks, section
from evalkit.render.numbers import NONE, and_missing, p_value, plural, record, score
from evalkit.render.pair_tables import pair_checks, pair_columns
from evalkit.replies.figures import ReplyFigures
from evalkit.stats.tallies import PairResult
from evalkit.study import authors

# With more pairs than this, those without a winner share one sentence.
_PAIRS_SPELT_OUT = 3


def verdict(name: str, replies: ReplyFigures, figures: ReferenceFigures, judged: Sequence[PairResult]) -> Iterator[str]:
    whose = "your references" if replies.prompts.written_by == authors.OWN else "the references"
    judges_winners = {(pair.a, pair.b): pair.winner for pair in judged}
    for pair in figures.pairs:
        if pair.winner:
            doubts = _doubts(pair, judges_winners.get((pair.a, pair.b)))
            yield " ".join([f"On {name}, {_win(pair, whose, replies.unit)}", *doubts])
    undecided = [pair for pair in figures.pairs if not pair.winner]
    if len(undecided) > _PAIRS_SPELT_OUT:
        yield f"On {name}, {whose} name no winner between {some(f'{pair.a} and {pair.b}' for pair in undecided)}."
        return
    for pair in undecided:
        result = f"{record(pair)} in wins, ties and losses{and_missing(pair.missing)}"
        yield f"On {name}, {whose} name no winner between {pair.a} and {pair.b} ({result}; {_why(pair, replies.unit)})."


def _why(pair: ReferencePair, unit: str) -> str:
    if pair.hangs_on_missing or not pair.n:
        return "too many replies are missing"
    return f"too few {unit}s with a reference for a test" if pair.descriptive else _p(pair)


def _p(pair: ReferencePair) -> str:
    p = p_value(pair.p_adjusted)
    return f"p {p}" if p.startswith("<") else f"p = {p}"


def _win(pair: ReferencePair, whose: str, unit: str) -> str:
    loser = pair.b if pair.winner == pair.a else pair.a
    return (
        f"{pair.winner} is closer to {whose} than {loser}: closer on {max(pair.wins, pair.losses)}, "
        f"level on {pair.ties} and further on {min(pair.wins, pair.losses)} of {plural(pair.n, unit)}"
        f"{and_missing(pair.missing)}, {_p(pair)}."
    )


def _doubts(pair: ReferencePair, judges_winner: str | None) -> Iterator[str]:
    if judges_winner not in (None, pair.winner):
        yield f"The judge and the references disagree: the judge prefers {judges_winner}. Read some replies."
    if pair.uncut and not pair.lead_holds_in(pair.uncut):
        yield f"Cut replies could explain this: without the {pair.cut} pairs that have one, the lead is unproven."
    if (pair.longer_won.low or 0) > 0.5 and not pair.lead_holds_in(pair.leader_no_longer):
        yield f"Length could explain this: the lead is unproven where {pair.winner} did not write more."


def tables(figures: ReferenceFigures) -> Verbatim:
    arms = {name: arm.reference for name, arm in figures.arms.items() if arm.reference}
    columns = {"Arm": list(arms), "Reference score (higher is closer)": [_cell(arm.score) for arm in arms.values()]}
    if any(arm.bits_per_byte for arm in arms.values()):
        columns["Bits per byte (lower is better)"] = [_cell(arm.bits_per_byte) for arm in arms.values()]
    pairs = {
        "Closer to the references" if title == "Pair" else title: cells
        for title, cells in pair_columns(figures.pairs).items()
    }
    return blocks(Table.of_columns(columns), Table.of_columns(pairs))


def _cell(measure: Measure | None) -> str:
    return score(measure.estimate, measure.missing) if measure else NONE


def references_section(figures: ReferenceFigures) -> Verbatim:
    if not (shown := tables(figures)):
        return shown
    return section("references/section.md", tables=shown, checks=pair_checks(figures.pairs))


def caveats(sets: Sequence[ReferenceFigures]) -> Iterator[str]:
    if any(arm.reference for figures in sets for arm in figures.arms.values()):
        yield (
            "The reference score counts letters shared with one reference (chrF), and cannot see meaning: a good reply "
            "in other words scores low, and a wrong one in the same words scores high."
        )
