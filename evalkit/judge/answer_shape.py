"""The JSON in which a chat judge answers: the words that ask for it, and its schema."""

from collections.abc import Mapping

from evalkit.judge.cases import Case
from evalkit.study.rubric import LEVELS

WINNERS = ("A", "B", "tie")
# Anthropic compiles a schema into a grammar, and refuses one of much over 68 properties.
MOST_PROPERTIES = 59
# With a hyphen, which no criterion's name can hold.
TURN, SCORES = "turn-number", "score-list"

Schema = dict[str, object]
_TEXT = {"type": "string"}
_SCORE = {"type": "integer", "enum": LEVELS}
_ASK = 'Answer in JSON: a "reason" of one or two sentences in English, then '
_IN_CONTEXT = "judging each by what came before it."


def answer_shape(case: Case) -> tuple[str, Schema]:
    """A property for each turn and criterion makes the provider enforce them all. Lists serve where that is too big."""
    turns: list[Schema]
    if case.is_pair:
        task = _ASK + 'the "winner": "A", "B" or "tie".'
        turns = [{"winner": {"type": "string", "enum": WINNERS}} for _ in case.questions]
    else:
        task = _ASK + "each criterion with its score."
        turns = [dict.fromkeys(names, _SCORE) for names in case.criteria]

    if len(turns) == 1 and 1 + len(turns[0]) <= MOST_PROPERTIES:
        return task, _with_reason(turns[0])
    if sum(2 + len(asked) for asked in turns) <= MOST_PROPERTIES:
        task += f' Do so for every turn, under "turn_1", "turn_2" and so on, {_IN_CONTEXT}'
        return task, _object({f"turn_{number}": _with_reason(asked) for number, asked in enumerate(turns, 1)})

    any_turn = {name: schema for asked in turns for name, schema in asked.items()}
    if len(any_turn) + len(("turns", "reason", TURN)) > MOST_PROPERTIES:
        task = _ASK + f'"{SCORES}": a list with each "criterion" once, and its "score".'
        any_turn = {SCORES: _list(_object({"criterion": {"type": "string", "enum": list(any_turn)}, "score": _SCORE}))}
    task += (
        f' Do so for every turn, {_IN_CONTEXT} Put them in order in a list, "turns", of exactly {len(turns)}, '
        f'and give each its "{TURN}", from 1.'
    )
    return task, _object({"turns": _list(_with_reason({TURN: {"type": "integer"}, **any_turn}))})


def _with_reason(asked: Schema) -> Schema:
    return _object({"reason": _TEXT, **asked})


def _list(item: Schema) -> Schema:
    return {"type": "array", "items": item}


def _object(properties: Mapping[str, object]) -> Schema:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}
