import os

import pytest

from evalkit.study.prompts import balanced, read_prompts
from tests.conftest import cli, cli_json, questions, read, served_study, spawn, write


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (("prompts: p", "promts: p"), "line 5 (sets.one.promts): unknown key. Did you mean 'prompts'?"),
        (("top_p: 1", "top_p: 7"), "line 6 (sets.one.settings.top_p): must be less than or equal to 1"),
        (("file:r.jsonl", "r.jsonl"), "line 2 (arms.m): 'r.jsonl' must start with one of hf:"),
        (("file:r.jsonl", "{model: 'hf:x', temperature: 1}"), "put them under a set's 'settings'"),
        (("sets:", "  m: file:r.jsonl\nsets:"), "line 3: the key 'm' appears twice"),
        (("sets:", "baseline: n\nsets:"), "there is no arm 'n'"),
        (("sets:", "name: ../up\nsets:"), "names the result files"),
        (("prompts.jsonl", "cy/singel"), "Did you mean 'cy/single'?"),
        (("prompts.jsonl", "more.txt"), "has no reply to 1, 2 of the set 'one'"),
        (("  one:", "\tone:"), "line 4: not valid YAML"),
    ],
)
def test_a_mistake_in_a_study_gets_one_message(change, message):
    questions(1), write("r.jsonl", [{"id": "q0", "text": "x"}]), write("more.txt", "a\nb\n")
    good = "arms:\n  m: file:r.jsonl\nsets:\n  one:\n    prompts: prompts.jsonl\n    settings: {top_p: 1}\n"
    (line,) = cli("run", write("s.yaml", good.replace(*change)), status=2).stderr.splitlines()
    assert message in line


def test_an_ascii_locale_changes_nothing():
    write("p.txt", "Ի՞նչ\n")
    write("r.csv", "id,text\n1,काठमाडौं\n")
    write("s.yaml", {"arms": {"dŵr": "file:r.csv"}, "sets": {"un": "p.txt"}})
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    with spawn("run", "s.yaml", env=ascii_only) as process:
        assert "dŵr" in process.communicate()[0] and process.returncode == 0
    assert "काठमाडौं" in read("results/s/outputs.jsonl")


def test_a_larger_limit_keeps_a_smaller_ones_items_and_stays_balanced():
    items = read_prompts(write("p.jsonl", [{"prompt": "x", "category": "abc"[n // 5]} for n in range(15)]))
    assert [item.category for item in balanced(items, 6)] == list("aabbcc")
    assert all(set(balanced(items, n)) < set(balanced(items, n + 1)) for n in range(1, 15))


def test_only_the_chosen_pairs_are_judged_and_other_arms_change_nothing(server):
    served_study(server, count=12)
    (alone,) = cli_json("run", "study.yaml")["sets"]["single"]["pairs"]
    served_study(server, ("m-poor", "m-good", "m-fair", "m-mixed"), count=12, pairs=[["m-good", "m-poor"]])
    assert cli_json("run", "study.yaml")["sets"]["single"]["pairs"] == [alone]
    sets = {"single": {"prompts": "prompts.jsonl", "pairs": [["m-fair", "m-good"]]}}
    served_study(server, ("m-poor", "m-good", "m-fair"), pairs=[["m-good", "m-poor"]], sets=sets)
    assert [pair["a"] for pair in cli_json("run", "study.yaml")["sets"]["single"]["pairs"]] == ["m-fair"]


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        (["m-good", "m-poor"], "two different arms in brackets"),
        ([["m-good", "m-good"]], "two different arms"),
        ([["m-good", "m-por"]], "Did you mean 'm-poor'?"),
        ([["m-good", "m-poor"], ["m-poor", "m-good"]], "there twice"),
    ],
)
def test_a_mistake_in_pairs_is_named(server, pairs, message):
    served_study(server, pairs=pairs)
    assert message in cli("run", "study.yaml", status=2).stderr
