import json
import re
import shutil
from pathlib import Path

import pytest

import evalkit
from tests.conftest import ROOT, STORE, cli, cli_json, questions, read, refuse, rows, served_study, spawn, write
from tests.loopback import KEY
from tests.publishing.folders import EVAL, all_text, edit, files, publish, vote, with_new_checksums


def test_a_folder_holds_one_study_and_verifies_on_its_own(server, tmp_path_factory, monkeypatch):
    other = {"set": str(write("other.txt", "A confidential question?\n"))}
    served_study(server, arms=("hidden-good", "hidden-poor"), name="unreleased", sets=other)
    cli("run", "study.yaml")
    vote("study.yaml", "Somebody Else")
    served_study(server, judge="gpt-judge")
    cli("run", "study.yaml")
    vote("study.yaml", "Siân Bloggs", "Dai")
    local = cli_json("report", "study.yaml")
    cli("publish", "study.yaml", EVAL)

    expected = "report.md summary.json outputs.jsonl scores.jsonl replies.html study.yaml prompts-1.jsonl votes.jsonl"
    assert set(expected.split()) < files().keys()
    links = [link for link in re.findall(r"\]\(([^)#]+)", read(EVAL / "report.md")) if "://" not in link]
    assert "replies.html" in links and set(links) <= files().keys()
    summary = json.loads(read(EVAL / "summary.json"))
    assert (summary["name"], summary["sets"]) == ("study", local["sets"])
    assert {row["reviewer"] for row in rows(EVAL / "votes.jsonl")} == {"reviewer 1", "reviewer 2"}
    private = ["confidential", "hidden-", "unreleased", "somebody", "bloggs", "1798765432", KEY, "LOOPBACK_KEY"]
    assert [word for word in [*private, str(Path.cwd())] if word.lower() in all_text().lower()] == []
    lines = rows(EVAL / "store.jsonl")
    (run,) = (line["value"] for line in lines if line["type"] == "run")
    assert [line["key"] for line in lines if "key" in line] == list(run["used"])
    assert {line["type"] for line in lines} == {"evalkit-store", "reply", "run", "vote"}

    elsewhere, before = shutil.copytree(EVAL, tmp_path_factory.mktemp("elsewhere") / "copy"), files()
    monkeypatch.chdir(elsewhere.parent)
    server.calls.clear()
    shown = cli("verify", "copy").stdout
    assert "This proves" in shown and "forge" in shown and "tokens and cost" in shown
    assert (files(elsewhere), list(Path().iterdir()), server.calls) == (before, [Path("copy")], [])


def test_publishing_again_is_repeatable_and_touches_only_its_own_files(server):
    study = publish(server, sets={"one": questions(8), "two": questions(8)})
    first = files()
    write(EVAL / "notes.md", "Mine.")
    cli("publish", "study", EVAL)
    # Another process orders its sets and hashes in another way.
    with spawn("publish", "study", "again") as process:
        assert process.wait() == 0
    assert files() == first | {"notes.md": b"Mine."} and files("again") == first

    write(EVAL / "rubric-2.yaml", "Mine now.")
    write("study.yaml", study | {"sets": {"one": "prompts.jsonl"}})
    cli("run", "study.yaml")
    cli("publish", "study.yaml", EVAL)
    cli("publish", "study.yaml", "fresh")
    assert "prompts-2.jsonl" in first
    assert files() == files("fresh") | {"notes.md": b"Mine.", "rubric-2.yaml": b"Mine now."}


def test_a_file_that_is_not_ours_is_never_overwritten(server):
    publish(server, judge=None, count=2)
    for name in ("report.md", "manifest.json"):
        folder = write(f"taken-{name}/{name}", "Mine.").parent
        assert name in cli("publish", "study", folder, status=2).stderr
        assert files(folder) == {name: b"Mine."}
    store = read(STORE)
    assert "store.jsonl" in cli("publish", "study", "results", status=2).stderr and read(STORE) == store
    assert "is a file" in cli("publish", "study", "study.yaml", status=2).stderr

    (EVAL / "report.md").unlink()
    (EVAL / "report.md").symlink_to(write("mine.md", "Mine.").resolve())
    cli("publish", "study", EVAL, status=2)
    (EVAL / "report.md").unlink()
    edit("manifest.json", '"report.md"', '"../mine.md"')
    cli("publish", "study", EVAL, status=2)
    assert read("mine.md") == "Mine."


def test_another_study_needs_its_own_folder(server):
    publish(server, judge=None, count=2)
    served_study(server, judge=None, count=2, name="second")
    cli("run", "study.yaml")
    assert "published study 'study'" in cli("publish", "second", EVAL, status=2).stderr


@pytest.mark.parametrize(("name", "trusted"), [("study", "cost"), ("suite", "lm-eval"), ("gate", "file sizes")])
def test_a_store_of_version_1_is_published_without_what_it_should_not_hold(name, trusted):
    shutil.copytree(ROOT / "tests/fixtures/version-1", "results")
    text = read(STORE).replace("127.0.0.1:46085", "jos-account.example.org").replace('_by":"llamacpp', '_by":"org-jos')
    text = text.replace('"hf:tiny"', '"hf:/home/jos/tiny"').replace('"prompts.jsonl"', '"/home/jos/prompts.jsonl"')
    problem = '"problems":["1 failed call: HTTP 400: org-jos is suspended"],"version":"0.1.0"'
    write(STORE, text.replace('"version":"0.1.0"', problem) if name == "study" else text)
    with_new_checksums(STORE)
    cli("publish", name, EVAL)
    assert trusted in cli("verify", EVAL).stdout
    assert "jos" not in all_text() and '"reviewer":"fixture"' not in all_text()
    assert len(rows(EVAL / "votes.jsonl")) == 9 if name == "study" else "…/tiny" in all_text()


def test_an_arm_that_is_named_after_a_path_is_not_published(server):
    write("study.yaml", {"arms": {"/home/jo/final": server.model("m-good")}, "sets": {"set": questions(1)}})
    cli("run", "study.yaml")
    assert "another name" in cli("publish", "study", EVAL, status=2).stderr and not EVAL.exists()


def test_an_incomplete_run_is_published_as_such_and_a_lost_result_is_not(server):
    refuse(server, lambda number, body: "number 1?" in str(body), 400, "org-Zq81 is suspended")
    served_study(server, judge=None, count=2)
    cli("run", "study.yaml", status=3)
    assert "incomplete" in cli("publish", "study", EVAL).stderr
    assert evalkit.verify(EVAL).ok and not json.loads(read(EVAL / "summary.json"))["complete"]
    assert "Zq81" not in all_text()
    assert "without m-good's reply to 'q1'" in cli("compare", "m-good=file:eval", status=2).stderr
    write(STORE, "".join(line for line in read(STORE).splitlines(True) if '"type":"reply"' not in line))
    assert "Run it again" in cli("publish", "study", EVAL, status=2).stderr


def test_results_of_python_objects_are_published():
    results = evalkit.compare({"loud": lambda messages: messages[-1]["content"].upper()}, ["Un?", "Dau?"], judge=None)
    assert evalkit.verify(evalkit.publish(results, "deep/eval")).ok
    assert [row["text"] for row in rows("deep/eval/outputs.jsonl")][:2] == ["UN?", "DAU?"]
