import json
import time
from pathlib import Path

import pytest

from tests.conftest import cli, cli_json, refuse, rows, served_study, write
from tests.loopback import KEY, Server
from tests.models.served import JUDGES, wins


@pytest.mark.parametrize("model", ["m-good", "claude-haiku-good"])
@pytest.mark.parametrize("status", [429, 500, 529])
def test_passing_errors_are_retried(server, model, status):
    refuse(server, lambda number, body: number < 2, status, "busy")
    served_study(server, arms=[model], judge=None, count=1)
    assert cli_json("run", "study.yaml")["complete"]


def test_retry_after_is_obeyed(server):
    times = []
    refuse(
        server, lambda number, body: times.append(time.monotonic()) or not number, 429, "slow", {"retry-after": "0.4"}
    )
    served_study(server, arms=["m-good"], judge=None, count=1)
    cli("run", "study.yaml")
    assert times[1] - times[0] >= 0.4


@pytest.mark.parametrize("judge", JUDGES)
@pytest.mark.parametrize(("status", "message", "exit_status"), [(429, "insufficient_quota", 3), (401, f"bad {KEY}", 2)])
def test_a_spent_quota_or_a_bad_key_stops_at_once_with_all_work_kept(server, judge, status, message, exit_status):
    refused = []
    refuse(server, lambda number, body: body["model"] == judge and not refused.append(body), status, message)
    served_study(server, judge=server.model(judge, concurrency=2))
    assert KEY not in cli("run", "study.yaml", status=exit_status).output
    assert len(refused) <= 2 and len(rows("results/study/outputs.jsonl")) == 16
    assert not any(KEY.encode() in path.read_bytes() for path in Path().rglob("*") if path.is_file())
    server.before, server.calls = lambda body: None, []
    assert wins(cli_json("run", "study.yaml")) == 8
    assert server.calls == server.judge_calls


def test_a_failed_item_is_missing_and_alone_runs_again(server):
    refuse(server, lambda number, body: "number 2?" in body["messages"][0]["content"], 500, f"echo {KEY}")
    served_study(server, arms=["gpt-good"], judge=None)
    assert cli_json("run", "study.yaml", status=3)["sets"]["single"]["arms"]["gpt-good"]["missing"] == 1
    assert not any(KEY.encode() in path.read_bytes() for path in Path().rglob("*") if path.is_file())
    server.before, server.calls = lambda body: None, []
    cli("run", "study.yaml")
    assert len(server.calls) == 1


def test_a_judge_adapts_to_rejected_parameters_and_an_arm_is_not_matched(server):
    served_study(server, arms=["gpt-good", "claude-opus-poor"], judge="gpt-6.2-sol")
    summary = cli_json("run", "study.yaml")
    assert wins(summary) == 8
    assert "temperature" not in summary["judge"]["sent"][0] and "max_completion_tokens" in summary["judge"]["sent"][0]
    gaps = summary["sets"]["single"]["not_matched"]
    assert "the model rejects temperature" in gaps["gpt-good"]
    assert "the model rejects thinking" in gaps["claude-opus-poor"]


@pytest.mark.parametrize(
    ("kind", "sent", "gap"),
    [
        ("llama-server", {"repeat_penalty": 1.05, "repeat_last_n": 64, "top_k": 0, "min_p": 0.05}, None),
        (
            "vllm",
            {"repetition_penalty": 1.05, "top_k": 0, "chat_template_kwargs": {"enable_thinking": False}},
            "sees all tokens",
        ),
        ("ollama", {"max_tokens": 1024, "reasoning_effort": "none"}, "ignores top_k and min_p"),
        ("lmstudio", {"repeat_penalty": 1.05, "top_k": 0}, "may ignore min_p"),
    ],
)
def test_each_server_gets_its_own_names(server, kind, sent, gap):
    study = served_study(server, judge=None, count=1)
    study["arms"] = {"m": server.model("m", server=kind)}
    study["sets"]["single"]["settings"] = {"temperature": 0.3, "min_p": 0.05, "repeat_penalty": 1.05}
    planned = cli_json("run", write("study.yaml", study), "--dry-run")["not_matched"].get("single", {})
    gaps = cli_json("run", "study.yaml")["sets"]["single"]["not_matched"]
    assert {name: server.calls[0][name] for name in sent} == sent and server.calls[0]["top_p"] == 1
    assert all(gap in str(own) if gap else own == {} for own in (gaps, planned))


def test_a_providers_key_never_goes_to_another_address(server, monkeypatch):
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "OPENAI_ORG_ID"):
        monkeypatch.setenv(name, "the-real-one")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "x-secret: the-real-one")
    served_study(server, judge="claude-opus-5-6", count=1)
    cli("run", "study.yaml")
    assert "the-real-one" not in json.dumps(server.headers)


def test_a_redirect_is_not_followed(server):
    with Server() as other:
        refuse(server, lambda *_: True, 307, "moved", {"location": f"{other.url}/v1/chat/completions"})
        served_study(server, arms=["gpt-good"], judge=None)
        assert "base_url" in cli("run", "study.yaml", status=2).stderr
        assert other.headers == []


def test_a_missing_key_stops_the_run_before_any_call(server, monkeypatch):
    monkeypatch.delenv("LOOPBACK_KEY")
    served_study(server, judge="claude-opus-5-6")
    assert "LOOPBACK_KEY" in cli("run", "study.yaml", status=2).stderr
    assert server.calls == []


def test_a_finished_study_runs_with_its_server_down():
    with Server() as server:
        served_study(server, arms=["m"], judge=None)
        first = cli_json("run", "study.yaml")
    assert cli_json("run", "study.yaml") == first


def test_an_arms_overflow_is_tried_again_since_the_server_may_have_grown(server):
    refuse(server, lambda n, body: n == 0, 400, "This model's maximum context length is 8 tokens")
    served_study(server, judge=None, count=2)
    cli("run", "study.yaml", status=3)
    assert cli_json("run", "study.yaml")["complete"]


def test_compare_keeps_the_hosted_key_from_the_sdks_base_url(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-hosted")
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
    cli("compare", "openai:m-good", "openai:m-poor", "--limit", 1, "--judge", "none")
    assert server.calls and "sk-hosted" not in json.dumps(server.headers)
