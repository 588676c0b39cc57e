"""Suites against lm-eval's own model, and the token and overlap commands."""

import gzip
import json
import lzma
import math
import random
import unicodedata
from pathlib import Path

import pytest
import torch
import transformers

import evalkit
from evalkit.calls import Likelihoods
from evalkit.overlap import corpus
from evalkit.store import Store
from evalkit.study import builtin
from evalkit.study.prompts import read_prompts
from evalkit.suites import lm_eval_tasks
from tests.conftest import cli, cli_json, read, write

CHOICES = [["Caerdydd", "Caernarfon", "Caer"], ["mae hi'n braf", "mae hi'n oer iawn", "na"], ["A", "B", "C"]]
SHAPES = {
    "choice": {},
    "empty": {"doc_to_text": "", "target_delimiter": ""},
    "rolling": {
        "output_type": "loglikelihood_rolling",
        "doc_to_text": "",
        "doc_to_target": "{{question * 12}}",
        "doc_to_choice": None,
        "metric_list": [{"metric": "bits_per_byte"}],
    },
    "written": {
        "output_type": "generate_until",
        "doc_to_target": "{{choices[0]}}",
        "doc_to_choice": None,
        "generation_kwargs": {"until": ["e"], "max_gen_toks": 6},
        "metric_list": [{"metric": "exact_match"}],
    },
}


def task(shape="choice", name="mine", size=9):
    docs = [{"question": f"Beth yw rhif {n}?", "choices": CHOICES[n % 3], "answer": n % 2} for n in range(size)]
    config = {
        "task": name,
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": str(write(f"tasks/{name}.jsonl", docs))}},
        "test_split": "test",
        "output_type": "multiple_choice",
        "doc_to_text": "Q: {{question}}\nA:",
        "doc_to_choice": "choices",
        "doc_to_target": "answer",
        "metric_list": [{"metric": "acc"}, {"metric": "acc_norm"}],
    } | SHAPES[shape]
    return str(write(f"tasks/{name}.yaml", {key: value for key, value in config.items() if value is not None}))


def fp32(folder, **options):
    return {"model": f"hf:{folder}", "dtype": "float32", **options}


def logprobs(out="."):
    results = Store(Path(out) / "results/store.jsonl").results
    return [result.logprobs for result in results.values() if isinstance(result, Likelihoods)]


@pytest.mark.parametrize("model", ["llama", "gemma"])
@pytest.mark.parametrize(
    ("shape", "shots", "chat"),
    [
        ("choice", 0, False),
        ("empty", 0, False),
        ("rolling", 0, False),
        ("choice", 2, False),
        ("choice", 2, True),
        ("written", 1, False),
    ],
)
def test_every_item_agrees_with_hflm(request, model, shape, shots, chat):
    import lm_eval
    from lm_eval.models.huggingface import HFLM
    from lm_eval.tasks import TaskManager

    folder, path, context = request.getfixturevalue(model), task(shape), 40 if shape == "rolling" else 512
    suites = {"tasks": path, "num_fewshot": shots, "chat_template": chat}
    ours = evalkit.run({"arms": {"m": fp32(folder, context=context)}, "suites": suites}).summary["suites"]["mine"]["m"]
    theirs = lm_eval.simple_evaluate(
        HFLM(str(folder), device="cpu", dtype="float32", max_length=context),
        tasks=[path],
        num_fewshot=shots,
        apply_chat_template=chat,
        task_manager=TaskManager(include_defaults=False),
        bootstrap_iters=0,
    )
    assert {name: figure["mean"] for name, figure in ours.items()} == pytest.approx(
        {name: theirs["results"]["mine"][f"{name},none"] for name in ours}, rel=1e-5
    )
    answers = [sample["filtered_resps"] for sample in theirs["samples"]["mine"]]
    if shape == "written":
        if model == "llama":
            assert sorted(result.text for result in Store(Path("results/store.jsonl")).results.values()) == sorted(
                own[0] for own in answers
            )
        return
    for own in answers:
        expected = own if shape == "rolling" else [logprob for logprob, _ in own]
        assert any(found == pytest.approx(expected, abs=1e-3) for found in logprobs())


