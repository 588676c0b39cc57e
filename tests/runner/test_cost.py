import json
from pathlib import Path

import pytest

from tests.conftest import cli, cli_json, served_study
from tests.loopback import THINKING_TOKENS
from tests.models.served import wins


def test_the_dry_run_bounds_and_then_predicts_the_real_one(server):
    sets = {"single": {"prompts": "cy/single", "limit": 20}, "chat": {"prompts": "en/chat", "limit": 2}}
    served_study(server, judge="claude-opus-5-6", sets=sets)
    bound = cli_json("run", "study.yaml", "--dry-run")
    assert bound["upper_bound"] and bound["cost"] is None and server.headers == [] and not Path("results").exists()

    served_study(server, judge=None, sets=sets)
    cli("run", "study.yaml")
    generated = len(server.calls)
    served_study(server, judge="claude-opus-5-6", sets=sets)
    exact = cli_json("run", "study.yaml", "--dry-run")
    summary = cli_json("run", "study.yaml")

    def judge_tokens(plan):
        return sum(line["input_tokens"] for line in plan["stages"] if line["stage"] != "generate")

    assert (exact["calls"], exact["cached"], exact["upper_bound"]) == (len(server.judge_calls), generated, False)
    assert bound["calls"] >= len(server.calls) and judge_tokens(bound) >= server.input_tokens
    assert judge_tokens(exact) == pytest.approx(server.input_tokens, rel=0.2)
    assert exact["judge_prompt"] in server.judge_calls
    spent = summary["cost"]["models"][-1]
    assert spent["usage"]["output"] > THINKING_TOKENS * len(server.judge_calls)
    assert spent["usd"] == pytest.approx((4 * spent["usage"]["input"] + 20 * spent["usage"]["output"]) / 1e6)
    assert [cli_json("run", "study.yaml", "--dry-run")[key] for key in ("calls", "cost")] == [0, 0]
    assert "0 calls to make" in cli("run", "study.yaml", "--dry-run").stdout


def test_max_cost_stops_before_the_limit(server):
    served_study(server, judge="claude-opus-5-6", count=20)
    spent = cli_json("run", "study.yaml", "--max-cost", 0.2, status=3)["cost"]["models"][-1]["usd"]
    assert 0.1 < spent <= 0.2
    assert wins(cli_json("run", "study.yaml")) == 20
    assert len({json.dumps(body) for body in server.calls}) == len(server.calls)


def test_max_cost_refuses_an_unknown_price(server):
    served_study(server, judge="claude-unheard-of")
    assert "price" in cli("run", "study.yaml", "--max-cost", 5, status=2).stderr
    assert server.calls == []
