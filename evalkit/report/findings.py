"""What a study found about each pair of arms, on the weightiest evidence that it has, and how to say so."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, repeat
from typing import Literal

from evalkit.judge.figures import JudgedPair
from evalkit.references.figures import ReferencePair
from evalkit.render.markdown import Table
from evalkit.render.numbers import and_missing, listed, plural
from evalkit.runs.summary import SetSummary, Summary
from evalkit.stats.tallies import PairResult
from evalkit.study import authors

Basis = Literal["people", "judge", "references", "flags"]


@dataclass(frozen=True)
class Finding:
    set: str
    figures: SetSummary
    basis: Basis
    pair: PairResult
    # The same pair by the other evidence.
    others: dict[Basis, PairResult]
    # Whether it is told to the study's author, and not to the readers of a card.
    to_author: bool = True

    @property
    def arms(self) -> tuple[str, str]:
        return self.pair.a, self.pair.b

    def rival_of(self, arm: str) -> str:
        return self.pair.b if arm == self.pair.a else self.pair.a

    def record(self, arm: str) -> tuple[int, int, int]:
        pair = self.pair
        return (pair.wins, pair.ties, pair.losses) if arm == pair.a else (pair.losses, pair.ties, pair.wins)

    @property
    def ahead(self) -> str:
        return self.pair.a if self.pair.wins >= self.pair.losses else self.pair.b

    @property
    def references(self) -> str:
        is_theirs = self.to_author and self.figures.replies.prompts.written_by == authors.OWN
        return "your references" if is_theirs else "the references"

    @property
    def obstacle(self) -> str | None:
        """Why nothing can be said."""
        if isinstance(self.pair, JudgedPair) and self.pair.withheld:
            return self.pair.withheld
        return "too many results are missing" if self.pair.hangs_on_missing or not self.pair.n else None

    @property
    def state(self) -> Literal["proven", "blocked", "leads", "too few", "level"]:
        if self.pair.winner:
            return "proven"
        if self.obstacle:
            return "blocked"
        if self.pair.leader:
            return "leads"
        return "too few" if self.pair.descriptive else "level"

    def claim(self, arm: str, rival: str) -> str:
        """With the arm as its subject, and these words for whom it met."""
        ahead = arm == self.ahead
        match self.state, self.basis:
            case "proven", "references":
                return f"is {'closer to' if ahead else 'further from'} {self.references} than {rival}"
            case "proven", "flags":
                return f"gives {'fewer' if ahead else 'more'} broken replies than {rival}"
            case "proven", _:
                return f"is {self._hedge}{'better' if ahead else 'worse'} than {rival}"
            case "leads", _:
                return f"{'leads' if ahead else 'trails'} {rival}, not yet proven"
            case "level", _:
                return f"shows no detectable difference from {rival}"
            case "too few", _:
                return f"cannot be told from {rival} on so few {self.figures.replies.unit}s"
        return f"cannot be ranked against {rival}"

    @property
    def _hedge(self) -> str:
        return "provisionally " if self.basis == "judge" and not self.figures.judged.trusted else ""

    def outcome(self, arm: str) -> str:
        """For a table's cell."""
        ahead = arm == self.ahead
        better, worse = {"references": ("closer", "further"), "flags": ("breaks less", "breaks more")}.get(
            self.basis, ("better", "worse")
        )
        return {
            "proven": self._hedge + (better if ahead else worse) + (", with doubts" if any(self.doubts()) else ""),
            "leads": f"{'leads' if ahead else 'trails'}, not yet proven",
            "level": "no detectable difference",
            "too few": "too few to tell",
            "blocked": "cannot tell",
        }[self.state]

    def doubts(self) -> Iterator[str]:
        pair = self.pair
        if self.obstacle:
            yield f"Between {pair.a} and {pair.b} no winner is named: {self.obstacle}."
        if not pair.winner:
            return
        for basis, other in self.others.items():
            if isinstance(other, JudgedPair) and other.withheld:
                yield f"On the judge's word no winner is named: {other.withheld}."
            if other.winner not in (None, pair.winner):
                who = {"judge": "The judge disagrees, and prefers"}.get(basis, f"The {basis} disagree, and favour")
                yield f"{who} {other.winner}."
        if pair.uncut and not pair.lead_holds_in(pair.uncut):
            yield f"Cut replies could explain this: {pair.cut} pairs hit the token limit."
        elif (pair.longer_won.low or 0) > 0.5:
            if not isinstance(pair, ReferencePair):
                yield f"Length may have helped: the longer reply won {pair.longer_won.mean:.0%} of the time."
            elif not pair.lead_holds_in(pair.leader_no_longer):
                yield f"Length could explain this: the lead is unproven where {pair.winner} did not write more."


def findings(summary: Summary) -> list[Finding]:
    return [found for name, figures in summary.sets.items() for found in _of_set(name, figures)]


def _of_set(name: str, figures: SetSummary) -> Iterator[Finding]:
    evidence: dict[Basis, Sequence[PairResult]] = {
        "people": figures.review.pairs if figures.review else [],
        "judge": figures.judged.pairs if figures.judged.trusted is not False else [],
        "references": figures.references.pairs,
    }
    for by_flags in figures.flag_pairs:
        arms = by_flags.a, by_flags.b
        found = {basis: pair for basis, pairs in evidence.items() for pair in pairs if (pair.a, pair.b) == arms}
        if not found:
            yield Finding(name, figures, "flags", by_flags, {})
            continue
        proving = [basis for basis, pair in found.items() if pair.winner]
        # A judge whose exam is unsettled does not outrank proof, and a few votes do not outrank a whole set's record.
        proving.sort(key=lambda basis: basis == "judge" and not figures.judged.trusted)
        basis = proving[0] if proving else max(found, key=lambda basis: found[basis].n + found[basis].missing)
        yield Finding(name, figures, basis, found.pop(basis), found)


def sentence(arm: str, told: Sequence[Finding]) -> str:
    """One arm's results on one set."""
    if len(told) > 1:
        alike = defaultdict(list)
        for found in told:
            alike[found.claim(arm, "")].append(found)
        # The first record is spelt out, and so explains the others.
        forms = chain(["won {}, tied {}, lost {}"], repeat("{}–{}–{}"))
        claims = []
        for group in alike.values():
            rivals = [f"{found.rival_of(arm)} ({next(forms).format(*found.record(arm))})" for found in group]
            claims.append(group[0].claim(arm, listed(rivals)))
        return f"{arm} {'; it '.join(claims)}."
    (found,), size = told, plural(told[0].pair.n, told[0].figures.replies.unit)
    record = "won {}, tied {} and lost {}".format(*found.record(arm))
    return f"{arm} {found.claim(arm, found.rival_of(arm))}: it {record} of {size}{and_missing(found.pair.missing)}."


def head_to_head(found: Sequence[Finding], own: str | None = None) -> Table:
    """From the side of the arm that is ahead, or of the card's own."""
    rows = []
    for one in found:
        arm = own if own and own in one.arms else one.ahead
        record = "–".join(map(str, one.record(arm))) + and_missing(one.pair.missing)
        rows.append([one.set, f"{arm} vs {one.rival_of(arm)}", record, one.outcome(arm), one.basis])
    return Table(["Prompts", "Pair", "Won–tied–lost", "Result", "By"], rows)
