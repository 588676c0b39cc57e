"""Nothing hangs, and the exit status says what happened."""

import os
import pty
import subprocess
import sys
from contextlib import suppress

import pytest

import evalkit
from tests.conftest import cli, cli_json, read, rows, served_study, spawn, write


def finish(process):
    try:
        return process.communicate(timeout=40)[1], process.returncode
    finally:
        process.kill()


def test_the_timeout_ends_a_reply_that_trickles(server):
    server.trickle = 0.01
    study = served_study(server, judge=None, count=1)
    write("study.yaml", study | {"arms": {"m": server.model("m", timeout=0.1)}})
    assert "Raise 'timeout'" in cli("run", "study.yaml", status=3).stderr


@pytest.mark.parametrize(("pattern", "facts"), [(r"^(\w+\s?)+$", False), ("^(a|aa)+$", None)])
def test_no_pattern_hangs(pattern, facts):
    write("p.jsonl", [{"prompt": "Well?", "expect": {"pattern": pattern}}])
    write("r.jsonl", [{"id": 1, "text": "a" * 60 + "!"}])
    assert finish(spawn("run", write("s.yaml", {"arms": {"m": "file:r.jsonl"}, "sets": {"set": "p.jsonl"}})))[1] == 0
    assert rows("results/s/outputs.jsonl")[0]["facts"] is facts
    assert ("pattern took too long" in read("reports/s.md")) is (facts is None)


def shell(command):
    line = f'set -o pipefail; "$0" -m evalkit {command}'
    return subprocess.run(["bash", "-c", line, sys.executable], capture_output=True).returncode


@pytest.mark.parametrize("reader", ["--json | true", ">&-", ">&- 2>&-"])
def test_a_gate_passes_whether_or_not_anyone_reads_it(llama_gguf, reader):
    assert shell(f"gate gguf:{llama_gguf} gguf:{llama_gguf} --limit 6 --max-tokens 2 {reader}") == 0


def test_a_run_goes_on_when_its_reader_leaves(server):
    served_study(server)
    assert shell("run study.yaml 2>&1 | head -1") == 0
    assert cli_json("report", "study.yaml")["complete"]


def test_a_crash_is_not_a_failed_gate(monkeypatch):
    monkeypatch.setattr("evalkit.gating.request.named_models", lambda flags: 1 / 0)
    assert "ZeroDivisionError" in cli("gate", "hf:a", "hf:b", status=5).stderr


@pytest.mark.parametrize(
    "flags", ["--max-kl nan", "--max-kl inf", "--margin nan", "--max-cost nan", f"--limit {10**30}"]
)
def test_a_flag_that_is_no_usable_number_is_refused(flags):
    assert flags.split()[0] in cli("gate", "hf:a", "hf:b", *flags.split(), status=2).stderr


def test_python_refuses_a_cap_that_is_no_number(server):
    with pytest.raises(evalkit.InputError, match="max_cost"):
        evalkit.run(served_study(server), max_cost=float("nan"))


@pytest.mark.parametrize("entry", [{"limit": 10**30}, {"settings": {"top_k": 10**30}}])
def test_a_huge_number_in_a_study_gets_a_message(server, entry):
    served_study(server, sets={"single": {"prompts": "en/single"} | entry})
    assert "must be less than" in cli("run", "study.yaml", status=2).stderr


@pytest.mark.parametrize("name", ["store.lock", "Store.jsonl", "क" * 90, "taken"])
def test_a_name_that_cannot_be_written_is_refused_before_any_work(server, name):
    write("reports/taken", "A file where the plots would go.")
    served_study(server, name=name)
    assert "'name'" in cli("run", "study.yaml", status=2).stderr and server.calls == []


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_an_arms_name_cannot_act_on_the_terminal(server, flags):
    study = served_study(server, count=2)
    write("study.yaml", study | {"arms": {"a\x1b]0;title\x9b2J": server.model("m-good"), "b": server.model("m-poor")}})
    ours, theirs = pty.openpty()
    command, shown = [sys.executable, "-m", "evalkit", "run", "study.yaml", *flags], b""
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=os.environ | {"TERM": "xterm", "COLUMNS": "200"}):
        os.close(theirs)
        with suppress(OSError):
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    assert b"generate: a" in shown and b"\x1b]" not in shown and "\x9b".encode() not in shown