def test_an_f16_gguf_agrees_with_its_source(smol, smol_f16):
    for out, arm in (("hf", fp32(smol)), ("gguf", f"gguf:{smol_f16}")):
        evalkit.run({"arms": {"m": arm}, "suites": {"tasks": task()}}, out)
    source, converted = (sorted(value for own in logprobs(out) for value in own) for out in ("hf", "gguf"))
    assert converted == pytest.approx(source, abs=0.1)


def test_groups_count_once_differences_are_paired_and_an_api_arm_is_named(llama, base_model, server):
    members = [Path(task(name=name, size=size)).stem for name, size in (("one", 6), ("two", 12))]
    group = write("tasks/both.yaml", {"group": "both", "task": members, "aggregate_metric_list": [{"metric": "acc"}]})
    arms = {"tuned": f"hf:{llama}", "base": f"hf:{base_model}", "api": server.model("m")}
    summary = cli_json(
        "run", write("s.yaml", {"arms": arms, "baseline": "base", "suites": {"tasks": [str(group), task()]}})
    )
    acc = {name: {arm: own["acc"]["mean"] for arm, own in by_arm.items()} for name, by_arm in summary["suites"].items()}
    assert acc["both"]["base"] == pytest.approx((acc["one"]["base"] + 2 * acc["two"]["base"]) / 3)
    assert summary["suite"]["mean"]["base"]["mean"] == pytest.approx((acc["both"]["base"] + acc["mine"]["base"]) / 2)
    gap = next(d for d in summary["suite"]["differences"] if (d["task"], d["metric"]) == ("mine", "acc"))
    assert (
        gap["mean"] == pytest.approx(acc["mine"]["tuned"] - acc["mine"]["base"]) == (gap["higher"] - gap["lower"]) / 9
    )
    assert "api is not scored on mine" in read("reports/s.md") and "with no chat template" in read("reports/s.md")
    assert cli_json("run", "s.yaml", "--dry-run")["calls"] == 0


def test_suites_with_no_local_arm_or_an_unknown_task_are_refused(server, llama):
    assert (
        "log-probabilities"
        in cli("run", write("s.yaml", {"arms": {"m": server.model("m")}, "suites": {"tasks": task()}}), status=2).stderr
    )
    assert (
        "no task 'belebelle'"
        in cli(
            "run", write("s.yaml", {"arms": {"m": f"hf:{llama}"}, "suites": {"tasks": "belebelle"}}), status=2
        ).stderr
    )


@pytest.mark.parametrize(
    ("name", "folder"), [("multiblimp_cym", "multiblimp"), ("include_base_44_armenian", "include"), ("arc_hy", "okapi")]
)
def test_a_named_task_is_found_without_indexing_the_rest(name, folder):
    assert [path.name for path in lm_eval_tasks._folders_defining([name])] == [folder]


def test_bits_per_byte_score_every_token_of_a_long_document_once(llama):
    text = "नेपालको राजधानी काठमाडौं हो। " * 6
    write("held-out.txt", text)
    figures = evalkit.run(
        {"arms": {"m": fp32(llama, context=32)}, "suites": {"texts": {"ne": "held-out.txt"}}}
    ).summary["suites"]["ne"]["m"]
    tokenizer, model = (
        transformers.AutoTokenizer.from_pretrained(llama),
        transformers.AutoModelForCausalLM.from_pretrained(llama),
    )
    tokens, nats = [tokenizer.bos_token_id, *tokenizer.encode(text.strip())], 0
    for position in range(1, len(tokens)):
        end = min(len(tokens), 33 + 16 * max(0, math.ceil((position - 32) / 16)))
        with torch.no_grad():
            nats -= (
                model(torch.tensor([tokens[max(0, end - 33) : position]]))
                .logits[0, -1]
                .log_softmax(-1)[tokens[position]]
                .item()
            )
    assert len(tokens) > 64
    assert figures["bits_per_byte"]["mean"] == pytest.approx(nats / math.log(2) / len(text.strip().encode()), rel=1e-4)
    assert figures["bits_per_character"]["mean"] == pytest.approx(nats / math.log(2) / len(text.strip()), rel=1e-4)


