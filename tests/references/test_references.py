import json
import math

import pytest

import evalkit
from evalkit.calls import Generate, Message, Score
from evalkit.models.hf.backend import Transformers
from evalkit.references.score import reference_score
from evalkit.report.findings import Finding
from evalkit.runs.record import Run
from evalkit.store import Store
from tests.conftest import STORE, cli, read, refuse, rows, write

GOLD = [
    "Cardiff is the capital of Wales.",
    "Bees make honey from nectar.",
    "A spider walks on eight legs.",
    "Water freezes at zero degrees.",
    "The moon circles our planet.",
    "Bread needs flour and yeast.",
    "Owls hunt mostly after dark.",
    "Violins have four strings.",
]
OFF = [
    f"{word} is something that I would rather not discuss with you today." for word in "Qa Zb Xc Jd Ke Vf Wg Yh".split()
]


def study(references=GOLD, finish="stop", **arms):
    write(
        "p.jsonl", [{"id": f"q{n}", "prompt": f"Question {n}?", "reference": gold} for n, gold in enumerate(references)]
    )
    for arm, texts in arms.items():
        write(f"{arm}.jsonl", [{"id": f"q{n}", "text": text, "finish": finish} for n, text in enumerate(texts)])
    return {"name": "s", "arms": {arm: f"file:{arm}.jsonl" for arm in arms}, "sets": {"single": {"prompts": "p.jsonl"}}}


def test_the_score_is_chrf_3_without_case_or_punctuation():
    assert reference_score("**BORE da**", "Bore, da!", []) == reference_score("?", "?", []) == 1
    assert reference_score("", "Bore da", ["empty"]) == reference_score("xyz", "Bore da", []) == 0
    precision = (2 / 4 + 1 / 3) / 2
    assert reference_score("abcd", "ab", []) == pytest.approx(10 * precision / (9 * precision + 1))


@pytest.mark.parametrize("flag", ["loop", "echo", "same_reply", "empty", "wrong_language", "corrupt", "truncated"])
def test_a_reply_that_is_no_answer_keeps_a_tenth(flag):
    assert reference_score("Bore da", "Bore da", [flag]) == (1 if flag in ("corrupt", "truncated") else 0.1)


def test_references_name_a_winner_with_no_judge():
    results = evalkit.run(study([*GOLD, None], off=[*OFF, "No."], gold=[*GOLD, "Yes."]))
    assert results.verdict[0] == (
        "gold is closer to your references than off: it won 8, tied 0 and lost 0 of 8 prompts."
    )
    found = results.summary["sets"]["single"]
    assert found["arms"]["gold"]["reference"]["score"].items() >= {"mean": 1, "n": 8, "missing": 0}.items()
    assert found["arms"]["gold"]["reference"]["bits_per_byte"] is None
    assert results.reference_pairs[["a", "wins", "losses", "winner"]].values.tolist() == [["off", 0, 8, "gold"]]
    assert [row["reference_score"] for row in rows("results/s/outputs.jsonl")][9:] == [1] * 8 + [None]
    cli("card", "s", "README.md")
    assert "closer to your references" in read("reports/s.md") and "closer to the references" in read("README.md")
    assert "| off vs gold | 0–0–8 |" in read("reports/s.md")


def test_a_set_without_references_says_nothing_of_them():
    found = evalkit.run(study([None] * 8, a=GOLD, b=OFF)).summary["sets"]["single"]
    assert found["reference_pairs"] == [] and found["arms"]["a"]["reference"] is None
    assert "### References" not in read("reports/s.md") and "Wording shared" not in read("reports/s.md")


def test_the_verdict_says_what_else_could_explain_a_lead():
    assert "Length could explain" in evalkit.run(study(a=GOLD, b=[text[:12] for text in GOLD])).verdict[0]
    assert "Cut replies could explain" in evalkit.run(study(finish="length", a=GOLD, b=OFF)).verdict[0]


def test_the_verdict_says_when_the_judge_disagrees():
    ours, other = (evalkit.run(study(a=a, b=b)).figures.sets["single"] for a, b in [(GOLD, OFF), (OFF, GOLD)])
    for judged, disagrees in [(other, True), (ours, False)]:
        found = Finding("single", ours, "judge", judged.references.pairs[0], {"references": ours.references.pairs[0]})
        assert ("The references disagree, and favour a." in found.doubts()) == disagrees


