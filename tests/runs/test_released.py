"""What users have stored stays theirs. A failure here means that a change would throw their results away."""

import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
from dataclasses import dataclass, fields, replace
from pathlib import Path

import pytest

from evalkit import calls
from evalkit.calls import Generate, Message, Recorded, Sampling, Score, ScoreText, Trace
from evalkit.models import registry
from evalkit.models.base import Workspace
from evalkit.study.spec import Settings
from evalkit.text import digest
from tests.conftest import ROOT, cli, cli_json, published, questions, read, refuse, rows, served_study, write
from tests.suites.tasks import task

RELEASE = "d3b87c4"
CHAT = (Message("system", "Ateb â dŵr."), Message("user", "Shwmae?"), Message("assistant", "Da."))
# Worked out with the first release. Never change one.
GOLDEN = [
    (Generate(CHAT, Sampling()), "4f7cfc86bd95e3b0a281ff1f7a3c2302"),
    (Generate("Raw", Sampling(0.3, 0.9, 40, 0.05, 1.05, 99, 7, True), ("\n",)), "8af35d37217bfa4e8ef88c9176787a37"),
    (Generate(CHAT, Sampling(), schema="{}"), "28eee2ef1aa483bf43ffb7342b236e1d"),
    (Score(CHAT, (" A", " B")), "189c8a128789b4f2ed44915b9b56fd13"),
    (Score("Raw", (" A",)), "db60c2771708ad547c69b384419d4d6e"),
    (ScoreText("Բարև"), "12ed635e2f2a23d87de2bafbc1c235cd"),
    (ScoreText("Բարև", overlap=False), "2937fb19599b6a447a18cafc91616054"),
    (Trace(CHAT, "नमस्ते", "reference"), "a54a5db49e7a45ded20896e7f7e6bc57"),
    (Recorded("Iawn.", "length"), "add5f8b3a7a9d7ed6d0f3fbe61499d00"),
]


@pytest.mark.parametrize(("request_", "key"), GOLDEN, ids=lambda value: type(value).__name__)
def test_the_key_of_each_kind_of_request(request_, key):
    from evalkit.keys import request_key

    assert request_key("model", request_) == key


def test_every_kind_of_request_has_a_golden_key():
    assert {type(request) for request, _ in GOLDEN} == set(calls.Request.__args__)


def test_a_new_field_changes_a_key_only_when_it_is_used(monkeypatch):
    from evalkit import keys

    @dataclass(frozen=True)
    class Later(Sampling):
        typical_p: float = 1.0

    monkeypatch.setitem(keys._RELEASED, Later, keys._RELEASED[Sampling])
    request, key = GOLDEN[0]
    assert keys.request_key("model", replace(request, sampling=Later())) == key
    assert keys.request_key("model", replace(request, sampling=Later(typical_p=0.9))) != key


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ({"model": "hf:m", "dtype": "float32"}, "b8d9094a0a45c9383e826aa44a60b63c"),
        ({"model": "gguf:m.gguf", "template": "alpaca"}, "6502281bd154074971fcbeb1510a36de"),
        ("openai:gpt-6.2-sol", "4f7a36247c43fd53f1c241c81c868d13"),
        ({"model": "anthropic:claude-opus-5-6", "effort": "low"}, "00689847e01d4b7ce560d2a3cfc58e07"),
        ("file:r.jsonl", "38821f11dc1c9b1ed8c272fb0cf52d8a"),
    ],
)
def test_the_identity_of_each_kind_of_model(written, expected):
    for name in ("m/config.json", "m/tokenizer.json", "m/tokenizer_config.json", "m/model.safetensors", "m.gguf"):
        write(name, "{}")
    fingerprint = registry.create(registry.parse(written), Workspace(Path(), Path())).fingerprint()
    # Without the library's version, which is meant to change it.
    assert digest(fingerprint | {"engine": fingerprint["engine"].split()[0]}) == expected


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """Runs a command with the first release's own code."""
    archive = (
        subprocess.run(["git", "archive", RELEASE], cwd=ROOT, capture_output=True) if shutil.which("git") else None
    )
    if not (archive and archive.stdout):
        pytest.skip(f"this copy has no commit {RELEASE}")
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")

    def command(*arguments, status=0):
        environment = os.environ | {"PYTHONPATH": str(folder)}
        done = subprocess.run([sys.executable, "-m", "evalkit", *arguments], env=environment, capture_output=True)
        assert done.returncode == status, done.stderr
        assert json.loads(read("results/store.jsonl").splitlines()[0])["version"] == 1

    return command


def with_later_columns(released_outputs):
    return [row | {"reference_score": None} for row in released_outputs]


def results_stored():
    return sum("key" in row for row in rows("results/store.jsonl"))


