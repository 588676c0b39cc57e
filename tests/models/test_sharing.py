import pickle
import re
import shutil
import weakref
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import peft
import pytest
import torch

from evalkit.models import registry
from evalkit.models.hf import loading, sharing, vocabulary
from evalkit.models.local.runtime import Chunk
from evalkit.runner.jobs import Task, once
from evalkit.runs.folder import OutFolder
from tests import tiny, zoo
from tests.conftest import write
from tests.models.studies import backend, fp32, replies
from tests.models.test_adapters import ASKED, load, train
from tests.models.test_zoo import ELSEWHERE


@pytest.fixture
def loads(monkeypatch):
    """A weak reference to each model that was loaded. No two may ever be in memory."""
    found, original = [], loading.load_model

    def load_model(*arguments):
        assert not any(model() for model in found)
        model, tokenizer = original(*arguments)
        found.append(weakref.ref(model))
        return model, tokenizer

    monkeypatch.setattr(loading, "load_model", load_model)
    return found


def running():
    return OutFolder(Path("out")).runner(SimpleNamespace(name="s", batch_size=None), Path(), None, None)


def logits(local):
    with closing(local), closing(local.load_runtime()) as runtime:
        found = runtime.forward([Chunk(0, 0, [5, 6, 70, 80, 90], 1)]).row(0).tobytes()
        # As `serve` leaves it.
        local.free_weights()
    return found


def assert_same_as_alone(arms, loads, expected_loads=1):
    alone = [logits(backend(arm)) for arm in arms]
    assert len(set(alone)) == len(arms)
    loads.clear()
    with running() as runner:
        for number in [*range(len(arms)), *reversed(range(len(arms)))]:
            assert logits(registry.create(registry.parse(arms[number]), runner.workspace)) == alone[number], number
    assert len(loads) == expected_loads and not any(model() for model in loads)


def score(runner, *arms):
    tasks = [Task("score", "arm", runner.open(registry.parse(arm), False), {0: once(ASKED)}, 1) for arm in arms]
    runner.run(tasks)
    assert not runner.stop


@pytest.mark.parametrize("tied", [True, False])
@pytest.mark.parametrize("precision", [{}, {"dtype": "bfloat16"}, {"quantization": "nf4"}, {"quantization": "int8"}])
def test_an_arm_gives_the_logits_that_it_gives_alone(tmp_path, loads, precision, tied):
    base = tiny.model(tmp_path / "base", "Llama", tie_word_embeddings=tied, attention_bias=True)
    kinds = {
        "lora": {},
        "dora": {"use_dora": True},
        "bias": {"bias": "all"},
        "saved": {"modules_to_save": ["embed_tokens", "norm"]},
        "head": {"target_modules": ["lm_head", "q_proj"]},
        "embeddings": {"target_modules": ["embed_tokens"]},
        "tokens": {"trainable_token_indices": [5, 6]},
    }
    for seed, (name, settings) in enumerate(kinds.items()):
        train(name, load(base), seed, **settings)
    tiny.grown_adapter(tmp_path / "grown", base)
    stacks = [[], *([name] for name in kinds), ["grown"], ["saved", "lora"], ["lora", "head"]]
    assert_same_as_alone([fp32(base, adapters=stack) | precision for stack in stacks], loads)


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in zoo.ZOO if name not in ELSEWHERE])
def test_every_architecture_shares_its_base(name, tmp_path, loads):
    base = zoo.build(name, tmp_path / name)
    model = zoo.load(name, base)
    linear = [path for path, layer in model.named_modules() if type(layer).__name__ in ("Linear", "Conv1D")]
    # PEFT refuses the last of Mamba's projections.
    targets = [path for path in linear if not re.search("out_proj|head|embed|vis|audio|modal", path)]
    train("a", model, target_modules=targets)
    assert_same_as_alone([fp32(base), fp32(base, adapters="a")], loads)


