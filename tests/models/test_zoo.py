"""Every architecture gives transformers' own greedy text and likelihoods, so that no new release breaks one unseen."""

from contextlib import closing

import pytest
import torch

from evalkit.calls import Generate, Message, Sampling, Score
from evalkit.models.hf import packed
from evalkit.models.hf.packed import PackedRuntime
from tests import zoo
from tests.models.studies import ask, backend

pytestmark = pytest.mark.slow

TEXT = "The quick brown fox jumps over the lazy dog, and then it goes home to sleep by the fire. "
# With the template, the third is just short of the 64 tokens at which one Phi changes its rotations.
PROMPTS = ["Hi", "Name a colour.", TEXT[:39], TEXT, TEXT * 2 + "Why?"]
CHAT = ["My name is Sian and I live in Bangor.", "What is the weather like there?", "What is my name?"]
SCORES = [
    ("The cat sat on the", (" mat", " mat today", " floor")),
    (TEXT[:60], (" no", " certainly yes")),
    (TEXT * 2 + "Answer:", (" yes", " no")),
    ("", ("A short one.", "A short two.")),
]
NEW = 8
# test_loading.py has these: two refusals, and one that transformers cannot build without timm.
ELSEWHERE = {"mt5", "mbart", "gemma3n-cond"}
UNPACKED = {"recurrent-gemma", "bloom", "xglm"}


def greedy(model, tokenizer, messages):
    ids = tokenizer.apply_chat_template(
        [vars(m) for m in messages], sanitize_control_tokens=True, return_tensors="pt"
    ).input_ids
    new = model.generate(
        ids, attention_mask=torch.ones_like(ids), max_new_tokens=NEW, do_sample=False, eos_token_id=[1, 4]
    )
    return tokenizer.decode([token for token in new[0, ids.shape[1] :].tolist() if token not in (1, 4)])


@torch.no_grad()
def likelihood(model, tokenizer, context, continuation):
    head = tokenizer.encode(context) or [2]
    ids = head + tokenizer.encode(continuation)
    table = model(torch.tensor([ids[:-1]])).logits[0].log_softmax(-1)
    return sum(table[at - 1, ids[at]].item() for at in range(len(head), len(ids)))


@pytest.mark.parametrize("name", [name for name in zoo.ZOO if name not in ELSEWHERE])
def test_text_and_likelihoods_equal_transformers(name, tmp_path, monkeypatch):
    folder, tokenizer = zoo.build(name, tmp_path / name), zoo.tokenizer()
    model, read, forward = zoo.load(name, folder), [], PackedRuntime.forward
    monkeypatch.setattr(PackedRuntime, "forward", lambda self, chunks: read.extend(chunks) or forward(self, chunks))
    with closing(backend({"model": f"hf:{folder}", "dtype": "float32", "device": "cpu"})) as local:
        asked = [(Message("user", prompt),) for prompt in PROMPTS]
        replies = ask(local, [Generate(messages, Sampling(max_tokens=NEW)) for messages in asked])
        assert [reply.text for reply in replies] == [greedy(model, tokenizer, messages) for messages in asked]

        history, read[:] = (), []
        for turn in CHAT:
            history += (Message("user", turn),)
            (reply,) = ask(local, [Generate(history, Sampling(max_tokens=NEW))])
            assert reply.text == greedy(model, tokenizer, history)
            history += (Message("assistant", reply.text),)
        # That Phi reads its whole history once more, as it grows long.
        if name not in {*UNPACKED, "phi4-mini-past-4k"}:
            assert 0 < sum(len(chunk.tokens) for chunk in read) < 1.5 * reply.usage.input

        for (context, continuations), found in zip(
            SCORES, ask(local, [Score(*score) for score in SCORES]), strict=True
        ):
            expected = [likelihood(model, tokenizer, context, continuation) for continuation in continuations]
            assert found.logprobs == pytest.approx(expected, abs=2e-3)


def test_a_sliding_layer_keeps_only_a_ring_and_stays_exact(tmp_path, monkeypatch):
    monkeypatch.setattr(packed, "MARGIN", 0)
    folder, tokenizer = zoo.build("gemma4-E-cond", tmp_path / "m"), zoo.tokenizer()
    model = zoo.load("gemma4-E-cond", folder)
    # The ring holds 16 + 512 positions. These go back within it, beyond it, and to before it was full.
    contexts = [TEXT * 14, TEXT * 13 + "Well?", TEXT * 7 + "So?", TEXT * 2]
    with closing(backend({"model": f"hf:{folder}", "dtype": "float32", "device": "cpu"})) as local:
        for context in contexts:
            (found,) = ask(local, [Score(context + ":", (" yes", " no way", " never"))])
            expected = [likelihood(model, tokenizer, context + ":", choice) for choice in (" yes", " no way", " never")]
            assert found.logprobs == pytest.approx(expected, abs=2e-3)
        assert sorted({cells.tensor.shape[2] for cells in local._scheduler.runtime.cache.layers})[0] == 528


@pytest.mark.parametrize(
    ("name", "short", "long"),
    [
        ("falcon-mamba", ["mamba-state"], ["mamba-state"]),
        ("phimoe-window", ["window-from-mask"], ["window-from-mask"]),
        ("phi4-mini", [], ["long-rope"]),
        ("qwen3.5-text", [], []),
    ],
)
def test_only_what_an_earlier_runtime_got_wrong_is_made_again(name, short, long, tmp_path):
    local = backend(f"hf:{zoo.build(name, tmp_path / name)}")
    found = [set(local.fixes(Score(text, (" a",)))) for text in (TEXT, TEXT * 50)]
    assert found == [set(short), set(long)]
