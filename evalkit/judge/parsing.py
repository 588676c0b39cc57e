"""Reading a judge's results. Whatever is not exactly a valid answer is missing: never a 0, a tie or a clamped value."""

import json
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

from evalkit.calls import Likelihoods, Reply, Result
from evalkit.judge.answer_shape import SCORES, TURN
from evalkit.stats.pairs import LOSS, TIE, WIN, outcome_of
from evalkit.study.rubric import LEVELS
from evalkit.text import encodable

# A local judge's log-odds, averaged over both orders, must pass this: about 55:45.
TIE_BAND = 0.2
_FOR_FIRST_SHOWN = {"a": WIN, "b": LOSS, "tie": TIE}
_NAME_AND_SCORE = itemgetter("criterion", "score")
_FENCED = re.compile(r"\A\s*```(?:json)?\s(.*)```\s*\Z", re.S)

Results = Sequence[Result | None]


@dataclass(frozen=True)
class Scored:
    scores: dict[str, float]
    reason: str


@dataclass(frozen=True)
class Pick:
    """One order's choice, for the answer shown first."""

    outcome: float
    reason: str
    log_odds: float | None = None


@dataclass(frozen=True)
class Verdict:
    """Both orders' choices and what follows from them, all for the same side."""

    outcome: float
    orders: tuple[float, float]
    reasons: tuple[str, str]

    @property
    def flipped(self) -> bool:
        return self.orders[0] != self.orders[1]


def read_scores(results: Results, criteria: Sequence[Sequence[str]]) -> list[Scored] | None:
    """Each turn's scores, given each turn's criteria."""
    labels = _likelihoods(results, sum(map(len, criteria)))
    if labels is not None:
        # A local judge gives one result for each criterion of each turn, in that order.
        expected = map(_expected_level, labels)
        return [Scored({name: next(expected) for name in names}, "") for names in criteria]
    turns = _turn_objects(results, len(criteria))
    if turns is None:
        return None
    scored = []
    for names, turn in zip(criteria, turns, strict=True):
        if not all(type(turn.get(name)) in (int, float) and turn[name] in LEVELS for name in names):
            return None
        scored.append(Scored({name: int(turn[name]) for name in names}, _reason(turn)))
    return scored


def read_picks(results: Results, differing: Sequence[int], turns: int) -> list[Pick] | None:
    """A choice for each of the turns whose answers differ."""
    labels = _likelihoods(results, len(differing))
    if labels is not None:
        return [Pick(outcome_of(first - second), "", first - second) for first, second in labels]
    objects = _turn_objects(results, turns)
    if objects is None:
        return None
    picks = []
    for turn in differing:
        answer = objects[turn - 1]
        # Some models change the capitals of an enum's value.
        winner = str(answer.get("winner")).strip().lower()
        if winner not in _FOR_FIRST_SHOWN:
            return None
        picks.append(Pick(_FOR_FIRST_SHOWN[winner], _reason(answer)))
    return picks


def read_verdicts(orders: Sequence[Results], differing: Sequence[int], turns: int) -> list[Verdict] | None:
    """Each turn's verdict for the side that the first order shows first."""
    straight, swapped = (read_picks(results, differing, turns) for results in orders)
    if straight is None or swapped is None:
        return None
    decided = dict(zip(differing, map(_verdict, straight, swapped, strict=True), strict=True))
    reason = "The answers are identical."
    identical = Verdict(TIE, (TIE, TIE), (reason, reason))
    return [decided.get(turn, identical) for turn in range(1, turns + 1)]


def _verdict(straight: Pick, swapped: Pick) -> Verdict:
    orders = (straight.outcome, 1 - swapped.outcome)
    if straight.log_odds is None or swapped.log_odds is None:
        return Verdict(orders[0] if orders[0] == orders[1] else TIE, orders, (straight.reason, swapped.reason))
    lead = (straight.log_odds - swapped.log_odds) / 2
    reason = f"Log-odds of {abs(lead):.2f}, averaged over both orders."
    return Verdict(outcome_of(lead) if abs(lead) > TIE_BAND else TIE, orders, (reason, reason))


def _likelihoods(results: Results, count: int) -> list[tuple[float, ...]] | None:
    labels = [result.logprobs for result in results if isinstance(result, Likelihoods)]
    return labels if len(labels) == len(results) == count else None


def _expected_level(logprobs: tuple[float, ...]) -> float:
    weights = [math.exp(logprob - max(logprobs)) for logprob in logprobs]
    return round(sum(level * weight for level, weight in zip(LEVELS, weights, strict=True)) / sum(weights), 4)


def _turn_objects(results: Results, count: int) -> list[dict[str, Any]] | None:
    match results:
        case [Reply(text=text, finish="stop")]:
            try:
                answer = json.loads(_FENCED.sub(r"\1", text), object_pairs_hook=_unambiguous)
            except ValueError, RecursionError:
                return None
        case _:
            return None
    if not isinstance(answer, dict):
        return None
    if isinstance(answer.get("turns"), list):
        return _listed_turns(answer["turns"], count)
    turns: list[Any] = [answer] if count == 1 else [answer.get(f"turn_{turn}") for turn in range(1, count + 1)]
    return turns if all(isinstance(turn, dict) for turn in turns) else None


def _listed_turns(turns: list[Any], count: int) -> list[dict[str, Any]] | None:
    """No schema can hold a list to its length and order at every provider, so that is checked here."""
    try:
        if [turn[TURN] for turn in turns] != list(range(1, count + 1)):
            return None
        return [_unambiguous([*turn.items(), *map(_NAME_AND_SCORE, turn.get(SCORES, []))]) for turn in turns]
    except KeyError, TypeError, ValueError:
        return None


def _unambiguous(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        raise ValueError("a key appears twice")
    return fields


def _reason(turn: dict[str, Any]) -> str:
    return encodable(str(turn.get("reason") or ""))
