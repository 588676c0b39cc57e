"""A study from its file to its results, against the loopback server."""

import asyncio
import json
import subprocess
import sys
from pathlib import Path

import pytest

import evalkit
from tests import scripted
from tests.conftest import cli, cli_json, questions, read, rows, served_study, write
from tests.loopback import Said


def test_results_follow_the_design(server):
    chat = {"prompts": "en/chat", "limit": 6}
    served_study(server, judge="claude-opus-5-6", sets={"single": {"prompts": "en/single", "limit": 40}, "chat": chat})
    assert "reports/study.md" in cli("run", "study.yaml").stdout

    summary = json.loads(read("results/study/summary.json"))
    single, chat = summary["sets"]["single"], summary["sets"]["chat"]
    task = single["arms"]["m-good"]["scores"]["task"]
    assert (task["mean"], task["high"], task["n"], task["missing"]) == (5, 5, 40, 0)
    assert 4.6 < task["low"] < 5
    assert single["arms"]["m-good"].keys() >= {"in_language", "collapses", "by_category", "by_lang", "flags"}
    (pair,) = single["pairs"]
    assert [pair[key] for key in ("a", "b", "wins", "ties", "losses", "win_rate")] == ["m-good", "m-poor", 40, 0, 0, 1]
    assert pair["p"] == pytest.approx(2 * 0.5**40)
    assert (chat["pairs"][0]["wins"], len(chat["pairs"][0]["by_turn"])) == (6, 14)
    assert summary["judge"]["trusted"] is True

    outputs = rows("results/study/outputs.jsonl")
    assert len(outputs) == 2 * (40 + 6 * 14)
    assert outputs[0].keys() >= {"set", "arm", "id", "turn", "text", "finish", "flags"}
    assert {row["reason"] for row in rows("results/study/scores.jsonl")} == {"A scripted reason."}
    assert "m-good is better than m-poor: it won 40, tied 0 and lost 0" in read("reports/study.md")


def test_each_arm_keeps_its_own_history(server):
    write("chat.jsonl", [{"turns": ["One?", {"prompt": "Two?", "context": "Notes."}]}])
    served_study(server, judge=None, sets={"chat": {"prompts": "chat.jsonl", "system": "Shared."}})
    cli("run", "study.yaml")
    for model, level in (("m-good", 5), ("m-poor", 2)):
        last = [body for body in server.calls if body["model"] == model][-1]
        assert [m["content"] for m in last["messages"]] == [
            "Shared.",
            "One?",
            scripted.answer(level, "One?"),
            "Notes.\n\nTwo?",
        ]


def test_a_second_run_and_renamed_arms_make_no_call(server):
    study = served_study(server, arms=("m-good", "m-poor", "mixed"))
    cli("run", "study.yaml")
    calls, files = len(server.calls), {path: path.read_bytes() for path in Path().glob("re*/**/*.*")}
    cli("run", "study.yaml")
    assert files == {path: path.read_bytes() for path in files}
    write("study.yaml", study | {"arms": {f"new {n}": arm for n, arm in enumerate(reversed(study["arms"].values()))}})
    cli("run", "study.yaml")
    assert len(server.calls) == calls


def test_only_the_calls_that_an_edit_affects_are_made_again(server):
    study = served_study(server, count=4)
    cli("run", "study.yaml")
    levels = dict.fromkeys(range(1, 6), "Some level")
    write(
        "mine.yaml", {"compare": "Which is kinder?", "criteria": {"kindness": {"question": "Kind?", "levels": levels}}}
    )
    study["sets"]["single"]["rubric"] = "mine.yaml"
    server.calls.clear()
    cli("run", write("study.yaml", study))
    assert server.calls == server.judge_calls != []

    study["sets"]["single"]["settings"] = {"seed": 5}
    server.calls.clear()
    cli("run", write("study.yaml", study))
    assert (len(server.calls), server.judge_calls) == (8, [])


