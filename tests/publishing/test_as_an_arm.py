import json
import shutil
from pathlib import Path

import pytest
import yaml

from evalkit.study import builtin
from evalkit.study.prompts import read_prompts
from tests.conftest import cli, cli_json, questions, read, rows, write
from tests.publishing.folders import EVAL, edit, publish

SETTINGS = {"temperature": 0.7, "max_tokens": 200}
ARM = {"model": "file:eval/", "arm": "m-good"}


def not_matched(server, entry, theirs=ARM, **options):
    arms = {"theirs": theirs, "mine": server.model("mine-poor", **options)}
    write("mine.yaml", {"arms": arms, "sets": {"set": {"prompts": "prompts.jsonl"} | entry}})
    return cli_json("run", "mine.yaml")["sets"]["set"]["not_matched"]


def test_one_command_compares_a_model_with_the_folder_alone(server, tmp_path_factory, monkeypatch):
    single = {"prompts": questions(8), "settings": SETTINGS, "system": "Be brief."}
    publish(server, sets={"single": single, "chat": {"prompts": "en/chat", "limit": 1}}, mask=["Cymro"])
    sent = [body for body in server.calls if body["model"] == "m-poor"]
    monkeypatch.chdir(shutil.copytree(EVAL, tmp_path_factory.mktemp("stranger") / "eval").parent)
    server.calls.clear()
    mine, judge = json.dumps(server.model("m-poor")), json.dumps(server.model("judge"))
    assert "m-good, m-poor" in cli("compare", mine, "file:eval/", status=2).stderr
    assert "m-good, m-poor" in cli("compare", mine, '{model: "file:eval/", arm: v9}', status=2).stderr

    summary = cli_json("compare", "m-good=file:eval/", f"mine={mine}", "--judge", judge, "--name", "new", "--out", "o")
    asked = [body for body in server.calls if body not in server.judge_calls]
    assert sorted(map(json.dumps, asked)) == sorted(map(json.dumps, sent))
    assert [found["not_matched"] for found in summary["sets"].values()] == [{}, {}]
    assert summary["sets"]["single"]["pairs"][0]["wins"] == 8
    assert "openai:m-good" in read("o/reports/new.md") and yaml.safe_load(read("o/new.yaml"))["mask"] == ["Cymro"]
    theirs = [[row for row in rows(f"{at}/outputs.jsonl") if row["arm"] == "m-good"] for at in (EVAL, "o/results/new")]
    assert theirs[0] == theirs[1]
    shutil.rmtree(EVAL)
    assert cli_json("report", "new", "--out", "o") == summary


def test_only_what_really_differs_is_not_matched(server):
    publish(server, judge=None, sets={"single": {"prompts": questions(2), "settings": SETTINGS}})
    assert not_matched(server, {"settings": SETTINGS}) == {}
    gaps = not_matched(server, {"settings": {"max_tokens": 200}, "system": "Be kind."})
    assert gaps == {
        "theirs": [
            "it was published with temperature 0.7, and this set has 0.0",
            'it was published with system none, and this set has "Be kind."',
        ]
    }
    assert cli_json("run", "mine.yaml", "--dry-run")["not_matched"] == {"set": gaps}

    # Published once more, it still says how it was first made.
    cli("publish", "mine", "second")
    cli("verify", "second")
    assert not_matched(server, {"settings": SETTINGS}, {"model": "file:second", "arm": "theirs"}) == {}


def test_its_own_system_prompt_is_known(server):
    write("study.yaml", {"arms": {"v4": server.model("m-good", system="Be kind.")}, "sets": {"set": questions(2)}})
    cli("run", "study.yaml")
    cli("publish", "study", EVAL)
    assert not_matched(server, {}, "file:eval") == {"theirs": ["it has a system prompt of its own"]}
    assert not_matched(server, {}, "file:eval", system="Be kind.") == {}
    assert not_matched(server, {"system": "Be kind."}, "file:eval") == {}
    assert list(cli_json("compare", "file:eval", "--judge", "none")["arms"]) == ["v4"]


def test_replies_of_unknown_settings_stay_so(server):
    write("old.jsonl", [{"id": "q0", "text": "Yes."}])
    write("study.yaml", {"arms": {"old": "file:old.jsonl"}, "sets": {"set": questions(1)}})
    cli("run", "study.yaml")
    cli("publish", "study", EVAL)
    assert not_matched(server, {}, "file:eval") == {
        "theirs": ["its replies were made elsewhere, with unknown settings"]
    }


def test_of_two_sets_with_the_same_prompts_the_one_with_the_same_settings_is_taken(server):
    publish(server, judge=None, sets={"set": questions(2), "warm": {"prompts": questions(2), "settings": SETTINGS}})
    assert not_matched(server, {"settings": SETTINGS}) == {} == not_matched(server, {})


def test_other_prompts_and_an_edited_folder_are_refused_before_any_call(server):
    publish(server, judge=None, count=3)
    server.calls.clear()
    write("mine.yaml", {"arms": {"mine": server.model("new"), "theirs": ARM}, "sets": {"set": "prompts.jsonl"}})
    write("prompts.jsonl", read("prompts.jsonl").replace("number 1?", "number 1? Be brief."))
    shown = cli("run", "mine.yaml", status=2).stderr
    assert "was not asked q1 of" in shown and str(Path("eval/prompts-1.jsonl")) in shown
    edit("store.jsonl", '"text":"', '"text":"Forged. ')
    assert "has changed" in cli("run", "mine.yaml", status=2).stderr
    assert "none that 'evalkit publish' wrote" in cli("compare", "file:results", status=2).stderr
    assert server.calls == []


@pytest.mark.parametrize("name", builtin.prompt_sets())
def test_published_prompts_read_back_as_they_were(name):
    from evalkit.publishing.files import prompt_row
    from evalkit.study.spec import PromptSet

    items = read_prompts(builtin.prompt_sets()[name])
    prompts = PromptSet.model_construct(items=items, version="1")
    assert read_prompts(write("copy.jsonl", [prompt_row(item, prompts) for item in items])) == items
