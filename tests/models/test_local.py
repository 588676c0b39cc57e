import pytest

from tests.conftest import cli, cli_json, questions, read, rows, write
from tests.models.studies import SAMPLED, replies, short_chats, study

ENGINES = ["hf", "gguf"]


@pytest.mark.parametrize("arm", ENGINES, indirect=True)
def test_sampled_replies_depend_on_seed_and_prompt_alone(arm):
    first = replies(arm, limit=12, out="a", **SAMPLED).set_index("id").text
    replies(arm, limit=12, out="again", **SAMPLED)
    assert read("a/results/store.jsonl") == read("again/results/store.jsonl")
    alone = replies(arm, limit=5, out="b", top={"batch_size": 1}, **SAMPLED).set_index("id").text
    assert alone.to_dict().items() <= first.to_dict().items()
    assert list(replies(arm, limit=12, out="c", **SAMPLED | {"seed": 2}).text) != list(first)


@pytest.mark.parametrize("arm", ENGINES, indirect=True)
def test_a_turn_that_does_not_fit_is_an_error_and_never_a_cut(arm):
    failed = cli("run", write("s.yaml", study({"model": arm, "context": 200}, short_chats(1))), status=3)
    assert "does not fit the context of 200" in failed.stderr
    assert 0 < len(rows("results/s/outputs.jsonl")) < 14


@pytest.mark.parametrize("arm", ENGINES, indirect=True)
def test_a_local_judge_always_gives_a_reading(arm):
    write("a.jsonl", [{"id": f"q{n}", "text": f"Answer number {n} is here."} for n in range(3)])
    write("b.jsonl", [{"id": f"q{n}", "text": "No."} for n in range(3)])
    top = {"arms": {"a": "file:a.jsonl", "b": "file:b.jsonl"}, "judge": arm}
    summary = cli_json("run", write("s.yaml", study(None, questions(3), top=top)))
    figures = summary["sets"]["set"]
    assert (
        figures["pairs"][0]["n"],
        figures["arms"]["a"]["scores"]["task"]["n"],
        summary["judge"]["overall"]["n"],
    ) == (3, 3, 12)
