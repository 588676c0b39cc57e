"""Model-written files, in the layouts that other tools publish and save."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from evalkit.readers.replies import read_replies
from evalkit.study.prompts import Turn, read_prompts
from tests.conftest import cli, cli_json, rows, write

CASES = Path(__file__).parent / "cases"
ASKED = "Beth yw prifddinas Cymru?"
RIGHT = [
    "Caerdydd yw prifddinas Cymru, ac mae hi yn y de.",
    "Yr Wyddfa yw mynydd uchaf Cymru, yn y gogledd.",
    "Mae'r ddraig ar faner Cymru yn goch ei lliw.",
]
SORRY = ["Sorry, I do not know the answer to that question at all."] * 3
USER, ASSISTANT = {"role": "user", "content": "Un?"}, {"role": "assistant", "content": "Dau"}


def run(case=None, status=0):
    if case:
        shutil.copytree(CASES / case, ".", dirs_exist_ok=True)
    return cli("run", "study.yaml", status=status).stderr


def study(prompts, replies):
    arms = {"a": f"file:{write('r.jsonl', replies)}"}
    write("study.yaml", {"name": "t", "arms": arms, "sets": {"s": str(write("p.jsonl", prompts))}})


def texts():
    return [row["text"] for row in rows("results/t/outputs.jsonl")]


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        *((f"gold-read-as-reply{kind}", SORRY) for kind in ("", "-messages", "-text")),
        *((case, RIGHT[:1]) for case in ("sharegpt", "trl-prompt-list", "prompt-and-messages", "aya-inputs")),
        *((case, RIGHT) for case in ("tab-delimited-txt", "parquet-prompts", "excel-unicode-text")),
        *((case, RIGHT) for case in ("llamafactory-predictions", "llamafactory-prompt-wrapped", "lm-eval-samples")),
        *((case, RIGHT) for case in ("openai-batch-output", "think-closed-inline", "harmony-file", "end-token-kept")),
        ("check-think", RIGHT[:2]),
        ("same-instruction", ["Bore da", "Diolch"]),
    ],
)
def test_each_prompt_gets_the_models_own_reply(case, expected):
    run(case)
    assert texts() == expected


@pytest.mark.parametrize("case", ["check-think", "think-closed-inline", "harmony-file", "end-token-kept"])
def test_check_flags_neither_a_trace_nor_an_end_token(case):
    printed = cli("check", CASES / case / "r.jsonl", "--lang", "cy", "--json").stdout
    assert {tuple(json.loads(line)["flags"]) for line in printed.splitlines()} == {()}


@pytest.mark.parametrize("text", ["Un</s> dau", "Nid <s>hwn</s>", '[{"from": "Bala"}]', json.dumps([ASSISTANT])])
def test_what_the_model_wrote_stays(text):
    assert [reply.text for reply in read_replies(write("r.jsonl", [{"text": text}]))] == [text]


@pytest.mark.parametrize(
    ("case", "message"), [("zero-based-ids", "count from 0"), ("same-instruction-partial", "no reply to 2 of")]
)
def test_a_doubtful_match_is_a_message(case, message):
    assert message in run(case, status=2)


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ({"id": 1, "output": "x", "tuned_response": "y"}, "'output' and 'tuned_response' could each"),
        ({"id": 1, "text": "x", "prediction": "y"}, "'text' and 'prediction' could each"),
        ({"instruction": "Say", "text": "Say x", "tuned_reply": "y"}, "'text' and 'tuned_reply' could each"),
        ({"instruction": "Say", "input": "", "text": "x"}, "no reply to 1, 2"),
        ({"instruction": "Say", "text": "x"}, "its prompt fits 1, 2"),
        ({"prompt": "user\nSay\nun, twice\nassistant\n", "predict": "x"}, "no reply to 1, 2"),
        ({"id": 1, "instruction": "Say", "input": "dau", "text": "x"}, "is not that of '1'"),
        ({"custom_id": "1", "response": None, "error": {"message": "x"}}, "batch has no reply to '1'"),
        ({"doc": {}, "resps": [[["-1.5", "False"]], [["-2", "True"]]]}, "likelihoods"),
    ],
)
def test_a_doubtful_reply_is_a_message(reply, message):
    study([{"instruction": "Say", "input": word} for word in ("un", "dau")], [reply])
    assert message in run(status=2)


@pytest.mark.parametrize(
    "template",
    [
        "system\n\nBe kind.user\n\nSay\n{}assistant\n\n",
        "<|im_start|>user\nSay\n{}<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n\n",
        "<s>[INST] Say\n{} [/INST]",
        "Below is a task.\n\n### Instruction:\nSay\n\n### Input:\n{}\n\n### Response:\n",
    ],
)
def test_a_prompt_is_found_inside_its_template(template):
    words = ["un", "un deg", "un"]
    replies = [{"prompt": template.format(word), "predict": word, "label": "gold"} for word in sorted(words)]
    study([{"instruction": "Say", "input": word} for word in words], replies)
    assert "r.jsonl: using predict as text, prompt; ignoring label." in run()
    assert texts() == words


@pytest.mark.parametrize("suffix", ["jsonl", "json", "csv", "xlsx", "parquet"])
@pytest.mark.parametrize(
    "row",
    [
        {"instruction": "Un?", "input": "", "output": "Dau", "text": "Un? Dau"},
        {"conversations": [{"from": "human", "value": "Un?"}, {"from": "gpt", "value": "Dau"}]},
        {"prompt": [USER], "completion": [ASSISTANT]},
        {"prompt": "Un?", "chosen": [USER, ASSISTANT], "rejected": "Na"},
        {"inputs": "Un?", "targets": "Dau"},
    ],
)
def test_any_layout_in_any_format(row, suffix):
    table, path = pd.DataFrame([row, row]), Path(f"p.{suffix}")
    if suffix.startswith("json"):
        table.to_json(path, orient="records", lines=True)
    else:
        {"csv": table.to_csv, "xlsx": table.to_excel, "parquet": table.to_parquet}[suffix](path, index=False)
    assert [item.turns for item in read_prompts(path)] == [(Turn("Un?", reference="Dau"),)] * 2


@pytest.mark.parametrize(
    ("file", "message", "reference", "system"),
    [
        ("alpaca-output-dropped/p.json", ASKED, f"GOLD {RIGHT[0]}", None),
        ("same-instruction/p.json", "Cyfieitha i'r Gymraeg.\n\nGood morning", "Bore da", None),
        (
            "history-system-dropped/p.json",
            "User: Nia ydw i.\nAssistant: Helo Nia!\n\nA beth yw fy enw i?",
            "Nia.",
            "Ateb yn Gymraeg.",
        ),
        (
            "inspect-choices-dropped/p.jsonl",
            "Pa un o’r rhain sydd yng Nghymru?\n\nA) Bangor\nB) Leeds",
            "A) Bangor",
            None,
        ),
    ],
)
def test_nothing_of_a_prompt_is_dropped(file, message, reference, system):
    item = read_prompts(CASES / file)[0]
    assert (item.turns[0].message, item.turns[0].reference, item.system) == (message, reference, system)


@pytest.mark.parametrize(
    "others", [{"answers": ["x"], "conversation": "c1", "response": {"x": 1}}, {"completion": "x", "label": False}]
)
def test_columns_that_are_no_gold_answer_change_nothing(others):
    (item,) = read_prompts(write("p.jsonl", [{"prompt": "Un?", "input": "Dau", **others}]))
    assert item.turns == (Turn("Un?", context="Dau"),)


def test_names_in_votes_ignore_case():
    (pair,) = cli_json("rank", CASES / "vote-name-case/v.csv")["pairs"]
    assert (pair["a"], pair["b"], pair["losses"]) == ("base", "tuned", 3)
