import pytest

from evalkit.models.anthropic import backend as anthropic
from tests.conftest import cli_json, served_study, spawn
from tests.models.served import JUDGES, wins


@pytest.mark.parametrize("judge", JUDGES)
def test_batches_cost_half_and_survive_unordered_failed_and_expired_items(server, judge):
    served_study(server, judge=judge)
    direct = cli_json("run", "study.yaml", "--out", "direct")
    server.batch_fate = lambda number: {1: "errored", 2: "expired"}.get(number, "succeeded")
    served_study(server, judge=server.model(judge, batch=True))
    batched = cli_json("run", "study.yaml")
    assert batched["sets"] == direct["sets"] and len(server.batches) > 1
    assert batched["cost"]["models"][-1]["usd"] == pytest.approx(direct["cost"]["models"][-1]["usd"] / 2, rel=1e-3)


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
