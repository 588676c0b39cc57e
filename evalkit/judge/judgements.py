"""Reading a run back from the store: replies, scores and verdicts, by arm."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

from evalkit.judge.parsing import Scored, Verdict, read_scores, read_verdicts
from evalkit.replies.transcript import Transcript
from evalkit.runner.missing import NO_REPLY, Cause, UsedResults, why_no_judgement
from evalkit.runs.record import Comparison, Keys, Run
from evalkit.stats.pairs import TIE, majority
from evalkit.study.prompts import units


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

    def of_judge(self, number: int) -> "Contest":
        return Contest([self.by_judge[number]])


class SetFindings:
    def __init__(self, run: Run, results: UsedResults, name: str) -> None:
        self.run, self.results, self.name = run, results, name
        self.record = run.sets[name]
        self.items = {item.id: item for item in run.study.sets[name].items}
        self.units = units(run.study.sets[name].items)
        self.rubric = run.study.sets[name].rubric
        self.arms = run.study.arms_of(name)
        self.transcripts = {arm: dict(self._transcripts(arm)) for arm in self.arms}

    def _transcripts(self, arm: str) -> Iterator[tuple[str, Transcript]]:
        for item_id, item in self.items.items():
            transcript = Transcript(item)
            for key in self.record.replies[arm][item_id]:
                if not transcript.add(key, self.results[key]):
                    break
            yield item_id, transcript

    @cached_property
    def scores(self) -> dict[str, dict[str, list[TurnScore]]]:
        """By arm and item."""
        arms = self.arms if self.run.judges else []
        return {arm: {item_id: list(self._scores(arm, item_id)) for item_id in self.items} for arm in arms}

    def judges_scores(self, arm: str, item_id: str) -> list[list[Scored] | None]:
        item = self.items[item_id]
        criteria = self.rubric.by_turn(len(item.turns), item.category)
        by_judge = self.record.scores.get(arm, {}).get(item_id, [])
        return [read_scores([self.results[key] for key in keys], criteria) for keys in by_judge]

    def why_unscored(self, arm: str, item_id: str) -> Cause:
        if not self.transcripts[arm][item_id].complete:
            return NO_REPLY
        by_judge = zip(self.record.scores[arm][item_id], self.judges_scores(arm, item_id), strict=True)
        return why_no_judgement([self.results[key] for keys, scored in by_judge if not scored for key in keys])

    def _scores(self, arm: str, item_id: str) -> Iterator[TurnScore]:
        transcript, by_judge = self.transcripts[arm][item_id], self.judges_scores(arm, item_id)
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
    def contests(self) -> dict[tuple[str, str], dict[str, Contest]]:
        """By pair and item. An item that an arm did not finish has a contest with no outcome."""
        pairs = self.run.study.pairs(self.arms) if self.run.judges else []
        contests = {pair: dict.fromkeys(self.items, Contest([None] * len(self.run.judges), NO_REPLY)) for pair in pairs}
        for comparison in filter(self._is_whole, self.record.comparisons):
            turns = len(self.items[comparison.id].turns)
            found = read_contest(self.results, comparison.keys, comparison.differing, turns)
            contests[comparison.a, comparison.b][comparison.id] = found
        return contests

    def _is_whole(self, comparison: Comparison) -> bool:
        return all(self.transcripts[arm][comparison.id].complete for arm in (comparison.a, comparison.b))


def read_contest(
    results: UsedResults, keys: Sequence[tuple[Keys, Keys]], differing: Sequence[int], turns: int
) -> Contest:
    by_judge, cause = [], None
    for orders in keys:
        straight, swapped = ([results[key] for key in order] for order in orders)
        by_judge.append(read_verdicts([straight, swapped], differing, turns))
        if by_judge[-1] is None:
            cause = why_no_judgement(straight + swapped)
    return Contest(by_judge, cause)
