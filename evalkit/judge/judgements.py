"""Reading scores and verdicts back from the store. Only here is a judge's A or B mapped to an arm."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

from evalkit.calls import Failure, Reply, Result
from evalkit.judge.parsing import Scored, Verdict, read_scores, read_verdicts
from evalkit.judge.record import BothOrders, JudgeRecord
from evalkit.replies.record import SetReplies
from evalkit.runner.missing import FILTERED, Cause, UsedResults
from evalkit.stats.pairs import LOSS, TIE, WIN, majority
from evalkit.stats.tallies import Pair, Played, by_unit

NO_REPLY = Cause("a reply to judge is missing")
_MORE_CONTEXT = "Raise the judge's context or choose another judge, and run again."
_SIDES = {WIN: "a", LOSS: "b", TIE: "tie"}


@dataclass(frozen=True)
class TurnScore:
    turn: int
    criterion: str
    # None where a judge failed.
    score: float | None
    # What the judges said, before the rubric's rule for empty and wrong-language replies.
    judge_score: float | None
    in_language: bool
    reason: str


@dataclass(frozen=True)
class Contest:
    """One prompt or conversation between two sides. Outcomes are for the first."""

    # For each judge, a verdict on each turn, or None where it failed.
    by_judge: list[list[Verdict] | None]
    # Why there is no outcome, if there is none.
    cause: Cause | None = None

    @cached_property
    def _verdicts(self) -> list[list[Verdict]]:
        """A panel's verdict needs all of its judges."""
        return [] if None in self.by_judge else [verdicts for verdicts in self.by_judge if verdicts]

    @cached_property
    def turns(self) -> list[float]:
        return [majority(verdict.outcome for verdict in turn) for turn in zip(*self._verdicts, strict=True)]

    @cached_property
    def outcome(self) -> float | None:
        return majority(self.turns) if self.turns else None

    @cached_property
    def flipped(self) -> bool:
        """Whether it is a tie in which the two orders of some judge name different winners."""
        return self.outcome == TIE and any(
            majority(v.orders[0] for v in verdicts) != majority(v.orders[1] for v in verdicts)
            for verdicts in self._verdicts
        )

    def reason(self, turn: int) -> str:
        """From the order in which the first side was A."""
        return " | ".join(dict.fromkeys(verdicts[turn - 1].reasons[0] for verdicts in self._verdicts))

    def of_judge(self, number: int) -> Contest:
        return Contest([self.by_judge[number]])


