import hashlib
import json
import math
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

from evalkit.calls import Reply
from evalkit.gating.record import Limits
from evalkit.gating.rules import on_judge
from evalkit.models.local import divergence
from evalkit.models.local.backend import Local
from evalkit.models.local.divergence import diverge, summarise
from evalkit.stats.tallies import Played, tally
from tests import scripted, tiny
from tests.conftest import cli, cli_json, questions, read, write

TEXT = """\
The council will meet on Tuesday to discuss the new bridge over the river.
Farmers in the valley say that the dry summer has halved their harvest.
She opened the letter slowly, and read it twice before she said a word.
Trains to the coast run every hour, except on Sundays and public holidays.
The museum keeps its oldest maps in a cool, dark room below the library.
Most of the children walk to school, although a few come by bus.
"""
QUICK = ("--limit", 4, "--max-tokens", 12)


def test_real_files_pass_or_fail_for_the_right_reason(smol, smol_f16, smol_q8, tmp_path):
    files = [
        smol_f16,
        smol_q8,
        tiny.quantise(smol_f16, tmp_path / "Q2_K.gguf", "Q2_K"),
        tiny.write_gguf(smol, tmp_path / "damaged.gguf", damage="blk.11.ffn_down.weight"),
        tiny.write_gguf(smol, tmp_path / "template.gguf", template=tiny.GEMMA_TEMPLATE),
    ]
    flags = ("--text", write("text.txt", TEXT), *QUICK)
    found = cli_json("gate", f"gguf:{smol_f16}", *(f"gguf:{file}" for file in files), *flags, status=1)["candidates"]
    assert [own["verdict"] for own in found] == ["pass", "pass", "fail", "fail", "fail"]
    assert [own["passed"] for own in found] == [True, True, False, False, False]
    reasons = ["within KL limits"] * 2 + ["above the limit"] * 2 + ["chat template differs"]
    assert all(reason in own["reasons"][0] for reason, own in zip(reasons, found, strict=True))
    assert (found[0]["kl"], found[0]["same_top_token"]) == (0, 1)
    manifest = json.loads(read("results/gate/MANIFEST.json"))
    assert manifest["candidates"][1]["files"][0]["sha256"] == hashlib.sha256(smol_q8.read_bytes()).hexdigest()
    assert Path("reports/gate/kl.svg").exists()
    cli("card", "gate", "README.md")
    assert "| smol-Q8_0 | 145 MB |" in read("README.md")
    cli("gate", f"hf:{smol}", f"gguf:{smol_q8}", "--lang", "cy", *flags)


def test_kl_agrees_with_the_full_vocabulary(smol, tmp_path):
    reference, other = (transformers.AutoModelForCausalLM.from_pretrained(smol, dtype=torch.float32) for _ in range(2))
    tokenizer = transformers.AutoTokenizer.from_pretrained(smol)
    torch.manual_seed(0)
    with torch.no_grad():
        for layer in other.model.layers:
            layer.mlp.up_proj.weight *= 1 + 0.1 * torch.randn_like(layer.mlp.up_proj.weight)
        exact = []
        for line in TEXT.splitlines():
            tokens = torch.tensor([[tokenizer.bos_token_id, *tokenizer.encode(line)][:-1]])
            p, q = (model(tokens).logits[0].double().log_softmax(-1) for model in (reference, other))
            exact += (p.exp() * (p - q)).sum(-1).tolist()
    other.save_pretrained("other")
    tokenizer.save_pretrained("other")
    arms = (json.dumps({"model": f"hf:{path}", "dtype": "float32"}) for path in (smol, "other"))
    found = cli_json("gate", *arms, "--text", write("text.txt", TEXT), "--limit", 1, "--max-tokens", 1, "--max-kl", 9)
    assert found["candidates"][0]["kl"] == pytest.approx(np.mean(exact), rel=0.01)


def test_the_summary_holds_for_262000_flat_logits():
    chance, errors = np.random.default_rng(0), []
    for _ in range(40):
        p = chance.normal(0, 2, 262_144).astype(np.float32)
        q = p + chance.normal(0, 0.3, len(p)).astype(np.float32)
        log_p, log_q = (torch.tensor(own).double().log_softmax(-1) for own in (p, q))
        ids, log_probs, tail, _ = summarise(p - p.max())
        errors.append(diverge(q - q.max(), ids, log_probs, tail)[0] / (log_p.exp() @ (log_p - log_q)).item())
    assert np.mean(errors) == pytest.approx(1, abs=0.05)


def test_another_tokenizer_fails_and_gets_no_kl(llama, tmp_path):
    token = transformers.AutoTokenizer.from_pretrained(llama).convert_ids_to_tokens(999)
    tiny.write_gguf(llama, tmp_path / "odd.gguf", rename={token: "zzz"})
    write("junk.gguf", "not a model")
    odd, junk = cli_json("gate", f"hf:{llama}", "gguf:odd.gguf", "gguf:junk.gguf", *QUICK, status=1)["candidates"]
    assert (odd["kl"], "token 999" in odd["reasons"][0], "cannot load" in junk["reasons"][0]) == (None, True, True)


