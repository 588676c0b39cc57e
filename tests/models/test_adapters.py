import os
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import peft
import pytest
import torch
import transformers

from evalkit.calls import Call, Score
from evalkit.errors import InputError
from evalkit.models.base import Feed
from tests import tiny
from tests.conftest import spawn, write
from tests.models.studies import backend, fp32, replies, study
from tests.models.test_hf import assert_same_as_generate

ASKED = Score("The cat sat on the", (" mat today",))
LINEAR = ["q_proj", "v_proj", "up_proj"]
TIED = "adapter-on-tied-embeddings"


def score(arm):
    feed = Feed("m")
    feed.waiting.append(Call("k", ASKED))
    ((_, result),) = backend(arm).serve(feed)
    return result.logprobs[0]


def expected(model, folder):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    head = tokenizer.encode(ASKED.prompt)
    ids = head + tokenizer.encode(ASKED.continuations[0], add_special_tokens=False)
    with torch.no_grad():
        table = model.eval()(input_ids=torch.tensor([ids])).logits[0].float().log_softmax(-1)
    return pytest.approx(sum(table[at - 1, ids[at]].item() for at in range(len(head), len(ids))), abs=2e-3)


def load(folder, **options):
    return transformers.AutoModelForCausalLM.from_pretrained(folder, **options)


def train(folder, model, seed=1, size=0.05, **settings):
    """Saves a LoRA whose every trainable weight has moved. With no `size` it changes nothing."""
    torch.manual_seed(seed)
    tuned = peft.get_peft_model(model, peft.LoraConfig(**{"r": 4, "target_modules": LINEAR} | settings))
    for weight in tuned.parameters():
        if weight.requires_grad:
            weight.data += size * torch.randn_like(weight)
    tuned.save_pretrained(folder)
    return tuned.eval()


@pytest.mark.parametrize(
    ("settings", "was_wrong"),
    [
        ({}, False),
        ({"use_dora": True}, False),
        ({"target_modules": ["embed_tokens"]}, True),
        ({"target_modules": ["lm_head", "q_proj"]}, True),
        ({"target_modules": ["embed_tokens", "lm_head"]}, True),
        ({"target_modules": ["embed_tokens"], "ensure_weight_tying": True}, True),
        ({"modules_to_save": ["lm_head"]}, False),
        ({"target_modules": ["embed_tokens"], "modules_to_save": ["lm_head"]}, False),
        ({"trainable_token_indices": {"embed_tokens": [5, 6], "lm_head": [5, 6]}}, False),
        ({"modules_to_save": ["embed_tokens", "norm"]}, False),
        ({"modules_to_save": ["embed_tokens"], "ensure_weight_tying": True}, False),
        ({"trainable_token_indices": list(range(900))}, False),
        ({"trainable_token_indices": {"lm_head": list(range(900))}}, True),
    ],
    ids=lambda value: str(value)[:70],
)
def test_an_adapter_on_a_tied_model_equals_peft(llama, settings, was_wrong):
    train("a", load(llama), **settings)
    tuned, arm = peft.PeftModel.from_pretrained(load(llama), "a"), fp32(llama, adapters="a")
    assert score(arm) == expected(tuned, llama)
    assert_same_as_generate(replies(arm, limit=1), llama, 8, tuned)
    assert (TIED in backend(arm).fixes(ASKED)) == was_wrong
    assert backend(arm | {"dtype": "bfloat16"}).fixes(ASKED) == backend(f"hf:{llama}").fixes(ASKED)


def test_scaled_embeddings_equal_peft_and_untied_ones_keep_their_keys(tmp_path):
    for tied in (True, False):
        base = tiny.model(tmp_path / f"{tied}", "Gemma3Text", tie_word_embeddings=tied)
        tuned, arm = train("a", load(base), target_modules=["embed_tokens"]), fp32(base, adapters="a")
        assert score(arm) == expected(tuned, base)
        assert (TIED in backend(arm).fixes(ASKED)) == tied


