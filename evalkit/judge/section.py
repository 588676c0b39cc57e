"""The judge's parts of a report."""

from collections.abc import Callable, Mapping
from statistics import fmean

from evalkit.judge.figures import JudgedFigures, JudgedPair
from evalkit.judge.judgements import SetJudgements
from evalkit.judge.standing import Exam, Passed, Standing
from evalkit.judge.verdict import standing_in_words
from evalkit.render.markdown import Table, Verbatim, blocks, markdown_text, section
from evalkit.render.numbers import NONE, and_missing, count, interval, record, shortened, win_rate
from evalkit.render.pair_tables import agreements, pair_checks, pair_columns, ratings, versus
from evalkit.replies.section import linked_place
from evalkit.stats.pairs import LOSS, WIN
from evalkit.stats.tallies import Tally

EXAMPLES_EACH_WAY = 1
EXAMPLE_PAIRS = 3


def note(judge: Standing, trusted: bool | None) -> str:
    """For the heading of anything that rests on the judge, given its standing there."""
    if trusted or not judge.models:
        return ""
    return " (provisional)" if trusted is None else " (judge not trusted)"


def head_to_head_section(figures: JudgedFigures, judge: Standing) -> Verbatim:
    if not figures.pairs:
        return Verbatim("")
    details = blocks(
        pair_checks(figures.pairs),
        ratings(figures.ratings),
        _by_judge(figures, judge),
        _pairs_by("category", figures, lambda pair: pair.by_category),
        _pairs_by("turn", figures, lambda pair: pair.by_kind or pair.by_turn),
    )
    return section("judge/head_to_head.md", note=note(judge, figures.trusted), pairs=_pairs(figures), details=details)


def _pairs(figures: JudgedFigures) -> Table:
    flips = [f"{pair.order_flips / pair.n:.0%}" if pair.n else NONE for pair in figures.pairs]
    has_flips = any(pair.order_flips for pair in figures.pairs)
    return Table.of_columns(pair_columns(figures.pairs) | ({"Order flips": flips} if has_flips else {}))


def _pairs_by(what: str, figures: JudgedFigures, split: Callable[[JudgedPair], Mapping[str, Tally]]) -> Table:
    groups = split(figures.pairs[0]) if figures.pairs else {}
    rows = [[group, *(_with_missing(split(pair)[group]) for pair in figures.pairs)] for group in groups]
    total = ["All, as wholes" if what == "turn" else "All", *map(_with_missing, figures.pairs)]
    return Table([f"Wins–ties–losses by {what}", *map(versus, figures.pairs)], [*rows, total] if len(rows) > 1 else [])


def _with_missing(tally: Tally) -> str:
    return record(tally) + and_missing(tally.missing)


def _by_judge(figures: JudgedFigures, judge: Standing) -> Table:
    rows = [
        [versus(pair), *(f"{_with_missing(alone)}; {win_rate(alone)}" for alone in pair.by_judge)]
        for pair in figures.pairs
        if pair.by_judge
    ]
    return Table(["Each judge alone", *judge.models], rows)


def examples_section(judged: SetJudgements, note: str, page: Verbatim | None) -> Verbatim:
    table = _clearest(judged, page)
    return blocks(Verbatim(f"### Clearest wins and losses {note.strip()}"), table) if table else Verbatim("")


def _clearest(judged: SetJudgements, page: Verbatim | None) -> Table:
    replies, rows = judged.replies, []
    for (a, b), contests in list(judged.contests.items())[:EXAMPLE_PAIRS]:
        for outcome, winner, loser in ((WIN, a, b), (LOSS, b, a)):
            # By the margin in turns won, and then in scores.
            margins = {
                item_id: (
                    abs(sum(contest.turns) - len(contest.turns) / 2),
                    _mean_score(judged, winner, item_id) - _mean_score(judged, loser, item_id),
                )
                for item_id, contest in contests.items()
                if contest.outcome == outcome
            }
            for item_id in sorted(margins, key=margins.__getitem__, reverse=True)[:EXAMPLES_EACH_WAY]:
                index = contests[item_id].turns.index(outcome)
                answers = (
                    f"{arm}: {shortened(replies.transcripts[arm][item_id].replies[index].text)}" for arm in (a, b)
                )
                asked = markdown_text(shortened(replies.items[item_id].turns[index].prompt))
                prompt = Verbatim(f"{linked_place(replies, item_id, index, page).source}: {asked}")
                rows.append([winner, prompt, *answers, shortened(contests[item_id].reason(index + 1), 300)])
    return Table(["Winner", "Prompt", "Answer A", "Answer B", "The judge's reason"], rows)


def _mean_score(judged: SetJudgements, arm: str, item_id: str) -> float:
    return fmean(
        [score.score for score in judged.scores.get(arm, {}).get(item_id, []) if score.score is not None] or [0]
    )


def standing_section(judge: Standing) -> Verbatim:
    if not judge.models:
        return Verbatim("")
    return section(
        "judge/standing.md",
        judge=judge,
        in_words=standing_in_words(judge),
        tables=blocks(_controls(judge), agreements({versus(pair): pair.agreement for pair in judge.agreement})),
        first_shown_won=interval(judge.first_shown_won, ".0%"),
        longer_won=interval(judge.longer_won, ".0%"),
    )


def _controls(judge: Standing) -> Table:
    def cells(exam: Exam) -> dict[str, Passed]:
        by_lang = {f"language: {lang}": passed for lang, passed in exam.controls_by_lang.items()}
        return {**exam.controls, **by_lang, "all": exam.overall}

    def shown(cell: Passed | None) -> str:
        return count(cell.passed, cell.rate.n, cell.rate) if cell else NONE

    columns = {"Panel" if judge.panel else "Passed": cells(judge.exam)}
    columns |= {member.model: cells(member.exam) for member in judge.panel}
    asked = [name for name, cell in cells(judge.exam).items() if cell.rate.n]
    rows = [[name, *(shown(column.get(name)) for column in columns.values())] for name in asked]
    return Table(["Control", *columns], rows if judge.exam.controls else [])
