"""Models in memory: they answer as their saved copies do, and are left as they were found."""

import copy
import gc
import json
import random
import weakref
from pathlib import Path

import pytest

import evalkit
from evalkit import InputError
from tests.conftest import ROOT, cli, published, rows

PROMPTS = [{"prompt": f"What about topic {n}?", "reference": f"Topic {n} is fine."} for n in range(3)]


def compare(**arms):
    return evalkit.compare(arms, prompts=PROMPTS, lang="en", judge=None, max_tokens=6)


def texts(results, arm):
    return list(results.outputs[results.outputs.arm == arm].text)


def bits(results, arm):
    return results.summary["sets"]["single"]["arms"][arm]["reference"]["bits_per_byte"]["mean"]


def replies_stored():
    return sum(row["type"] == "reply" for row in rows("results/store.jsonl"))


def load(folder, kind="lora"):
    """As in the middle of training."""
    import peft
    import transformers

    transformers.set_seed(0)
    options = {"attention_dropout": 0.2}
    if kind == "nf4":
        options["quantization_config"] = transformers.BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4")
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, **options)
    model.config.use_cache = False
    model.gradient_checkpointing_enable()
    if kind != "plain":
        lora = peft.LoraConfig(r=4, target_modules=["q_proj", "v_proj"], lora_dropout=0.3, init_lora_weights=False)
        model = peft.get_peft_model(model, lora)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokenizer(["a", "b c"], padding=True, truncation=True, max_length=3)
    return model.train(), tokenizer


def state(model, tokenizer):
    import numpy
    import torch
    import transformers

    def held(module):
        return {name: copy.copy(value) if "hooks" in name else id(value) for name, value in vars(module).items()}

    return [
        [(type(module), held(module)) for module in model.modules()],
        [(id(p), p.data_ptr(), p.requires_grad, p.data.numpy().tobytes()) for p in model.parameters()],
        [copy.deepcopy(vars(model.config)), model.generation_config.to_dict(), tokenizer.backend_tokenizer.to_str()],
        [random.getstate(), numpy.random.get_state()[1].tolist(), torch.get_rng_state().tolist()],
        [torch.get_num_threads(), torch.is_grad_enabled(), transformers.logging.get_verbosity()],
        transformers.logging.is_progress_bar_enabled(),
    ]


@pytest.mark.parametrize("kind", ["plain", "lora", "nf4"])
def test_it_answers_as_its_saved_copy_and_is_left_as_found(llama, kind):
    import transformers

    model, tokenizer = load(llama, kind)
    model.save_pretrained("saved")
    tokenizer.save_pretrained("saved")
    transformers.logging.set_verbosity_warning()
    transformers.logging.enable_progress_bar()
    before = state(model, tokenizer)
    saved = {"model": "hf:saved", "quantization": "nf4" if kind == "nf4" else None}
    results = compare(live=(model, tokenizer), saved=saved)
    assert state(model, tokenizer) == before
    assert results.complete and bits(results, "live") == pytest.approx(
        bits(results, "saved"), rel=0.02 if kind == "nf4" else 1e-4
    )
    assert kind == "nf4" or texts(results, "live") == texts(results, "saved")


@pytest.mark.parametrize("error", [KeyboardInterrupt, ZeroDivisionError])
def test_it_is_left_as_found_after_an_error(llama, monkeypatch, error):
    from contextlib import suppress

    from evalkit.models.local.scheduler import Scheduler

    def fail(*_):
        random.random()
        raise error

    monkeypatch.setattr(Scheduler, "step", fail)
    before = state(*(pair := load(llama)))
    with suppress(ZeroDivisionError):
        assert not compare(live=pair).complete
    assert state(*pair) == before


@pytest.mark.parametrize("kind", ["plain", "nf4"])
def test_running_copies_no_weight(llama, monkeypatch, kind):
    from evalkit.models.hf.torch_runtime import TorchRuntime

    model, tokenizer = load(llama, kind)
    used = set()
    monkeypatch.setattr(TorchRuntime, "close", lambda self: used.update(p.data_ptr() for p in self.model.parameters()))
    compare(live=(model, tokenizer))
    assert used == {p.data_ptr() for p in model.parameters()}


def test_its_identity_follows_all_that_changes_a_reply(llama):
    model, tokenizer = load(llama)
    model.add_adapter("other", copy.deepcopy(model.peft_config["default"]))
    layer = model.base_model.model.model.layers[0].self_attn.q_proj

    def is_asked():
        before = replies_stored()
        compare(live=(model, tokenizer))
        return replies_stored() > before

    compare(live=(model, tokenizer))
    model.eval().gradient_checkpointing_disable()
    model.config.use_cache = True
    tokenizer("no padding")
    assert not is_asked()
    changes = [
        lambda: layer.lora_B["default"].weight.data[0, 0].add_(1e-3),
        lambda: layer.base_layer.weight.data[5, 5].add_(1e-3),
        lambda: layer.scale_layer(2),
        lambda: model.set_adapter("other"),
        lambda: model.base_model.disable_adapter_layers(),
        lambda: setattr(model.config, "max_position_embeddings", 512),
        lambda: setattr(model.generation_config, "eos_token_id", [5]),
        lambda: setattr(tokenizer, "chat_template", "Well. " + tokenizer.chat_template),
        lambda: tokenizer.add_special_tokens({"eos_token": "a"}),
    ]
    for number, change in enumerate(changes):
        change()
        assert is_asked(), number


