import json
import subprocess
import sys

import pytest

from tests.conftest import cli, cli_json, questions, read, rows, served_study, write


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


def test_own_prompts_get_an_english_set_for_the_arms_that_can_answer(server):
    write("old.jsonl", [{"id": "q0", "text": "Bawo ni"}])
    models = [json.dumps(server.model(name)) for name in ("m-good", "m-poor")]
    flags = ["--prompts", questions(1), "--judge", "none", "--lang"]
    english = cli_json("compare", *models, "file:old.jsonl", *flags, "yo")["sets"]["english"]
    assert english["n"] == 20 and list(english["arms"]) == ["m-good", "m-poor"]
    assert list(english["arms"]["m-good"]["by_lang"]) == ["en"]
    assert list(cli_json("compare", *models, *flags, "en")["sets"]) == ["single"]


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
    assert "Rewrite them in Tigrinya" in cli("init", "--lang", "Tigrinya").stderr
    assert {row["lang"] for row in rows("prompts-ti.jsonl")} == {"ti"}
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