@pytest.mark.parametrize("precision", [{"quantization": "nf4"}, {"quantization": "int8"}, {"dtype": "bfloat16"}, {}])
def test_stacked_adapters_all_count(llama, precision):
    targets = [*LINEAR, "embed_tokens"]
    train("a", load(llama), target_modules=targets)
    train("b", load(llama), seed=2, target_modules=["q_proj", "o_proj"])
    train("nothing", load(llama), size=0, target_modules=targets)
    arm = fp32(llama) | precision
    assert score(arm | {"adapters": ["a", "nothing"]}) == pytest.approx(score(arm | {"adapters": "a"}), abs=1e-3)
    kind, options = precision.get("quantization"), {"dtype": arm["dtype"], "device_map": "cpu"}
    if kind:
        options["quantization_config"] = transformers.BitsAndBytesConfig(
            load_in_4bit=kind == "nf4", load_in_8bit=kind == "int8", bnb_4bit_quant_type="nf4"
        )
    both = peft.PeftModel.from_pretrained(load(llama, **options), "a")
    both.load_adapter("b", "b")
    both.base_model.set_adapter(["default", "b"])
    stacked = backend(arm | {"adapters": ["a", "b"]})
    # Coarse activations round differently when they are added in another order.
    slack = 0.3 if kind == "int8" or "dtype" in precision else 2e-3
    assert expected(both, llama).expected == pytest.approx(score(arm | {"adapters": ["a", "b"]}), abs=slack)
    assert ("stacked-adapters-unmerged" in stacked.fixes(ASKED)) == bool(precision)
    assert "stacked-adapters-keep-embeddings" not in stacked.fixes(ASKED)
    assert "stacked-adapters-keep-embeddings" in backend(arm | {"adapters": ["a", "nothing"]}).fixes(ASKED)


def test_an_adapter_trained_on_the_merged_first_equals_peft(llama):
    first = train("a", load(llama), modules_to_save=["embed_tokens", "lm_head"]).merge_and_unload()
    second = train("b", first, seed=2, target_modules=["q_proj", "embed_tokens"], use_dora=True)
    assert score(fp32(llama, adapters=["a", "b"])) == expected(second, llama)
    with pytest.raises(InputError, match="dtype: float32"):
        score(fp32(llama, adapters=["a", "b"], quantization="nf4"))


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"use_dora": True},
        {"target_modules": ["q_proj", "lm_head"]},
        {"modules_to_save": ["lm_head", "norm"]},
        {"trainable_token_indices": list(range(900))},
    ],
    ids=lambda value: str(value)[:50],
)
def test_adapters_on_an_offloaded_model(llama, settings):
    tuned = train("a", load(llama), **settings)
    train("nothing", load(llama), size=0)
    places = {"model.embed_tokens": "cpu", "lm_head": "cpu", "model.rotary_emb": "cpu", "model.layers.0": "cpu"}
    places |= {"model.layers.1": "disk", "model.norm": "disk"}
    write(
        "mine.py",
        "import transformers\ndef load(path):\n"
        f"    return transformers.AutoModelForCausalLM.from_pretrained(path, device_map={places}, offload_folder='off')\n",
    )
    arm = {"model": f"hf:{llama}", "loader": "mine.py:load", "adapters": ["a", "nothing"]}
    assert score(arm) == expected(tuned, llama)


def test_an_adapter_folder_may_hold_the_bases_config(llama):
    tuned = train("a", load(llama))
    shutil.copy(llama / "config.json", "a")
    assert score(fp32("a")) == expected(tuned, llama)


def test_an_adapter_whose_base_is_gone_says_how_to_name_it(llama, tmp_path):
    train("a", load(shutil.copytree(llama, tmp_path / "gone")))
    shutil.rmtree(tmp_path / "gone")
    with pytest.raises(InputError, match=r"model: hf:BASE, adapters: \[a\]"):
        backend("hf:a").fingerprint()
    assert TIED not in backend("hf:a").fixes(ASKED)


@pytest.mark.parametrize("option", [{"adapters": "a"}, {"quantization": "nf4"}], ids=str)
def test_a_model_on_disk_asks_the_hub_for_nothing(llama, option):
    """bitsandbytes would fetch a kernel, on a processor with bfloat16 instructions."""
    asked = []

    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

        do_HEAD = do_POST = do_GET

    train("a", load(llama))
    write("study.yaml", study(fp32(llama, **option), limit=1))
    with HTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        run = spawn(
            "run",
            "study.yaml",
            env=os.environ | {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HUB_OFFLINE": "0"},
        )
        _, errors = run.communicate()
        hub.shutdown()
    assert (run.returncode, asked) == (0, []), errors


def test_dora_on_8_bits_is_pefts(llama):
    train("a", load(llama), use_dora=True)
    base = load(llama, quantization_config=transformers.BitsAndBytesConfig(load_in_8bit=True), device_map="auto")
    arm = fp32(llama, adapters="a", quantization="int8")
    assert score(arm) == pytest.approx(expected(peft.PeftModel.from_pretrained(base, "a"), llama).expected, rel=0.02)
