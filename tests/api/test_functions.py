"""The Python functions, with arms that need no model."""

import inspect
import json
import subprocess
import sys
from pathlib import Path

import pytest

import evalkit
from evalkit import InputError
from evalkit.study.default_judge import HOSTED_JUDGES
from tests.conftest import cli, cli_json, published, questions, read

PROMPTS = [f"What about topic number {n}?" for n in range(4)]


def echo(messages):
    return f"You asked me this: {messages[-1]['content']}"


def alone(function=echo, prompts=PROMPTS, **more):
    return evalkit.compare({"mine": function}, prompts=prompts, lang="en", **{"judge": None} | more)


def test_a_function_is_asked_anew_and_the_judge_is_not_paid_twice(server):
    said, asked = ["It is a fine topic."], []

    def mine(messages):
        asked.append(messages)
        return said[0]

    def run():
        return evalkit.compare({"mine": mine, "served": server.model("m-good")}, PROMPTS, "en", server.model("judge"))

    first, paid = run(), len(server.calls)
    assert first.complete and len(first.verdicts) == 4 and asked[0] == [{"role": "user", "content": PROMPTS[0]}]
    assert run().complete and len(asked) == 8 and len(server.calls) == paid
    said[0] = "It is another topic."
    outputs = run().outputs
    assert set(outputs[outputs.arm == "mine"].text) == set(said) and len(server.calls) > paid
    assert "it is a function, which chooses its own settings" in read(first.report)


def test_a_function_gets_its_own_history():
    seen = []
    alone(lambda messages: seen.append(messages) or "Yes.", [{"system": "Be brief.", "turns": ["One?", "Two?"]}])
    assert [message["content"] for message in seen[1]] == ["Be brief.", "One?", "Yes.", "Two?"]


def test_an_exception_is_a_missing_reply_that_leaks_nothing():
    def flaky(messages):
        if "2" in messages[0]["content"]:
            raise ValueError("key sk-secret in /home/ann/x.py")
        return "Fine."

    results = alone(flaky)
    assert not results.complete and "it raised ValueError" in read(results.report)
    assert "sk-secret" not in published() and "/home/ann" not in published()


async def later(messages):
    return "Hello"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: alone(lambda messages: None), "must return the reply as a string, not NoneType"),
        (lambda: alone(later), "is async"),
        (lambda: alone(3), "The arm 'mine' is a int"),
        (lambda: alone("function:mine"), "Pass it to evalkit.compare"),
        (lambda: evalkit.compare([echo]), "must map names to models"),
        (lambda: alone(prompts=[]), "^prompts has no rows"),
        (lambda: alone(prompts=["Hi", object()]), "^prompts, item 2"),
        (lambda: alone(prompts={"train": PROMPTS}), "one split of a dataset"),
        (lambda: alone(max_tokens=0), "'max_tokens' must be"),
        (lambda: alone(judge=echo), "A judge must be named"),
        (lambda: alone((object(), object()), ray="local"), "Ray's workers cannot reach"),
        (lambda: evalkit.gate("hf:a", []), "one candidate"),
        (lambda: evalkit.check(["Hi"], lang="no such language"), "^lang: "),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


ALPACA = [{"instruction": "Add these.", "input": "1, 2", "output": "3"}]


def dataset(rows):
    import datasets

    return datasets.Dataset.from_list(rows)


def frame(rows):
    import pandas

    return pandas.DataFrame(rows)


@pytest.mark.parametrize("kind", [list, dataset, frame])
@pytest.mark.parametrize(
    "rows",
    [ALPACA, [{"conversations": [{"from": "human", "value": "Add these.\n\n1, 2"}, {"from": "gpt", "value": "3"}]}]],
)
def test_rows_are_read_as_in_a_file(kind, rows):
    results = alone(lambda messages: "3" if messages[0]["content"] == "Add these.\n\n1, 2" else "No", kind(rows))
    assert list(results.outputs.reference_score) == [1]


def test_a_run_needs_neither_its_objects_nor_a_path_later(tmp_path):
    results = alone()
    report = read(results.report)
    assert results.verdict[0] in repr(results) and "mine-en.md" in results._repr_markdown_()
    results.report.unlink()
    cli("report", "mine-en")
    assert read(results.report) == report and "given in Python" in report
    cli("card", "mine-en", "README.md")
    assert not evalkit.card(results) and evalkit.card("mine-en", "other.md") and read("other.md") == read("README.md")
    assert [leak for leak in (" at 0x", "<function", str(tmp_path.parent), "prompts.json") if leak in published()] == []


def test_the_judge_is_chosen_as_on_the_command_line(server, monkeypatch):
    assert evalkit.compare({"mine": echo}, PROMPTS).summary["judge"]["models"] == []
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    monkeypatch.setitem(HOSTED_JUDGES, "OPENAI_API_KEY", json.dumps(server.model("judge")))
    assert alone().complete and not server.calls
    assert "openai:judge" in evalkit.compare({"mine": echo}, PROMPTS, "en").summary["judge"]["models"][0]
    assert server.calls


def test_one_model_alone_on_the_command_line(server):
    flags = ["compare", json.dumps(server.model("m-good")), "--prompts", questions(4), "--lang", "en"]
    assert "There is no judge" in cli(*flags).stderr
    judged = cli_json(*flags, "--judge", json.dumps(server.model("judge")))["sets"]["single"]
    assert judged["arms"]["m-good"]["scores"] and not judged["pairs"]


def test_check_takes_a_list_or_a_file():
    texts = ["The weather is fine today, and we will go for a walk.", "and again " * 60]
    Path("replies.txt").write_text("\n".join(texts))
    for replies in (texts, Path("replies.txt")):
        assert ["loop" in flags for flags in evalkit.check(replies, "English")["flags"]] == [False, True]


def test_gate(llama, llama_gguf):
    results = evalkit.gate(f"hf:{llama}", f"same=gguf:{llama_gguf}", prompts=PROMPTS, max_tokens=4, max_kl=1e-12)
    assert results.gate_verdicts == {"same": "fail"}
    assert evalkit.card(results) and "same" in read("README.md")


@pytest.mark.parametrize("order", ["import evalkit; evalkit.gate; {all}", "import evalkit; {all}"])
def test_no_submodule_shadows_a_function(order):
    everything = (
        "import pkgutil; [__import__(f'evalkit.{m.name}') for m in pkgutil.iter_modules(evalkit.__path__) if m.ispkg]"
    )
    check = "; assert all(callable(getattr(evalkit, name)) for name in evalkit.__all__)"
    subprocess.run([sys.executable, "-c", order.format(all=everything) + check], check=True)


def test_every_public_function_shows_its_signature():
    public = [getattr(evalkit, name) for name in evalkit.__all__]
    signatures = {one.__name__: inspect.signature(one) for one in public if inspect.isfunction(one)}
    assert list(signatures["check"].parameters) == ["replies", "lang", "sample"]
