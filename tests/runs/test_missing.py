"""What is missing has a cause, and no conclusion rests on it."""

import re

import numpy as np
import pytest
import yaml

from tests import scripted
from tests.conftest import cli, cli_json, questions, read, refuse, rows, served_study, write
from tests.loopback import Said


def topic(text):
    return int(re.search(r"topic number (\d+)", str(text))[1])


def metadata():
    cli("card", "study.yaml", "README.md")
    front = yaml.safe_load(read("README.md").split("---\n")[1]) if read("README.md").startswith("---") else {}
    results = ((front or {}).get("model-index") or [{}])[0].get("results") or []
    return {metric["name"]: metric["value"] for result in results for metric in result["metrics"]}


@pytest.mark.parametrize(("unjudged", "winner"), [(70, None), (2, "m-good")])
def test_a_winner_must_stand_with_every_missing_verdict_against_it(server, unjudged, winner):
    def arm(model, messages):
        return "na " * 60 if model == "m-good" and topic(messages) < unjudged else scripted.arm(model, messages)

    server.arm = arm
    server.judge = lambda asked: "?" if "na na" in str(asked.turns) else scripted.sound_judge(asked)
    served_study(server, count=100)
    (pair,) = cli_json("run", "study.yaml")["sets"]["single"]["pairs"]
    assert (pair["wins"], pair["missing"], pair["winner"]) == (100 - unjudged, unjudged, winner)
    assert f"the judge gave no valid answer ({unjudged})" in read("reports/study.md")
    assert "no detectable difference" not in read("reports/study.md")
    assert metadata().get("task (m-good)") == (winner and 5)


def test_an_incomplete_run_publishes_no_metadata(server):
    served_study(server, arms=["m-good"], judge=None)
    questions(30, expect="e")
    cli("run", "study.yaml")
    assert metadata()["facts_rate (m-good)"] == 1
    questions(31, expect="e")
    refuse(server, lambda *_: True, 400, "no")
    cli("run", "study.yaml", status=3)
    assert metadata() == {}


@pytest.mark.parametrize("form", ["status", "finish", "anthropic"])
def test_a_filtered_reply_is_missing_and_the_report_says_why(server, form):
    name = "claude-haiku-good" if form == "anthropic" else "m-good"

    def blocked(model, messages):
        return model == name and topic(messages) > 0

    if form == "status":
        refuse(server, lambda n, body: blocked(body["model"], body["messages"]), 400, "code: content_filter")
    else:
        server.arm = lambda *asked: Said("Half a", refused=True) if blocked(*asked) else scripted.arm(*asked)
    if form == "finish":
        stopped = {"choices": [{"message": {"content": "Half a"}, "finish_reason": "content_filter"}]}
        server.rewrite = lambda answer: answer | stopped if "Half a" in str(answer) else answer
    served_study(server, arms=[name, "m-poor"])
    questions(30, expect="e")
    figures = cli_json("run", "study.yaml")["sets"]["single"]
    assert [figures["pairs"][0][key] for key in ("wins", "losses", "missing", "winner")] == [1, 0, 29, None]
    assert (figures["arms"][name]["missing"], figures["arms"][name]["flags"]["empty"]) == (29, 0)
    assert "the provider's content filter blocked it (29)" in read("reports/study.md")
    assert not any(name in metric for metric in metadata()) and "facts_rate (m-poor)" in metadata()


@pytest.mark.parametrize("where", ["input", "answer"])
def test_a_judges_overflow_has_its_cause_and_is_asked_again(server, where):
    if where == "input":
        refuse(server, lambda number, body: body["model"] == "judge", 400, "This model's maximum context length is 8")
    else:
        server.judge = lambda asked: Said('{"reason": "Th', cut=True)
    served_study(server)
    assert cli_json("run", "study.yaml", status=3)["sets"]["single"]["pairs"][0]["missing"] == 8
    assert re.search(r"Why verdicts are missing.*context.*\(8\)", read("reports/study.md"))
    server.before, server.judge = lambda body: None, scripted.sound_judge
    assert cli_json("run", "study.yaml")["sets"]["single"]["pairs"][0]["wins"] == 8


def test_a_local_judge_whose_context_is_too_short_says_so(server, llama):
    served_study(server, judge={"model": f"hf:{llama}", "context": 16}, count=1)
    assert "Raise the judge's context" in cli("run", "study.yaml", status=3).stderr