def test_a_quantised_models_scales_are_part_of_its_identity(llama):
    model, tokenizer = load(llama, "nf4")
    first = compare(live=(model, tokenizer))
    assert compare(live=(model, tokenizer)).complete and replies_stored() == 3
    model.base_model.model.model.layers[0].mlp.up_proj.weight.quant_state.absmax.mul_(2)
    assert bits(compare(live=(model, tokenizer)), "live") != bits(first, "live")


def test_the_base_is_the_same_model_with_its_adapters_off(llama):
    pair = load(llama)
    before = state(*pair)
    results = compare(tuned=pair, base={"model": pair, "adapters": []}, stock=f"hf:{llama}")
    assert texts(results, "base") == texts(results, "stock") != texts(results, "tuned")
    assert state(*pair) == before
    with pair[0].disable_adapter():
        assert texts(compare(off=pair), "off") == texts(results, "stock")
    pair[0].merge_adapter()
    with pytest.raises(InputError, match="unmerge_adapter"):
        compare(base={"model": pair, "adapters": []})


def test_an_adapter_is_chosen_by_name_with_its_whole_layers(gemma):
    import peft
    import transformers

    def lora(**more):
        return peft.LoraConfig(r=4, target_modules=["q_proj"], init_lora_weights=False, **more)

    model = peft.get_peft_model(transformers.AutoModelForCausalLM.from_pretrained(gemma), lora())
    model.add_adapter("whole", lora(modules_to_save=["lm_head"]))
    model.base_model.model.lm_head.modules_to_save["whole"].weight.data.neg_()
    pair = model, transformers.AutoTokenizer.from_pretrained(gemma)
    first = compare(active=pair, named={"model": pair, "adapters": "whole"}, stock=f"hf:{gemma}")
    model.set_adapter("whole")
    second = compare(active=pair, named={"model": pair, "adapters": "default"}, off={"model": pair, "adapters": []})
    assert texts(first, "active") == texts(second, "named") != texts(first, "named") == texts(second, "active")
    assert texts(second, "off") == texts(first, "stock")


def test_a_replaced_forward_is_left_alone_and_placement_is_kept(llama):
    from accelerate.hooks import AlignDevicesHook, add_hook_to_module

    model, tokenizer = load(llama, "plain")
    for layer in model.model.layers:
        add_hook_to_module(layer, AlignDevicesHook("cpu"))
    model.forward = lambda **inputs: 1 / 0
    before = state(model, tokenizer)
    results = compare(live=(model, tokenizer), stock=f"hf:{llama}")
    assert texts(results, "live") == texts(results, "stock") and state(model, tokenizer) == before


def test_a_model_that_changes_during_the_run_is_not_asked(llama):
    model, tokenizer = load(llama, "plain")
    results = compare(meddler=lambda messages: str(len(model.lm_head.weight.data.mul_(2))), live=(model, tokenizer))
    assert not results.complete and replies_stored() == 3


@pytest.mark.parametrize(("kind", "bf16"), [("plain", False), ("lora", True), ("nf4", False)])
def test_training_goes_on_to_the_same_bits(llama, kind, bf16):
    import torch
    import transformers

    class Comparing(transformers.TrainerCallback):
        def on_step_end(self, args, state, control, model, processing_class, **_):
            found.append(compare(live=(model, processing_class), stock=f"hf:{llama}"))

    def train(callbacks):
        model, tokenizer = load(llama, kind)
        data = [{"input_ids": list(range(n, n + 8)), "labels": list(range(n, n + 8))} for n in range(10, 16)]
        options = dict(max_steps=3, per_device_train_batch_size=2, learning_rate=0.01, save_strategy="no")
        arguments = transformers.TrainingArguments("out", use_cpu=True, bf16=bf16, report_to=[], **options)
        transformers.Trainer(
            model, arguments, train_dataset=data, processing_class=tokenizer, callbacks=callbacks
        ).train()
        return list(model.parameters())

    found = []
    assert all(map(torch.equal, train([]), train([Comparing()]), strict=True))
    assert all(results.complete for results in found) and len({bits(results, "live") for results in found}) == 3


def test_the_run_outlives_the_model(llama):
    model, tokenizer = load(llama)
    results, alive = compare(live=(model, tokenizer)), weakref.ref(model.get_base_model())
    del model
    gc.collect()
    assert alive() is None and results.complete
    cli("report", "live-en")
    cli("card", "live-en", "README.md", "--arm", "live")
    assert not any(leak in published() for leak in (" at 0x", "LlamaForCausalLM", str(llama.parent)))


def test_a_wrong_pair_is_named(llama):
    model, tokenizer = load(llama)
    for arm in (model, (tokenizer, model), (model, None)):
        with pytest.raises(InputError, match=r"\(model, tokenizer\)"):
            compare(live=arm)


def test_the_example_notebook_runs(smol):
    cells = json.loads((ROOT / "examples/fine-tune.ipynb").read_text("utf-8"))["cells"]
    scope = {}
    for cell in cells:
        source = "".join(cell["source"])
        if cell["cell_type"] == "code" and not source.startswith("%"):
            exec(source, scope)
            if "parameters" in cell["metadata"].get("tags", ()):
                scope |= {"MODEL": str(smol), "STEPS": 2, "HELD_OUT": 2, "MAX_TOKENS": 4}
    results = scope["results"]
    assert results.complete and bits(results, "tuned") < bits(results, "base")
    assert "tuned" in Path("README.md").read_text("utf-8")
