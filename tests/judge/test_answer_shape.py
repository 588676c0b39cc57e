"""A judge's schema stays small enough for every provider, and a list of turns is checked as strictly."""

import json

import pytest

from evalkit.calls import Reply
from evalkit.judge.cases import Answer, Case, Question
from evalkit.judge.parsing import read_picks, read_scores
from evalkit.judge.prompts import chat_request
from evalkit.study.rubric import Criterion, Rubric
from tests.scripted import Asked

CRITERION = Criterion(question="Good?", levels=dict.fromkeys(range(1, 6), "So"))


def case_of(turns, criteria, sides=1):
    names = ["turn", "turns", "scores", *(f"c{number}" for number in range(criteria))][:criteria]
    answers = tuple(tuple(Answer(f"{side} {turn}") for turn in range(turns)) for side in range(sides))
    questions = tuple(Question(str(turn)) for turn in range(turns))
    return Case(Rubric(criteria=dict.fromkeys(names, CRITERION)), questions, answers)


def answered(case):
    request = chat_request(case)
    asked = Asked("judge", [{"content": message.content} for message in request.prompt], json.loads(request.schema))
    return asked.fill(lambda prompt, a, b: "AB"[int(prompt) % 2], lambda prompt, text: 1 + int(prompt) % 5)


def as_results(answer):
    return [Reply(text=json.dumps(answer), finish="stop")]


def properties(schema):
    inner = [*schema.get("properties", {}).values(), *filter(None, [schema.get("items")])]
    return len(schema.get("properties", {})) + sum(map(properties, inner))


@pytest.mark.parametrize("turns", [1, 2, 8, 14, 20, 40])
@pytest.mark.parametrize("criteria", [1, 5, 56, 57, 58, 59, 90])
def test_any_number_of_turns_and_criteria_fits_and_is_read_back(turns, criteria):
    scored, compared = case_of(turns, criteria), case_of(turns, criteria, sides=2)
    assert all(properties(json.loads(chat_request(case).schema)) < 60 for case in (scored, compared))
    scores = read_scores(as_results(answered(scored)), scored.criteria)
    assert [turn.scores for turn in scores] == [dict.fromkeys(scored.rubric.criteria, 1 + n % 5) for n in range(turns)]
    picks = read_picks(as_results(answered(compared)), compared.differing_turns, turns)
    assert [pick.outcome for pick in picks] == [1 - turn % 2 for turn in range(turns)]


@pytest.mark.parametrize("criteria", [5, 90])
@pytest.mark.parametrize(
    "spoil",
    [
        lambda turns: turns[:-1],
        lambda turns: turns + turns[-1:],
        lambda turns: turns[::-1],
        lambda turns: [turns[0], *turns[:-1]],
        lambda turns: [*turns[:-1], "14"],
        lambda turns: [*turns[:-1], {"reason": "", "turn-number": 14}],
        lambda turns: [*turns[:-1], turns[-1] | {"score-list": [{"criterion": "c0", "score": 1}] * 2}],
    ],
)
def test_a_list_with_a_turn_or_a_score_lost_doubled_or_moved_is_no_answer(criteria, spoil):
    case = case_of(14, criteria)
    assert read_scores(as_results({"turns": spoil(answered(case)["turns"])}), case.criteria) is None