def test_turns_whose_history_was_dropped_are_missing_and_asked_again(server):
    """Both arms are as good, but the second one's server keeps only five turns, after which it answers badly."""
    arms = {"whole": server.model("claude-haiku-good"), "cut": server.model("m-good")}
    server.arm = lambda model, messages: scripted.arm(
        "poor" if model == "m-good" and len(messages) > 9 else "good", messages
    )

    def cap(answer):
        return answer | {"usage": {"prompt_tokens": min(answer["usage"]["prompt_tokens"], 9)}}

    server.count_tokens, server.rewrite = len, cap
    write(
        "study.yaml",
        {"arms": arms, "judge": server.model("judge"), "sets": {"chat": {"prompts": "en/chat", "limit": 8}}},
    )
    figures = cli_json("run", "study.yaml", status=3)["sets"]["chat"]
    assert [figures["pairs"][0][key] for key in ("wins", "missing", "winner")] == [0, 8, None]
    assert (figures["arms"]["cut"]["scores"]["memory"]["mean"], figures["arms"]["cut"]["replies"]) == (None, 8 * 5)
    assert "the server dropped history" in read("reports/study.md")
    server.arm, server.rewrite = scripted.arm, lambda answer: answer
    assert cli_json("run", "study.yaml")["sets"]["chat"]["pairs"][0]["ties"] == 8


@pytest.mark.parametrize(
    ("message", "text"),
    [
        ("Failed to parse input at pos 22: Mae d\ufffdr yma", "Mae d\ufffdr yma"),
        ("[json.exception.type_error.316] invalid UTF-8 byte at index 5: 0xE5", "\ufffd"),
    ],
)
def test_a_reply_that_a_server_cannot_encode_counts_as_corrupt(server, message, text):
    refuse(server, lambda number, body: number == 0, 500, message)
    served_study(server, arms=["m-good"], judge=None, count=1)
    assert cli_json("run", "study.yaml")["sets"]["single"]["arms"]["m-good"]["flags"]["corrupt"] == 1
    assert rows("results/study/outputs.jsonl")[0]["text"] == text


def test_repeats_of_a_prompt_are_one_unit(server):
    server.arm = lambda model, messages: scripted.arm(
        "good" if (topic(messages) % 2 == 0) == (model == "x") else "poor", messages
    )
    served_study(server, arms="xy", count=40)
    plain = cli_json("run", "study.yaml")["sets"]["single"]
    pasted = [{"id": f"again{n}", "prompt": "What about  topic number 0?"} for n in range(30)]
    write("prompts.jsonl", rows("prompts.jsonl") + pasted)
    figures = cli_json("run", "study.yaml")["sets"]["single"]
    assert [figures["pairs"][0][key] for key in ("wins", "losses", "p", "winner")] == [20, 20, 1, None]
    assert (figures["n"], figures["differences"]) == (40, plain["differences"])
    assert figures["arms"]["x"]["scores"] == plain["arms"]["x"]["scores"]
    assert "30 repeats" in read("reports/study.md")


def test_the_correction_covers_every_set(server):
    served_study(server, sets={name: {"prompts": f"{name}/single", "limit": 6} for name in ("cy", "en")})
    for figures in cli_json("run", "study.yaml")["sets"].values():
        assert [figures["pairs"][0][key] for key in ("p", "p_adjusted", "winner")] == [1 / 32, 1 / 16, None]


def test_equal_arms_get_a_false_winner_in_at_most_one_study_in_twenty():
    from evalkit.stats.tallies import Played, compare_sets

    chance = np.random.default_rng(0)

    def any_winner():
        sets = {
            n: {("a", "b"): list(map(Played, chance.choice([0, 0.5, 1], size)))} for n, size in enumerate((150, 20, 20))
        }
        return any(pair.winner for pairs in compare_sets(sets).values() for pair in pairs)

    assert np.mean([any_winner() for _ in range(1000)]) <= 0.05


def test_the_advice_after_a_near_tie_is_a_new_study_and_not_more_prompts(server):
    served_study(server, arms=["mixed", "m-fair"], count=40)
    said = cli("run", "study.yaml").stdout
    assert "no detectable difference" in said and "settle it" not in said
    assert "finds false winners" in said and "one new study on 204 other prompts" in said
