"""Whether the judge can be trusted: its controls, its biases, and a panel's agreement."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import combinations

from evalkit.calls import ALWAYS_THINKS, EFFORT_DROPPED, FORMAT_DESCRIBED, JSON_MODE, SCHEMA_IGNORED, Reply
from evalkit.judge.exam import KINDS, Grade, grade, trust_in, weakest
from evalkit.judge.judgements import Contest, SetJudgements
from evalkit.judge.marking import Marked
from evalkit.models.spec import ModelSpec
from evalkit.runner.missing import counted
from evalkit.serialise import INLINE
from evalkit.stats.agreement import Agreement, agreement
from evalkit.stats.figures import mean_of
from evalkit.stats.intervals import Estimate
from evalkit.stats.pairs import TIE
from evalkit.stats.tallies import longer_won

_ADAPTATIONS = (EFFORT_DROPPED, ALWAYS_THINKS, JSON_MODE, FORMAT_DESCRIBED, SCHEMA_IGNORED)


@dataclass(frozen=True)
class Passed:
    passed: int
    rate: Estimate = field(metadata=INLINE)


@dataclass(frozen=True)
class Overall(Passed):
    missing: int


@dataclass(frozen=True)
class Exam:
    """How a judge, or a panel, did on the controls."""

    # The least standing that it has in any set.
    trusted: bool | None
    languages: dict[str, Grade]
    overall: Overall
    controls: dict[str, Passed]
    controls_by_lang: dict[str, Passed]


@dataclass(frozen=True)
class Panellist:
    model: str
    exam: Exam = field(metadata=INLINE)


@dataclass(frozen=True)
class PanelAgreement:
    a: str
    b: str
    agreement: Agreement = field(metadata=INLINE)


@dataclass(frozen=True)
class Standing:
    models: list[str]
    # Whether any judge is read from the probabilities of its labels.
    local: bool
    exam: Exam = field(metadata=INLINE)
    missing_causes: dict[str, int]
    first_shown_won: Estimate
    longer_won: Estimate
    # For each judge, the parameters of its last call, which it may have had to adapt.
    sent: list[dict[str, object]]
    # For each judge, the ways in which it could not be asked as the study says.
    adapted: list[list[str]]
    panel: list[Panellist]
    agreement: list[PanelAgreement]

    @property
    def trusted(self) -> bool | None:
        return self.exam.trusted

    @property
    def can_be_gamed(self) -> bool:
        return any(found.gamed_by for found in self.exam.languages.values())


def standing(judges: Sequence[ModelSpec], controls: Sequence[Marked], sets: Sequence[SetJudgements]) -> Standing:
    names = [judge.model for judge in judges]
    contests = [
        contest
        for judged in sets
        for by_item in judged.contests.values()
        for item_id, contest in by_item.items()
        if judged.replies.units[item_id] == item_id
    ]
    panel = range(len(names) if len(names) > 1 else 0)
    return Standing(
        models=names,
        local=any(judge.can.judge == "labels" for judge in judges),
        exam=_exam(controls, sets),
        missing_causes=counted(control.contest.cause for control in controls if control.contest.cause),
        first_shown_won=_first_shown_won(contests),
        longer_won=longer_won([unit for judged in sets for units in judged.units.values() for unit in units]),
        sent=[_sent(sets, number) for number in range(len(names))],
        adapted=[_adapted(sets, number) for number in range(len(names))],
        panel=[Panellist(names[n], _exam([control.of_judge(n) for control in controls], sets)) for n in panel],
        agreement=[PanelAgreement(names[a], names[b], _agreement(contests, a, b)) for a, b in combinations(panel, 2)],
    )


def _exam(controls: Sequence[Marked], sets: Sequence[SetJudgements]) -> Exam:
    by_kind: dict[str, list[bool]] = {kind: [] for kind in KINDS} if controls else {}
    by_lang, marks = defaultdict(list), defaultdict(list)
    for control in controls:
        marks[control.lang].append((control.kind, control.passed))
        if control.passed is not None:
            by_kind[control.kind].append(control.passed)
            by_lang[control.lang].append(control.passed)
    everything = [passed for results in by_kind.values() for passed in results]
    grades = {lang: grade(found) for lang, found in sorted(marks.items())}
    return Exam(
        trusted=weakest(trust_in(judged.replies.items.values(), grades) for judged in sets),
        languages=grades,
        overall=Overall(sum(everything), mean_of(everything), len(controls) - len(everything)),
        controls={kind: Passed(sum(results), mean_of(results)) for kind, results in by_kind.items()},
        controls_by_lang={lang: Passed(sum(results), mean_of(results)) for lang, results in sorted(by_lang.items())},
    )


def _first_shown_won(contests: Sequence[Contest]) -> Estimate:
    """For each unit, the share of the picks that went to the answer shown first. With no bias it is a half."""
    shares = []
    for contest in contests:
        verdicts = [verdict for by_turn in contest.by_judge for verdict in by_turn or ()]
        if picks := [pick for v in verdicts for pick in (v.orders[0], 1 - v.orders[1]) if pick != TIE]:
            shares.append(sum(picks) / len(picks))
    return mean_of(shares)


def _agreement(contests: Sequence[Contest], first: int, second: int) -> Agreement:
    outcomes = ((contest.of_judge(first).outcome, contest.of_judge(second).outcome) for contest in contests)
    return agreement([(one, other) for one, other in outcomes if one is not None and other is not None])


def _replies(sets: Sequence[SetJudgements], judge: int) -> Iterator[Reply]:
    """Its verdicts, and then its scores."""
    for judged in sets:
        keys = [key for asked in judged.record.comparisons for order in asked.keys[judge] for key in order]
        for by_item in judged.record.scores.values():
            keys += [key for by_judge in by_item.values() for key in by_judge[judge]]
        yield from (result for key in keys if isinstance(result := judged.results[key], Reply))


def _sent(sets: Sequence[SetJudgements], judge: int) -> dict[str, object]:
    setups = [reply.setup for reply in _replies(sets, judge)]
    return setups[-1] if setups else {}


def _adapted(sets: Sequence[SetJudgements], judge: int) -> list[str]:
    noted = {note for reply in _replies(sets, judge) for note in reply.unmatched}
    return [note for note in _ADAPTATIONS if note in noted]