class SetJudgements:
    """What the panel said on one set. With no judge, it has no scores and no contests."""

    def __init__(self, replies: SetReplies, record: JudgeRecord, results: UsedResults, judges: int) -> None:
        self.replies, self.record, self.results = replies, record, results
        self.judges = 0 if record.skipped else judges
        self.scored = bool(self.judges) and replies.study.spec.scores
        self.rubric = replies.study.sets[replies.name].rubric

    @cached_property
    def scores(self) -> dict[str, dict[str, list[TurnScore]]]:
        """By arm and item."""
        arms = self.replies.arms if self.scored else []
        return {arm: {item_id: list(self._scores(arm, item_id)) for item_id in self.replies.items} for arm in arms}

    def turn_scores(self, arm: str, item_id: str, turn: int) -> list[TurnScore]:
        return [score for score in self.scores[arm][item_id] if score.turn == turn] if self.scored else []

    def reason(self, arm: str, item_id: str, turn: int) -> str:
        return next((score.reason for score in self.turn_scores(arm, item_id, turn)), "")

    def _each_judges_scores(self, arm: str, item_id: str) -> list[list[Scored] | None]:
        item = self.replies.items[item_id]
        criteria = self.rubric.by_turn(len(item.turns), item.category)
        by_judge = self.record.scores.get(arm, {}).get(item_id, [])
        return [read_scores([self.results[key] for key in keys], criteria) for keys in by_judge]

    def _scores(self, arm: str, item_id: str) -> Iterator[TurnScore]:
        transcript, by_judge = self.replies.transcripts[arm][item_id], self._each_judges_scores(arm, item_id)
        scored = [turns for turns in by_judge if turns] if all(by_judge) and transcript.complete else []
        # Judges often give no score to nothing, and that must not raise the arm's mean.
        unscored = 1.0 if transcript.complete and not any(r.text.strip() for r in transcript.replies) else None
        for index, names in enumerate(self.rubric.by_turn(len(transcript.item.turns), transcript.item.category)):
            if not scored:
                yield from (TurnScore(index + 1, name, unscored, None, False, "") for name in names)
                continue
            flags = transcript.inspections[index].flags
            empty, foreign = "empty" in flags, "wrong_language" in flags
            reason = " | ".join(filter(None, dict.fromkeys(turns[index].reason for turns in scored)))
            for name in names:
                said = fmean([turns[index].scores[name] for turns in scored])
                floored = empty or (foreign and self.rubric.criteria[name].needs_language)
                yield TurnScore(index + 1, name, 1.0 if floored else said, said, not (empty or foreign), reason)

    @cached_property
    def contests(self) -> dict[Pair, dict[str, Contest]]:
        """By pair and item. An item that an arm did not finish has a contest with no outcome."""
        replies, unjudged = self.replies, Contest([None] * self.judges, NO_REPLY)
        contests = {pair: dict.fromkeys(replies.items, unjudged) for pair in replies.pairs if self.judges}
        for asked in self.record.comparisons:
            if all(replies.transcripts[arm][asked.id].complete for arm in (asked.a, asked.b)):
                turns = len(replies.items[asked.id].turns)
                contests[asked.a, asked.b][asked.id] = read_contest(self.results, asked.keys, asked.differing, turns)
        return contests

    def played(self, pair: Pair, item_id: str) -> Played:
        contest = self.contests[pair][item_id]
        a, b = (self.replies.transcripts[arm][item_id] for arm in pair)
        return Played(contest.outcome, contest.flipped, a.length - b.length, a.cut or b.cut)

    @cached_property
    def units(self) -> dict[Pair, list[Played]]:
        units = self.replies.units
        return {
            pair: by_unit((units[item_id], self.played(pair, item_id)) for item_id in units) for pair in self.contests
        }

    def missing_scores(self) -> Iterator[Cause]:
        """A cause for each arm's prompt or conversation that has none."""
        for arm, by_item in self.scores.items():
            for item_id, scores in by_item.items():
                if any(score.score is None for score in scores):
                    yield self._why_unscored(arm, item_id)

    def _why_unscored(self, arm: str, item_id: str) -> Cause:
        if not self.replies.transcripts[arm][item_id].complete:
            return NO_REPLY
        by_judge = zip(self.record.scores[arm][item_id], self._each_judges_scores(arm, item_id), strict=True)
        return _why_unread([self.results[key] for keys, scored in by_judge if not scored for key in keys])

    def missing_verdicts(self) -> list[Cause]:
        return [contest.cause for by_item in self.contests.values() for contest in by_item.values() if contest.cause]

    def score_rows(self) -> Iterator[dict[str, object]]:
        """For scores.jsonl, as are the verdicts' rows."""
        for arm, by_item in self.scores.items():
            for item_id, scores in by_item.items():
                for score in scores:
                    yield {"kind": "score", "set": self.replies.name, "arm": arm, "id": item_id, **vars(score)}

    def verdict_rows(self) -> Iterator[dict[str, object]]:
        for (a, b), contests in self.contests.items():
            for item_id, contest in contests.items():
                for index in range(len(self.replies.items[item_id].turns)):
                    verdicts = [by_turn[index] for by_turn in contest.by_judge if by_turn]
                    yield {
                        "kind": "verdict",
                        "set": self.replies.name,
                        "a": a,
                        "b": b,
                        "id": item_id,
                        "turn": index + 1,
                        "winner": _SIDES[contest.turns[index]] if contest.turns else None,
                        "orders": [[_SIDES[order] for order in verdict.orders] for verdict in verdicts],
                        "reason": contest.reason(index + 1),
                        "reason_swapped": " | ".join(verdict.reasons[1] for verdict in verdicts),
                    }


def read_contest(
    results: UsedResults | Mapping[str, Result], keys: BothOrders, differing: Sequence[int], turns: int
) -> Contest:
    by_judge, cause = [], None
    for orders in keys:
        straight, swapped = ([results[key] for key in order] for order in orders)
        by_judge.append(read_verdicts([straight, swapped], differing, turns))
        if by_judge[-1] is None:
            cause = _why_unread(straight + swapped)
    return Contest(by_judge, cause)


def _why_unread(results: Sequence[Result]) -> Cause:
    for result in results:
        if isinstance(result, Failure) and result.kind == "overflow":
            return Cause("the input does not fit the judge's context", _MORE_CONTEXT)
        if isinstance(result, Failure):
            return Cause(result.message)
        if isinstance(result, Reply) and result.filled_context:
            return Cause("the judge's context filled up before it had answered", _MORE_CONTEXT)
        if isinstance(result, Reply) and result.filtered:
            return FILTERED
        if isinstance(result, Reply) and result.finish == "refusal":
            return Cause("the judge refused to answer")
    return Cause("the judge gave no valid answer")