def test_the_base_is_loaded_again_where_a_second_copy_would_not_fit(llama, loads, monkeypatch):
    train("a", load(llama))
    monkeypatch.setattr(sharing, "memory", lambda: 1)
    assert_same_as_alone([fp32(llama), fp32(llama, adapters="a")], loads, expected_loads=3)
    # Unmerged, it needs no second copy.
    assert_same_as_alone([fp32(llama, adapters=names, dtype="bfloat16") for names in ([], ["a"])], loads)


def test_an_adapter_that_rewrites_the_base_gets_its_own(llama, loads):
    train("a", load(llama), init_lora_weights="olora")
    other = peft.get_peft_model(load(llama), peft.IA3Config(target_modules=["down_proj"], init_ia3_weights=False))
    other.save_pretrained("b")
    assert_same_as_alone([fp32(llama, adapters=names) for names in ([], ["a"], ["b"])], loads, expected_loads=6)


@pytest.mark.parametrize(
    ("patch", "count"), [("pass", 1), ("mlp.forward = lambda x: mlp.down_proj(mlp.up_proj(x))", 4)]
)
def test_a_loaders_model_is_shared_unless_it_is_patched(llama, loads, patch, count):
    source = "import transformers\ndef load(path, **options):\n"
    source += "    model = transformers.AutoModelForCausalLM.from_pretrained(path, **options)\n"
    write("mine.py", f"{source}    mlp = model.model.layers[0].mlp\n    {patch}\n    return model\n")
    train("a", load(llama))
    assert_same_as_alone([fp32(llama, adapters=names, loader="mine.py:load") for names in ([], ["a"])], loads, count)


def test_a_study_loads_each_base_once_in_any_order(llama, qwen, loads):
    train("a", load(llama))
    train("b", load(qwen))
    arms = {"a": fp32(llama, adapters="a"), "q": fp32(qwen), "l": fp32(llama), "b": fp32(qwen, adapters="b")}
    together = replies(None, limit=2, top={"arms": arms})
    assert len(loads) == 2
    assert list(together[together.arm == "b"].text) == list(replies(arms["b"], limit=2, out="alone").text)


def test_the_base_stays_between_calls_until_another_model_loads(llama, qwen, llama_gguf, loads):
    for seed, name in enumerate("abc"):
        train(name, load(llama), seed)
    with running() as runner:
        score(runner, fp32("a"))
        score(runner, fp32(llama))
        assert len(loads) == 1
        score(runner, fp32(qwen), fp32("b"))
        assert len(loads) == 2
        assert pickle.loads(pickle.dumps(runner.workspace)).shared.base is None
        score(runner, f"gguf:{llama_gguf}")
        assert loads[1]() is None
        score(runner, fp32("c"))
        assert loads[2]()
    assert loads[2]() is None


def test_the_bare_base_is_held_once(llama):
    with running() as runner:
        layer = runner.open(registry.parse(fp32(llama)), False).backend.load_runtime().model.model.layers[0].mlp.up_proj
        lent = runner.workspace.shared.base[0].model.layers[0].mlp.up_proj
        address = torch.ops.mkldnn.data_ptr if layer.weight.is_mkldnn else torch.Tensor.data_ptr
        assert layer is not lent and address(layer.weight) == address(lent.weight)


def test_copies_of_a_tokenizer_load_once(llama, monkeypatch):
    loaded, original = [], vocabulary.load_tokenizer
    monkeypatch.setattr(vocabulary, "load_tokenizer", lambda *given: loaded.append(given[0].name) or original(*given))
    for rank, name in enumerate("abc", 2):
        train(name, load(llama), r=rank)
        for path in llama.glob("token*"):
            shutil.copy(path, name)
    write("c/chat_template.jinja", "{{ messages[0].content }}")
    with running() as runner:
        score(runner, *map(fp32, "abc"))
    assert loaded == ["a", "c"]