def test_a_run_on_the_first_releases_store_asks_for_nothing_again(released, server, llama, llama_gguf):
    shutil.copytree(llama, "tuned")
    write("tuned/metrics.json", '{"loss": 2}')
    write("chat.jsonl", [{"id": "c", "turns": ["One?", "Two?"]}])
    write("old.jsonl", [{"id": "c", "turn": n, "text": "Yes."} for n in (1, 2)] + [{"id": "q0", "text": "No."}])
    arms = {"hf": "hf:tuned", "gguf": f"gguf:{llama_gguf}", "file": "file:old.jsonl"}
    arms |= {name: server.model(name) for name in ("m-good", "claude-haiku-poor")}
    settings = {"max_tokens": 4, "temperature": 0.5, "seed": 3}
    sets = {
        "one": {"prompts": questions(1), "settings": {"max_tokens": 4}},
        "chat": {"prompts": "chat.jsonl", "settings": settings},
    }
    suites = {"tasks": task(), "texts": {"text": str(write("text.txt", "Un dau.\nTri pedwar.\n"))}}
    write("study.yaml", {"arms": arms, "judge": server.model("judge"), "sets": sets, "suites": suites})
    gate = ("gate", "hf:tuned", f"gguf:{llama_gguf}", "--limit", "6", "--max-tokens", "2", "--max-kl", "9")
    released("run", "study.yaml")
    released(*gate)
    before, outputs, server.calls = results_stored(), with_later_columns(rows("results/study/outputs.jsonl")), []

    cli("report", "study.yaml")
    cli("run", "study.yaml")
    write("tuned/metrics.json", '{"loss": 1}')
    cli("run", "study.yaml")
    cli(*gate)
    # Only the judge is asked anything, and only the controls of its exam, which that release did not have.
    controls = cli_json("report", "study.yaml")["judge"]["overall"]["n"]
    assert server.calls == server.judge_calls and len(server.calls) <= 2 * controls
    assert (results_stored() - len(server.calls), rows("results/study/outputs.jsonl")) == (before, outputs)


def test_what_the_first_release_stored_wrongly_is_mended_on_reading(released, server):
    study = served_study(server, judge=None)
    write("study.yaml", study | {"sets": {"single": str(Path("prompts.jsonl").resolve())}})
    server.rewrite = lambda answer: answer | {"usage": {"prompt_tokens": "12"}}
    released("run", "study.yaml", status=1)
    assert cli_json("run", "study.yaml")["cost"]["models"][0]["usage"]["input"] == 8 * 12

    shutil.rmtree("results")
    server.rewrite = lambda answer: answer
    refuse(server, lambda number, body: "number 2?" in str(body), 400, "org-SECRET is suspended")
    released("run", "study.yaml", status=3)
    cli("report", "study.yaml", status=3)
    Path("results/store.jsonl").unlink()
    assert "HTTP 400" in published() and "SECRET" not in published() and str(Path.cwd()) not in published()


def test_the_first_releases_runs_keep_their_own_results_in_joined_stores(released, server):
    served_study(server, name="here")
    released("run", "study.yaml")
    first, outputs = read("results/store.jsonl"), with_later_columns(rows("results/here/outputs.jsonl"))
    shutil.rmtree("results")
    server.arm = lambda model, messages: "Something else."
    served_study(server, name="there")
    released("run", "study.yaml")
    write("results/store.jsonl", first + read("results/store.jsonl"))
    assert cli_json("report", "here")["sets"]["single"]["pairs"][0]["wins"] == 8
    assert rows("results/here/outputs.jsonl") == outputs


@pytest.mark.parametrize("version_1", [True, False])
def test_a_changed_default_does_not_rewrite_a_run(server, version_1):
    if version_1:
        shutil.copytree(ROOT / "tests/fixtures/version-1", "results")
    else:
        served_study(server, judge=None, count=1)
        cli("run", "study.yaml")
    later = "from evalkit.calls import Sampling; Sampling.max_tokens = 77; from evalkit.cli import main; main()"
    printed = subprocess.run([sys.executable, "-c", later, "report", "study", "--json"], capture_output=True).stdout
    assert json.loads(printed)["sets"]["single"]["settings"]["max_tokens"] == 1024
    assert [field.name for field in fields(Sampling)] == list(Settings.model_fields)


def test_a_trace_that_the_first_release_left_in_a_reply_is_split_off_with_no_call(released, server):
    server.arm = lambda model, messages: (
        "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>Yes."
    )
    served_study(server, judge=None, count=1)
    released("run", "study.yaml")
    server.calls.clear()
    cli("run", "study.yaml")
    assert {(row["text"], row["reasoning"]) for row in rows("results/study/outputs.jsonl")} == {("Yes.", "Hm.")}
    assert server.calls == []
