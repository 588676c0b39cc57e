import math
from pathlib import Path

import pytest
import torch
import transformers

import evalkit
from evalkit.calls import Likelihoods
from evalkit.store import Store
from evalkit.suites import lm_eval_tasks
from tests.conftest import cli, cli_json, read, write
from tests.suites.tasks import task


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
