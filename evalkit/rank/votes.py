"""Recorded votes, in Arena's columns."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from evalkit.readers.columns import Columns, Row
from evalkit.readers.rows import read_rows
from evalkit.stats.pairs import LOSS, TIE, WIN
from evalkit.text import fold

_VOTES = Columns(
    {
        "winner": [],
        "preference_a": [],
        "model_a": ["left"],
        "model_b": ["right"],
        "question_id": ["prompt_id", "prompt", "id"],
        "turn": [],
        "chars_a": [],
        "chars_b": [],
    },
    main=["winner", "preference_a"],
)
_WINNERS = {
    "model_a": WIN,
    "a": WIN,
    "left": WIN,
    "model_b": LOSS,
    "b": LOSS,
    "right": LOSS,
    "draw": TIE,
    "both_bad": TIE,
}


@dataclass(frozen=True)
class RecordedVote:
    """From the side of `a`, which is the name that sorts first."""

    question: str
    turn: int
    a: str
    b: str
    preference: float
    extra_length: float | None


def read_votes(path: Path) -> Iterator[RecordedVote]:
    # "Tuned" and "tuned" are one arm, spelt as it first was.
    spellings: dict[str, str] = {}
    for row in read_rows(path, _VOTES):
        names = _needed(row, "model_a"), _needed(row, "model_b")
        a, b = (spellings.setdefault(fold(name), name) for name in names)
        question = row.id("question_id") or _needed(row, "question_id")
        if a == b:
            raise row.error(f"'{a}' is on both sides.")
        preference, turn = _preference(row, a, b), row.count("turn")
        turn = 1 if turn is None else turn
        chars_a, chars_b = row.count("chars_a"), row.count("chars_b")
        extra = None if chars_a is None or chars_b is None else chars_a - chars_b
        if a < b:
            yield RecordedVote(question, turn, a, b, preference, extra)
        else:
            yield RecordedVote(question, turn, b, a, 1 - preference, extra and -extra)


def _needed(row: Row, name: str) -> str:
    if (value := row.label(name)) is None:
        raise row.error(f"the vote has no '{name}'.")
    return value


def _preference(row: Row, a: str, b: str) -> float:
    if (stated := row.number("preference_a")) is not None:
        if stated > 1:
            raise row.error("'preference_a' is a probability, from 0 to 1.")
        return stated
    winner = _needed(row, "winner")
    side, named = _WINNERS.get(winner.lower().replace(" ", "_")), {fold(a): WIN, fold(b): LOSS}.get(fold(winner))
    if None not in (side, named) and side != named:
        raise row.error(f"the winner '{winner}' could be a side or a model. Write model_a or model_b.")
    tie = TIE if winner.lower().startswith("tie") and winner.lower() not in (a.lower(), b.lower()) else None
    if (outcome := next((found for found in (side, named, tie) if found is not None), None)) is None:
        raise row.error(f"'winner' must be model_a, model_b or tie, not '{winner}'.")
    return outcome
