"""One set as the page's JSON. A run can have tens of thousands of replies, so whatever is empty is left out."""

from dataclasses import dataclass
from functools import cached_property

from evalkit.judge.figures import JudgedFigures
from evalkit.judge.judgements import Contest, SetJudgements
from evalkit.judge.section import note
from evalkit.judge.standing import Standing
from evalkit.study.prompts import Item

# The page filters by these two as it does by the detectors' flags.
WRONG_FACT, MISSING = "wrong_fact", "missing"

Json = dict[str, object]


def _filled(**fields: object) -> Json:
    return {name: value for name, value in fields.items() if value}


@dataclass(frozen=True)
class SetData:
    judged: SetJudgements
    figures: JudgedFigures
    judge: Standing

    def whole(self) -> Json:
        replies = self.judged.replies
        spec = replies.study.spec
        return {
            "name": replies.name,
            "arms": replies.arms,
            "pairs": list(self.judged.contests),
            "standing": note(self.judge, self.figures.trusted),
            "notes": self._notes(),
            "system": spec.sets[replies.name].system,
            "armSystems": [spec.arms[arm].system for arm in replies.arms],
            "items": [self._item(item) for item in replies.items.values()],
        }

    def _notes(self) -> list[str]:
        """What a reader must know before believing the judge."""
        if self.judged.record.skipped:
            return ["The judge failed its exam, so it was asked nothing about these replies."]
        if not self.judged.judges:
            return []
        notes = [
            f"Between {pair.a} and {pair.b} the report names no winner on the judge's word: {pair.withheld}."
            for pair in self.figures.pairs
            if pair.withheld
        ]
        if self.figures.trusted is None:
            return ["The judge's exam is not settled, so its scores and verdicts are provisional.", *notes]
        return notes if self.figures.trusted else ["The judge failed its exam. Do not rely on its scores and verdicts."]

    def _item(self, item: Item) -> Json:
        turns = [
            _filled(
                prompt=turn.message,
                lang=turn.lang,
                kind=turn.kind,
                reference=turn.reference,
                expect=turn.expect and _filled(**vars(turn.expect)),
                replies=[self._reply(arm, item.id, index) for arm in self.judged.replies.arms],
            )
            for index, turn in enumerate(item.turns)
        ]
        contests = [_contest(by_item[item.id]) for by_item in self.judged.contests.values()]
        return _filled(id=item.id, category=item.category, system=item.system, turns=turns, contests=contests)

    def _reply(self, arm: str, item_id: str, index: int) -> Json:
        transcript = self.judged.replies.transcripts[arm][item_id]
        if index >= len(transcript.replies):
            return _filled(flags=[MISSING], why=transcript.stopped_by and transcript.stopped_by.text)
        reply, inspection = transcript.replies[index], transcript.inspections[index]
        scores = self.judged.turn_scores(arm, item_id, index + 1)
        return _filled(
            text=reply.text,
            reasoning=reply.reasoning,
            flags=[*inspection.flags, WRONG_FACT] if transcript.facts[index] is False else inspection.flags,
            findings=[(found.flag, found.kind, found.start, found.end) for found in inspection.findings],
            scores={one.criterion: one.score for one in scores if one.score is not None},
            # What the judge gave, where the rubric's rule put a 1 in its place.
            overruled={one.criterion: one.judge_score for one in scores if one.score != one.judge_score},
            reason=scores and scores[0].reason,
            unscored=self._why_unscored.get((arm, item_id)),
        )

    @cached_property
    def _why_unscored(self) -> dict[tuple[str, str], str]:
        places = [
            (arm, item_id)
            for arm, by_item in self.judged.scores.items()
            for item_id, scores in by_item.items()
            if any(score.score is None for score in scores)
        ]
        return {place: cause.text for place, cause in zip(places, self.judged.missing_scores(), strict=True)}


def _contest(contest: Contest) -> Json:
    """Each turn is its outcome, and then for each judge both orders' choices and both orders' reasons."""
    if contest.outcome is None:
        return _filled(why=contest.cause and contest.cause.text)
    by_turn = zip(*filter(None, contest.by_judge), strict=True)
    turns = [
        [outcome, *([*verdict.orders, *verdict.reasons] for verdict in verdicts)]
        for outcome, verdicts in zip(contest.turns, by_turn, strict=True)
    ]
    return {"outcome": contest.outcome, **_filled(flipped=contest.flipped), "turns": turns}
