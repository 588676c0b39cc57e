import json
from pathlib import Path

import pytest

from evalkit.study import builtin
from evalkit.study.prompts import read_prompts
from evalkit.writing.outline import outline
from tests import scripted
from tests.conftest import cli, cli_json, read, refuse, rows, write


def command(server, *more, name="m-good"):
    return ["prompts", "--lang", "en", "--with", json.dumps(server.model(name)), *more]


def test_sets_are_planned_written_stored_and_labelled(server):
    asked = command(server, "--limit", 10, "--conversations", 1)
    assert cli_json(*asked, "--dry-run")["calls"] == 48 and not server.calls
    assert [written["kept"] for written in cli_json(*asked)] == [10, 1]
    singles, (chat,) = read_prompts(Path("en-single.jsonl")), read_prompts(Path("en-chat.jsonl"))
    assert len({item.category for item in singles}) == 10 and len(chat.turns) == 14
    assert all(turn.reference for item in (*singles, chat) for turn in item.turns)
    assert not server.judge_calls
    # In English there is no switch, and no switch back.
    assert [turn.kind for turn in chat.turns[9:]] == ["advice", "question", "recall", "summary", "closing"]
    assert not any("kind" in row for row in rows("en-single.jsonl"))

    calls = len(server.calls)
    write("en-chat.jsonl", "edited")
    assert [written["path"] for written in cli_json(*asked)] == ["en-single.jsonl", "en-chat-2.jsonl"]
    assert len(server.calls) == calls and read("en-chat.jsonl") == "edited"

    write("study.yaml", {"arms": {"a": server.model("m-poor")}, "sets": {"single": "en-single.jsonl"}})
    cli("run", "study.yaml")
    assert "written by a model, openai:m-good" in read("reports/study.md")
    cli("card", "study.yaml", write("README.md", "# Mine\n"))
    assert "written by a model, openai:m-good" in read("README.md")


def test_the_outline_names_its_turns_as_its_examples_are_named():
    (slot,) = outline("yo", 0, 1)["chat"]
    examples = read_prompts(builtin.prompt_sets()["en/chat"])[0].turns
    assert [step.kind for step in slot.steps] == [turn.kind.replace("French", "English") for turn in examples]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Je voudrais savoir comment préparer un bon repas pour toute ma famille.", "the wrong language"),
        ("Sure! Here is a message that you could send to them.", "not a user's message"),
        ("Dear [Your Name], could you help me with the garden?", "not a user's message"),
        ("I am sorry, but as an AI I cannot help with the paperwork.", "refused"),
        ("what shall I do " * 40, "a loop"),
    ],
)
def test_what_fails_a_check_is_never_saved(server, text, cause):
    server.arm = lambda model, messages: text
    assert f"{cause} (6)" in cli(*command(server, "--limit", 2), status=2).output
    assert not Path("en-single.jsonl").exists()


def test_repeats_are_left_out_and_labels_removed(server):
    server.arm = lambda model, messages: 'Message: "How do I keep the bread fresh for longer?"'
    (written,) = cli_json(*command(server, "--limit", 3))
    # Two prompts repeat the first, and each of the nine tries at a reference repeats its prompt.
    assert written["rejected"] == {"a repeat": 11} and written["without_reference"] == 1
    assert [row["prompt"] for row in rows("en-single.jsonl")] == ["How do I keep the bread fresh for longer?"]


def test_a_stopped_run_saves_no_file_and_continues(server):
    asked = command(server, "--limit", 4, name="gpt-6.2-sol")
    server.arm = lambda model, messages: scripted.answer(5, messages[-1]["content"])
    assert "--max-cost" in cli(*asked, "--max-cost", 0, status=3).output and not server.calls
    refuse(server, lambda number, body: number >= 3, 400, "no")
    cli(*asked, status=3)
    assert not Path("en-single.jsonl").exists()
    server.before = lambda body: None
    assert cli_json(*asked, "--dry-run")["cached"] == 3
    assert cli_json(*asked)[0]["kept"] == 4
