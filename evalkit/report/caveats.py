"""Caveats, made from this run's facts."""

from collections.abc import Iterator

from evalkit.errors import some
from evalkit.judge import verdict as judge
from evalkit.render.numbers import causes, plural
from evalkit.replies.figures import ReplyFigures
from evalkit.runs.summary import SetSummary, Summary
from evalkit.stats.tallies import MANY_CUT
from evalkit.suites import section as suites

_SMALL = 100


def caveats(summary: Summary, all_were_asked: bool = True) -> list[str]:
    """Unless `all_were_asked`, an arm without replies is nothing to explain."""
    found = [f"Incomplete. {problem}" for problem in summary.problems]
    found += judge.caveats(summary.judge, {name: arm.model for name, arm in summary.arms.items()})
    for name, figures in summary.sets.items():
        found += _on_design(name, figures)
        found += _on_what_is_left_out(name, figures, all_were_asked)
        found += _on_language(figures.replies)
    if any(figures.replies.prompts.version for figures in summary.sets.values()):
        found.append("The built-in prompts are model-written, and not yet checked by native speakers.")
    if unverified := [name for name, arm in summary.arms.items() if not arm.verified]:
        found.append(f"The weights behind {some(unverified)} are unverified: evalkit did not load them.")
    found += suites.caveats(summary.suites)
    return found


def _on_design(name: str, figures: SetSummary) -> Iterator[str]:
    replies = figures.replies
    size = plural(replies.n, replies.unit)
    if replies.descriptive:
        yield f"{name} has {size}, too few for a test: its figures are descriptive only."
    elif replies.n < _SMALL and figures.judged.pairs:
        yield f"{name} has only {size}, so a modest difference can be missed."
    if replies.repeats:
        yield f"{name} also has {plural(replies.repeats, 'repeat')} of its {replies.unit}s. Repeats count once."
    for arm, gaps in replies.not_matched.items():
        yield f"Not matched on {name}, for {arm}: {'; '.join(gaps)}."


def _on_what_is_left_out(name: str, figures: SetSummary, all_were_asked: bool) -> Iterator[str]:
    arms, scored = figures.replies.arms.items(), figures.judged.arms.items()
    counts = {
        "Replies missing": {who: arm.missing for who, arm in arms if all_were_asked},
        "Scores missing": {who: max((s.missing for s in arm.scores.values()), default=0) for who, arm in scored},
        "Verdicts missing": {f"{pair.a} vs {pair.b}": pair.missing for pair in figures.judged.pairs},
        "Replies cut by the token limit": {
            who: arm.flags["truncated"] for who, arm in arms if arm.flags["truncated"] >= MANY_CUT * arm.replies
        },
        "Replies left out of 'in language' as too short or unclear": {
            who: arm.language_undetermined for who, arm in arms
        },
        "Facts left out because their pattern took too long": {who: arm.facts.undecided for who, arm in arms},
        "Replies with a name masked for the judge": {who: arm.masked for who, arm in scored},
    }
    for what, by_name in counts.items():
        if listed := [f"{who} {n}" for who, n in by_name.items() if n]:
            yield f"{what}, on {name}: {some(listed)}."
    for what, by_cause in (figures.replies.missing_causes | figures.judged.missing_causes).items():
        if by_cause:
            yield f"Why {what} are missing, on {name}: {causes(by_cause)}."


def _on_language(replies: ReplyFigures) -> Iterator[str]:
    languages = [entry for arm in replies.arms.values() for entry in arm.by_lang.items()]
    known = {lang for lang, counts in languages if counts.language_checked or counts.language_undetermined}
    if unchecked := sorted({lang for lang, counts in languages if counts.replies} - known):
        yield (
            f"The language of replies in {some(unchecked)} is unchecked: it cannot be told from every neighbour, so "
            "only clearly wrong ones are flagged. More text in 'samples' may help."
        )