def test_tokens_counts_words_in_any_script_for_both_kinds_of_tokenizer(smol, smol_f16):
    texts = ["नेपालको राजधानी", "mae'n braf, ինչպե՞ս"], ["capital of Nepal", "it is fine, how"]
    files = [write(name, "\n".join(lines)) for name, lines in zip(("own.txt", "en.txt"), texts, strict=True)]
    found = cli_json("tokens", f"hf:{smol}", f"gguf:{smol_f16}", "--text", files[0], "--english", files[1])
    own, english = (sum(map(len, transformers.AutoTokenizer.from_pretrained(smol)(lines).input_ids)) for lines in texts)
    for row in found[::2]:
        assert (row["words"], row["tokens_per_word"], row["ratio_to_english"]) == (5, own / 5, own / english)
    assert (
        "Parallel text"
        in cli("tokens", f"hf:{smol}", "--text", files[0], "--english", write("x.txt", "one"), status=2).stderr
    )


@pytest.mark.parametrize("lang", ["cy", "hy", "ne"])
def test_overlap_finds_every_planted_item_and_no_other(lang, monkeypatch):
    import pyarrow.parquet

    monkeypatch.setattr(corpus, "BLOCK_BYTES", 2000)
    items = [item for item in read_prompts(builtin.prompt_sets()[f"{lang}/single"]) if not item.turns[0].context]
    chance = random.Random(0)
    planted, vocabulary = chance.sample(items, 16), [word for item in items for word in item.turns[0].prompt.split()]

    def documents(own):
        noise = [" ".join(chance.choices(vocabulary, k=40)) for _ in range(40)]
        respelt = (
            unicodedata.normalize("NFD", item.turns[0].prompt.upper()).replace("'", "’").replace(" ", "  ")
            for item in own
        )
        return noise + [f"{noise[0]} ({' '.join(text.splitlines())}) {noise[1]}" for text in respelt]

    write("corpus/a.txt", "\n".join(documents(planted[:4])))
    write(
        "corpus/b.jsonl.gz",
        gzip.compress("\n".join(json.dumps({"text": text}) for text in documents(planted[4:8])).encode()),
    )
    chats = [{"messages": [{"role": "user", "content": text}]} for text in documents(planted[8:12])]
    write("corpus/deep/c.json.xz", lzma.compress(json.dumps(chats).encode()))
    pyarrow.parquet.write_table(pyarrow.table({"text": documents(planted[12:])}), "corpus/d.parquet")
    found = cli_json("overlap", "corpus", "--against", f"{lang}/single", "-n", 13, "-n", 8)
    assert found["documents"] == 176
    assert {match["id"] for match in found["results"][0]["matches"]} == {item.id for item in planted}
    assert [result["documents"] for result in found["results"]] == [16, 16]


def test_overlap_matches_short_items_whole_and_not_across_documents():
    write("items.txt", "Beth yw rhif 3?\nun dau tri pedwar pump\n")
    write("c.txt", "Wel, BETH yw rhif 3, felly?\nbeth yw rhif\nun dau tri\npedwar pump\n")
    for items, name in (("items.txt", "1"), (task(), "mine/3")):
        (match,) = cli_json("overlap", "c.txt", "--against", items)["results"][0]["matches"][-1:]
        assert (match["id"], match["row"], match["passage"]) == (name, 1, "BETH yw rhif 3,")
    assert (
        "c.jsonl, line 2"
        in cli("overlap", write("c.jsonl", '{"text": "a"}\n{oops'), "--against", "items.txt", status=2).stderr
    )