def test_one_short_text_is_inconclusive_and_a_base_model_needs_no_prompts(base_model, tmp_path):
    tiny.write_gguf(base_model, tmp_path / "base.gguf")
    found = cli_json("gate", f"hf:{base_model}", "gguf:base.gguf", "--text", write("t.txt", "One line."), status=4)
    assert (found["candidates"][0]["verdict"], found["candidates"][0]["passed"]) == ("inconclusive", False)


@pytest.mark.parametrize("long", [False, True])
def test_only_a_very_long_line_is_read_in_short_windows(base_model, monkeypatch, long):
    line, cut, windows = " ".join([*TEXT.split()] * 12), [], divergence.windows
    monkeypatch.setattr("evalkit.gating.calls.LONG_TEXT", len(line) - long)
    monkeypatch.setattr(divergence, "windows", lambda *given: cut.append(list(windows(*given))) or cut[-1])
    tiny.write_gguf(base_model, Path("base.gguf"))
    found = cli_json("gate", f"hf:{base_model}", "gguf:base.gguf", "--text", write("t.txt", line))["candidates"][0]
    tokens = len(transformers.AutoTokenizer.from_pretrained(base_model).encode(line))
    assert found["corpora"]["English"]["tokens"] == tokens > 2048
    assert found["kl"] < 1e-3
    of_reference, of_candidate = cut
    assert of_reference == of_candidate
    assert {len(window) - 1 for window, _ in of_reference} == {512 if long else 2048}
    if long:
        assert len(of_reference) == math.ceil(tokens / 512)


def test_side_files_are_disposable(llama, llama_gguf):
    flags = (*QUICK, "--lang", "hy")
    cli("gate", f"hf:{llama}", f"hf:{llama}", *flags)
    shutil.rmtree("results/.scratch")
    assert "calls" not in cli("gate", f"hf:{llama}", f"hf:{llama}", *flags).stderr
    assert list(cli_json("gate", f"hf:{llama}", f"gguf:{llama_gguf}", *flags)["candidates"][0]["corpora"]) == [
        "Armenian",
        "English",
    ]


@pytest.mark.parametrize(
    ("judge", "limit", "status"),
    [(scripted.sound_judge, 40, 0), (scripted.sound_judge, 4, 4), (scripted.always_first, 40, 4)],
)
def test_no_measurable_damage_needs_evidence(server, llama, judge, limit, status):
    server.judge = judge
    flags = ("--limit", limit, "--max-tokens", 2, "--judge", json.dumps(server.model("judge")))
    (found,) = cli_json("gate", f"hf:{llama}", f"hf:{llama}", *flags, status=status)["candidates"]
    assert ("no measurable damage" in found["reasons"]) is (status == 0)


@pytest.mark.parametrize(
    ("played", "verdicts"),
    [
        ([Played(1)] * 70 + [Played(0)] * 70, []),
        ([Played(0.5, flipped=True)] * 140, ["inconclusive"]),
        ([Played(0.5)] * 100 + [Played(None)] * 40, ["inconclusive"]),
        ([Played(1)] * 30 + [Played(0)] * 110, ["fail"]),
    ],
)
def test_a_trusted_judges_verdicts(played, verdicts):
    assert [found.verdict for found in on_judge(tally(played), True, Limits(kl=1, margin=0.1))] == verdicts


@pytest.mark.parametrize(
    ("gained", "lost", "verdict"),
    [(0, 0, "pass"), (3, 3, "pass"), (0, 12, "pass"), (1, 0, "inconclusive"), (7, 0, "inconclusive"), (8, 0, "fail")],
)
def test_the_rule_on_flags(llama, monkeypatch, gained, lost, verdict):
    """Two copies of one model, so that KL is zero, whose replies are spoilt on chosen prompts."""
    serve = Local.serve

    def spoilt(self, feed):
        corrupt = range(gained) if self.spec.context else range(20, 20 + lost)
        for call, result in serve(self, feed):
            if isinstance(result, Reply):
                number = int(re.search(r"\d+", call.request.prompt[0].content)[0])
                result = Reply(f"That is number {number}" + " \ufffd here" * (number in corrupt), "stop")
            yield call, result

    monkeypatch.setattr(Local, "serve", spoilt)
    arms = f"hf:{llama}", json.dumps({"model": f"hf:{llama}", "context": 999})
    status = {"pass": 0, "fail": 1, "inconclusive": 4}[verdict]
    (found,) = cli_json("gate", *arms, "--prompts", questions(40), "--max-tokens", 1, status=status)["candidates"]
    assert found["verdict"] == verdict
    assert (f"more corrupt replies than the reference ({gained} gained" in found["reasons"][0]) is (verdict != "pass")
