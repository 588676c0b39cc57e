import asyncio
import json
from pathlib import Path

import pytest

import evalkit
from tests.conftest import cli, cli_json, questions, read, rows, served_study, write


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


def test_a_second_run_and_renamed_arms_make_no_call(server):
    study = served_study(server, arms=("m-good", "m-poor", "mixed"))
    cli("run", "study.yaml")
    calls, files = len(server.calls), {path: path.read_bytes() for path in Path().glob("re*/**/*.*") if path.is_file()}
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