def test_adding_an_arm_changes_no_other_mean_and_pays_only_for_itself(server):
    sets = {"single": {"prompts": "en/single"}}
    served_study(server, sets=sets)
    before = cli_json("run", "study.yaml")["sets"]["single"]["arms"]
    server.calls.clear()
    served_study(server, arms=("m-good", "m-poor", "m-fair"), sets=sets)
    after = cli_json("run", "study.yaml")["sets"]["single"]
    assert {arm: after["arms"][arm] for arm in before} == before
    assert len(server.calls) == 150 * (1 + 1 + 2 * 2)
    assert [entry["arm"] for entry in after["ratings"]] == ["m-good", "m-fair", "m-poor"]


def test_a_baseline_limits_the_pairs(server):
    served_study(server, arms=("m-good", "m-poor", "m-fair"), baseline="m-poor")
    pairs = cli_json("run", "study.yaml")["sets"]["single"]["pairs"]
    assert [(pair["a"], pair["b"]) for pair in pairs] == [("m-good", "m-poor"), ("m-fair", "m-poor")]
    assert pairs[0]["p_adjusted"] == pytest.approx(2 * pairs[0]["p"])


def test_report_needs_only_the_store(server):
    served_study(server)
    cli("run", "study.yaml")
    written = {path: path.read_bytes() for path in [*Path("results/study").iterdir(), *Path("reports").rglob("*.*")]}
    for path in [*written, Path("prompts.jsonl")]:
        path.unlink()
    server.shutdown()
    cli("report", "study.yaml")
    assert written == {path: path.read_bytes() for path in written}


def test_reasoning_is_stored_apart_and_never_judged(server):
    server.arm = lambda model, messages: (
        f"<think>SECRET</think>\n{scripted.arm(model, messages)}"
        if "good" in model
        else Said("", cut=True, reasoning="SECRET")
    )
    served_study(server)
    arms = cli_json("run", "study.yaml")["sets"]["single"]["arms"]
    assert "SECRET" not in json.dumps(server.judge_calls)
    assert {(row["reasoning"], "SECRET" in row["text"]) for row in rows("results/study/outputs.jsonl")} == {
        ("SECRET", False)
    }
    assert (arms["m-poor"]["flags"]["empty"], arms["m-good"]["scores"]["task"]["mean"]) == (8, 5)


def test_python_gives_data_frames_even_inside_an_event_loop(server):
    async def as_in_a_notebook():
        return evalkit.run(served_study(server), out="elsewhere")

    results = asyncio.run(as_in_a_notebook())
    assert results.complete and results.report == Path("elsewhere/reports/study.md")
    assert results.scores.groupby("arm").score.mean().to_dict() == {"m-good": 5, "m-poor": 2}
    assert (len(results.outputs), list(results.pairs.wins), set(results.verdicts.winner)) == (16, [8], {"a"})


def test_input_paths_start_from_the_study_and_outputs_from_here():
    write("deep/p.txt", "One?\nTwo?\n")
    write("deep/r.csv", "id,text\n1,First\n2,Second\n")
    cli("run", write("deep/s.yaml", {"arms": {"old": "file:r.csv"}, "sets": {"one": "p.txt"}}))
    assert [row["text"] for row in rows("results/s/outputs.jsonl")] == ["First", "Second"]


@pytest.mark.parametrize("lang", ["cy", "hy", "ne", "en"])
def test_compare_needs_nothing_but_flags(server, lang):
    models = [json.dumps(server.model(name)) for name in ("m-good", "m-poor")]
    summary = cli_json("compare", *models, "--lang", lang, "--limit", 12, "--judge", json.dumps(server.model("judge")))
    assert {name: own["n"] for name, own in summary["sets"].items()} == {"single": 12, "chat": 2} | (
        {} if lang == "en" else {"english": 12}
    )
    assert len(summary["sets"]["single"]["arms"]["m-good"]["by_category"]) == 12
    assert "model-written" in read(f"reports/m-good-vs-m-poor-{lang}.md")
    calls = len(server.calls)
    cli("run", f"m-good-vs-m-poor-{lang}.yaml")
    assert len(server.calls) == calls