def test_a_missing_reply_is_no_loss(server):
    written = study(gold=GOLD)
    written["arms"]["served"] = server.model("m-poor")
    refuse(server, lambda _, body: "Question 3" in json.dumps(body), 500, "broken")
    found = evalkit.run(written).summary["sets"]["single"]
    assert found["reference_pairs"][0].items() >= {"wins": 7, "missing": 1, "winner": None}.items()
    assert found["arms"]["served"]["reference"]["score"].items() >= {"n": 7, "missing": 1}.items()


def test_references_that_are_not_the_users_are_not_called_theirs():
    written = study(a=GOLD, b=OFF)
    write("p.jsonl", [row | {"written_by": "a model"} for row in rows("p.jsonl")])
    assert "a is closer to the references than b" in evalkit.run(written).verdict[0]


def test_bits_per_byte_follow_the_messages_of_generation_in_one_load(llama, monkeypatch):
    seen, loads, serve = [], [], Transformers.serve

    def spy(self, feed):
        loads.append(self)
        for call, result in serve(self, feed):
            seen.append((call.request, result))
            yield call, result

    monkeypatch.setattr(Transformers, "serve", spy)
    turns = [
        {"prompt": "A", "reference": "Dŵr"},
        {"prompt": "B", "reference": "Tân"},
        "C",
        {"prompt": "D", "reference": "x"},
    ]
    write("p.jsonl", [{"turns": turns}])
    sets = {"chat": {"prompts": "p.jsonl", "system": "Be kind.", "settings": {"max_tokens": 2}}}
    written = {"name": "s", "arms": {"a": {"model": f"hf:{llama}", "system": "Be brief."}}, "sets": sets}
    found = evalkit.run(written).summary["sets"]["chat"]["arms"]["a"]["reference"]
    (first, one), (second, two) = [(request, result) for request, result in seen if isinstance(request, Score)]
    assert len(loads) == 1 and first.prompt == next(r.prompt for r, _ in seen if isinstance(r, Generate))
    assert second.prompt == (*first.prompt, Message("assistant", "Dŵr"), Message("user", "B"))
    assert found["bits_per_byte"]["mean"] == pytest.approx(-(one.logprobs[0] + two.logprobs[0]) / math.log(2) / 8)

    with Store.writable(STORE) as store:
        earlier = Run.load(store, "s").model_dump(mode="json")
        del earlier["sets"]["chat"]["references"]
        store.put("run", "s", earlier)
    assert evalkit.rebuild("s").summary["sets"]["chat"]["arms"]["a"]["reference"] == found | {"bits_per_byte": None}


def test_the_questions_own_words_earn_nothing_in_an_open_answer_but_count_in_a_choice():
    prompt = "Why do volcanoes erupt so violently?"
    reference = "Volcanoes erupt violently because gas that is trapped in sticky magma expands all at once."
    restated, answered = "Volcanoes erupt so violently, they do.", "Trapped gas."
    assert reference_score(restated, reference, []) > reference_score(answered, reference, [])
    assert reference_score(restated, reference, [], prompt) < reference_score(answered, reference, [], prompt)
    assert reference_score(reference, reference, [], prompt) == 1
    choice, right = "Is the capital Cardiff or Swansea?", "I would say it is Cardiff."
    assert reference_score("I would say it is Swansea.", right, [], choice) < reference_score(right, right, [], choice)


def test_two_replies_that_answer_nothing_tie():
    looping = [f"{text.split()[0]} and so " * 30 for text in GOLD]
    (pair,) = evalkit.run(study(a=looping, b=[""] * 8)).summary["sets"]["single"]["reference_pairs"]
    assert (pair["ties"], pair["winner"]) == (8, None)


def test_a_loop_that_is_cut_casts_no_doubt_on_its_loss():
    written = study(a=GOLD, b=[f"{text.split()[0]} and so " * 30 for text in GOLD])
    write("b.jsonl", [row | {"finish": "length"} for row in rows("b.jsonl")])
    assert evalkit.run(written).verdict[0].endswith("of 8 prompts.")
