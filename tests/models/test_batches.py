import pytest

from evalkit.models.anthropic import backend as anthropic
from tests.conftest import cli, cli_json, published, served_study, spawn
from tests.models.served import JUDGES, wins


@pytest.mark.parametrize("judge", JUDGES)
def test_batches_cost_half_and_survive_unordered_failed_and_expired_items(server, judge):
    served_study(server, judge=judge)
    direct = cli_json("run", "study.yaml", "--out", "direct")
    server.batch_fate = lambda number: {1: "errored", 2: "expired"}.get(number, "succeeded")
    served_study(server, judge=server.model(judge, batch=True))
    batched = cli_json("run", "study.yaml")
    assert batched["sets"] == direct["sets"] and len(server.batches) > 1
    # One call is made directly, at the full price.
    full, halved = direct["cost"]["models"][-1], batched["cost"]["models"][-1]
    assert full["usd"] / 2 < halved["usd"] < full["usd"] / 2 * (1 + 2 / full["calls"])


def test_a_batch_keeps_to_the_size_limit_and_marks_the_fixed_part_for_caching(server, monkeypatch):
    monkeypatch.setattr(anthropic.Anthropic, "batch_api", lambda self, client: anthropic._Batches(client, self.sdk, 10))
    served_study(server, judge=server.model("claude-opus-5-6", batch=True))
    assert wins(cli_json("run", "study.yaml")) == 8
    assert max(map(len, server.batches.values())) == 10
    assert all(body["system"][0]["cache_control"] == {"type": "ephemeral"} for body in server.judge_calls)


@pytest.mark.parametrize("judge", ["judge", "claude-opus-5-6"])
def test_a_run_killed_after_submitting_collects_and_never_submits_twice(server, judge):
    server.batches_end = False
    served_study(server, judge=server.model(judge, batch=True))
    with spawn("run", "study.yaml") as process:
        assert any("Waiting for batch" in line for line in process.stderr)
        process.kill()
    server.batches_end = True
    assert wins(cli_json("run", "study.yaml")) == 8
    assert len(server.batches) == 1


def test_rejected_parameters_cost_no_batch_and_are_remembered_on_resuming(server):
    server.batches_end = False
    served_study(server, judge=server.model("gpt-6.2-sol", batch=True))
    with spawn("run", "study.yaml") as process:
        assert any("Waiting for batch" in line for line in process.stderr)
        process.kill()
    server.batches_end = True
    summary = cli_json("run", "study.yaml")
    assert wins(summary) == 8 and len(server.batches) == 1
    assert "temperature" not in summary["judge"]["sent"][0]


def test_the_cause_of_a_failed_batch_is_shown_and_not_stored(server):
    server.batch_errors = [{"code": "token_limit_exceeded", "message": "Enqueued token limit reached in org-SECRET."}]
    served_study(server, judge=server.model("gpt-6.2-sol", batch=True), count=1)
    assert "Enqueued token limit" in cli("run", "study.yaml", status=3).stderr
    assert "SECRET" not in published()