def test_compare_keeps_an_edited_study_and_finds_files_from_out():
    for name in ("a", "b"):
        write(f"{name}.jsonl", [{"id": "q0", "text": name}])
    edited = write("out/a-vs-b-en.yaml", "# mine")
    cli("compare", "file:a.jsonl", "file:b.jsonl", "--prompts", questions(1), "--judge", "none", "--out", "out")
    assert read(edited) == "# mine"
    assert len(rows("out/results/a-vs-b-en-2/outputs.jsonl")) == 2


@pytest.mark.parametrize(
    ("keys", "judge"),
    [(["ANTHROPIC", "OPENAI"], "anthropic:claude-opus-5-6"), (["OPENAI"], "openai:gpt-6"), ([], "hf:HuggingFaceTB")],
)
def test_init_chooses_a_judge_and_says_which(monkeypatch, keys, judge):
    for name in keys:
        monkeypatch.setenv(f"{name}_API_KEY", "secret")
    assert judge in cli("init").stderr
    assert judge in read("study.yaml") and "secret" not in read("study.yaml")
    assert "there already" in cli("init", status=2).stderr


def test_init_starts_an_editable_set_for_another_language():
    assert "Rewrite them in Basque" in cli("init", "--lang", "Basque").stderr
    assert {row["lang"] for row in rows("prompts-eu.jsonl")} == {"eu"}
    assert cli_json("run", "study.yaml", "--dry-run")["stages"][0]["calls"] == 40


def test_help_and_api_runs_import_nothing_heavy(server):
    served_study(server)
    code = """
import sys
from evalkit.cli import main
assert not {"numpy", "pydantic", "jinja2"} & sys.modules.keys()
main(["run", "study.yaml"], standalone_mode=False)
assert not {"ray", "torch", "pandas", "anthropic", "lm_eval"} & sys.modules.keys()
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_changed_study_does_not_get_the_old_runs_figures(server):
    study = served_study(server, count=2)
    cli("run", "study.yaml")
    write("study.yaml", study | {"judge": server.model("judge", concurrency=2)})
    cli("report", "study.yaml")
    questions(3)
    assert "differs in its prompts" in cli("card", "study.yaml", "README.md", status=2).stderr
    Path("prompts.jsonl").unlink()
    cli("report", "study.yaml")
    write("study.yaml", study | {"baseline": "m-good"})
    assert "differs in its baseline" in cli("report", "study.yaml", status=2).stderr
    cli("report", "study")


def test_a_run_and_a_card_never_overwrite_an_input(server):
    study = served_study(server, judge=None, count=2)
    cli("run", "study.yaml")
    assert "not a model card" in cli("card", "study.yaml", "study.yaml", status=2).stderr
    write("study.yaml", study | {"arms": {"old": {"model": "file:results/study/outputs.jsonl", "arm": "m-good"}}})
    assert "would overwrite" in cli("run", "study.yaml", status=2).stderr


def test_replies_too_short_to_tell_are_not_called_in_language(server):
    server.arm = lambda model, messages: "No Welsh, sorry."
    served_study(server, judge=None, count=3, sets={"single": {"prompts": "prompts.jsonl", "lang": "cy"}})
    arm = cli_json("run", "study.yaml")["sets"]["single"]["arms"]["m-good"]
    assert (arm["in_language"], arm["language_undetermined"], arm["flags"]["wrong_language"]) == (None, 3, 0)


def test_a_question_given_back_is_not_a_right_fact(server):
    server.arm = lambda model, messages: "Cardiff." if "good" in model else messages[-1]["content"]
    asked = write("facts.jsonl", [{"prompt": "Is the capital of Wales Cardiff or Bangor?", "expect": "Cardiff"}])
    served_study(server, judge=None, sets={"single": str(asked)})
    assert list(evalkit.run("study.yaml").outputs.facts) == [True, False]
