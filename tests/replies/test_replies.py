import json

import evalkit
from tests import scripted
from tests.conftest import cli, cli_json, rows, served_study, write
from tests.loopback import Said


def test_each_arm_keeps_its_own_history(server):
    write("chat.jsonl", [{"turns": ["One?", {"prompt": "Two?", "context": "Notes."}]}])
    served_study(server, judge=None, sets={"chat": {"prompts": "chat.jsonl", "system": "Shared."}})
    cli("run", "study.yaml")
    for model, level in (("m-good", 5), ("m-poor", 2)):
        last = [body for body in server.calls if body["model"] == model][-1]
        assert [m["content"] for m in last["messages"]] == [
            "Shared.",
            "One?",
            scripted.answer(level, "One?"),
            "Notes.\n\nTwo?",
        ]


def test_reasoning_is_stored_apart_and_never_judged(server):
    server.arm = lambda model, messages: (
        f"<think>SECRET</think>\n{scripted.arm(model, messages)}"
        if "good" in model
        else Said("", cut=True, reasoning="SECRET")
    )
    served_study(server)
    arms = cli_json("run", "study.yaml")["sets"]["single"]["arms"]
    assert "SECRET" not in json.dumps(server.judge_calls)
    assert {(row["reasoning"], "SECRET" in row["text"]) for row in rows("results/study/outputs.jsonl")} == {
        ("SECRET", False)
    }
    assert (arms["m-poor"]["flags"]["empty"], arms["m-good"]["scores"]["task"]["mean"]) == (8, 5)


def test_replies_too_short_to_tell_are_not_called_in_language(server):
    server.arm = lambda model, messages: "No Welsh, sorry."
    served_study(server, judge=None, count=3, sets={"single": {"prompts": "prompts.jsonl", "lang": "cy"}})
    arm = cli_json("run", "study.yaml")["sets"]["single"]["arms"]["m-good"]
    assert (arm["in_language"], arm["language_undetermined"], arm["flags"]["wrong_language"]) == (None, 3, 0)


def test_a_question_given_back_is_not_a_right_fact(server):
    server.arm = lambda model, messages: "Cardiff." if "good" in model else messages[-1]["content"]
    asked = write("facts.jsonl", [{"prompt": "Is the capital of Wales Cardiff or Bangor?", "expect": "Cardiff"}])
    served_study(server, judge=None, sets={"single": str(asked)})
    assert list(evalkit.run("study.yaml").outputs.facts) == [True, False]
