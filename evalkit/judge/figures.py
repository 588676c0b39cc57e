"""A set's scores and verdicts."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from evalkit.judge.doubts import doubt
from evalkit.judge.exam import Grade, trust_in
from evalkit.judge.judgements import Contest, SetJudgements, TurnScore
from evalkit.replies.record import ArmTurn
from evalkit.runner.missing import counted
from evalkit.serialise import INLINE
from evalkit.stats.figures import Difference, Values, differences, mean_of, mostly_there, unit_means
from evalkit.stats.intervals import Estimate
from evalkit.stats.pairs import TIE
from evalkit.stats.ratings import Game
from evalkit.stats.tallies import PairResult, Played, Rating, Tally, by_unit, compare_sets, ratings, tally
from evalkit.text import digest

# By criterion: each score that was due, with its unit.
_Due = dict[str, list[tuple[str, TurnScore]]]


@dataclass(frozen=True)
class Score:
    estimate: Estimate = field(metadata=INLINE)
    missing: int

    @property
    def mostly_there(self) -> bool:
        return mostly_there(self.missing, self.estimate.n + self.missing)


@dataclass(frozen=True)
class ArmScore(Score):
    # Over the replies that are in the language asked for.
    in_language: Estimate


@dataclass(frozen=True)
class GroupScores:
    scores: dict[str, Score]
    mean: Estimate | None


@dataclass(frozen=True)
class ArmScores:
    scores: dict[str, ArmScore]
    mean: Estimate | None
    masked: int
    by_category: dict[str, GroupScores]
    by_lang: dict[str, GroupScores]
    by_turn: dict[str, GroupScores]
    by_kind: dict[str, GroupScores]


@dataclass(frozen=True)
class JudgedPair(PairResult):
    # Why a lead that passed the test names no winner.
    withheld: str | None
    by_category: dict[str, Tally]
    by_turn: dict[str, Tally]
    by_kind: dict[str, Tally]
    by_judge: list[Tally]


@dataclass(frozen=True)
class JudgedFigures:
    # The judge's standing in this set's languages.
    trusted: bool | None
    rubric: str | None
    criteria: list[str]
    arms: dict[str, ArmScores]
    pairs: list[JudgedPair]
    missing_causes: dict[str, dict[str, int]]
    differences: list[Difference]
    ratings: list[Rating]


def judged_figures(sets: Sequence[SetJudgements], grades: Mapping[str, Grade]) -> dict[str, JudgedFigures]:
    """By set. They are made together, because the tests are corrected over all sets."""
    tested = compare_sets({judged.replies.name: judged.units for judged in sets})
    return {judged.replies.name: _set(judged, tested[judged.replies.name], grades) for judged in sets}


def _set(judged: SetJudgements, tested: list[PairResult], grades: Mapping[str, Grade]) -> JudgedFigures:
    replies = judged.replies
    trusted = trust_in(replies.items.values(), grades)
    due = {arm: _due(judged, arm, replies.turns[arm]) for arm in replies.arms}
    values = {arm: {name: _values(scores) for name, scores in due[arm].items()} for arm in replies.arms}
    games = [
        Game(unit, a, b, played.outcome)
        for (a, b), units in judged.units.items()
        for unit, played in enumerate(units)
        if played.outcome is not None
    ]
    return JudgedFigures(
        trusted=trusted,
        rubric=digest(judged.rubric.model_dump_json())[:8] if judged.judges else None,
        criteria=list(judged.rubric.criteria) if judged.scored else [],
        arms={arm: _arm(judged, arm, due[arm]) for arm in replies.arms},
        pairs=[_pair(judged, result, trusted, grades) for result in tested],
        missing_causes={"scores": counted(judged.missing_scores()), "verdicts": counted(judged.missing_verdicts())},
        differences=differences("score", 4, values, replies.pairs),
        ratings=ratings(games) if len(replies.arms) > 2 else [],
    )


def _due(judged: SetJudgements, arm: str, turns: Sequence[ArmTurn]) -> _Due:
    if not judged.scored:
        return {}
    due: _Due = {name: [] for name in judged.rubric.criteria}
    for turn in turns:
        for score in judged.turn_scores(arm, turn.item.id, turn.number):
            due[score.criterion].append((turn.unit, score))
    return due


def _values(scores: list[tuple[str, TurnScore]]) -> Values:
    return unit_means((unit, score.score) for unit, score in scores if score.score is not None)


def _on_scale(values: Values) -> Estimate:
    return mean_of(values.values(), 1, 5)


def _group(due: _Due) -> GroupScores:
    values = {name: _values(scores) for name, scores in due.items()}
    units = {name: len({unit for unit, _ in scores}) for name, scores in due.items()}
    overall = unit_means(entry for by_unit in values.values() for entry in by_unit.items())
    scores = {name: Score(_on_scale(found), units[name] - len(found)) for name, found in values.items()}
    return GroupScores(scores, _on_scale(overall) if due else None)


def _arm(judged: SetJudgements, arm: str, due: _Due) -> ArmScores:
    def each(groups: dict[str, list[ArmTurn]]) -> dict[str, GroupScores]:
        return {name: _group(_due(judged, arm, turns)) for name, turns in groups.items()}

    whole, splits, scores = _group(due), judged.replies.splits[arm], {}
    for name, score in whole.scores.items():
        in_language = _values([(unit, found) for unit, found in due[name] if found.in_language])
        scores[name] = ArmScore(score.estimate, score.missing, _on_scale(in_language))
    masked = judged.record.masked.get(arm, 0)
    return ArmScores(scores, whole.mean, masked, **{name: each(groups) for name, groups in vars(splits).items()})


def _pair(judged: SetJudgements, result: PairResult, trusted: bool | None, grades: Mapping[str, Grade]) -> JudgedPair:
    pair = result.a, result.b
    by_category, by_turn, by_kind, by_judge = defaultdict(list), defaultdict(list), defaultdict(list), defaultdict(list)
    for item_id, contest in judged.contests[pair].items():
        item, unit = judged.replies.items[item_id], judged.replies.units[item_id]
        by_category[item.category].append((unit, judged.played(pair, item_id)))
        for index, turn in enumerate(item.turns):
            by_kind[turn.kind].append((unit, _turn(contest, index)))
            by_turn[str(index + 1)].append((unit, _turn(contest, index)))
        if judged.judges > 1:
            for number in range(judged.judges):
                alone = contest.of_judge(number)
                by_judge[number].append((unit, Played(alone.outcome, alone.flipped)))
    withheld = None if trusted is False else doubt(judged, result, grades)
    if trusted is False or withheld:
        result = replace(result, winner=None)
    return JudgedPair(
        **vars(result),
        withheld=withheld,
        by_category={category: tally(by_unit(played)) for category, played in by_category.items() if category},
        by_turn={turn: tally(by_unit(played)) for turn, played in by_turn.items()} if len(by_turn) > 1 else {},
        by_kind={kind: tally(by_unit(played)) for kind, played in by_kind.items() if kind},
        by_judge=[tally(by_unit(played)) for played in by_judge.values()],
    )


def _turn(contest: Contest, index: int) -> Played:
    if not contest.turns:
        return Played(None)
    flipped = any(verdicts[index].flipped for verdicts in contest.by_judge if verdicts)
    return Played(contest.turns[index], flipped and contest.turns[index] == TIE)
