import json
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
import transformers
from safetensors.torch import save_file

from evalkit.calls import Call
from evalkit.errors import InputError
from evalkit.models.hf.backend import Transformers
from evalkit.runner.cluster import Worker
from tests import tiny
from tests.conftest import write
from tests.models.studies import backend, fp32, replies
from tests.models.test_adapters import ASKED, expected, load, score, train

TEXT = tiny.SIZES | {"vocab_size": 1000, "head_dim": 16, "pad_token_id": 0, "initializer_range": 0.1}
VISION = {"hidden_size": 32, "intermediate_size": 32}
TOWER = VISION | {"num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 28, "patch_size": 14}
GEMMA_3N = TEXT | {
    "num_hidden_layers": 4,
    "sliding_window": 16,
    "layer_types": ["sliding_attention", "full_attention"] * 2,
    "vocab_size_per_layer_input": 1000,
    "hidden_size_per_layer_input": 16,
    "num_kv_shared_layers": 2,
    "laurel_rank": 8,
    "activation_sparsity_pattern": [0.95, 0.0, 0.0, 0.0],
}
QWEN_3_5 = TEXT | {
    "layer_types": ["linear_attention", "full_attention"],
    "linear_key_head_dim": 16,
    "linear_value_head_dim": 16,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "head_dim": 32,
    "rope_parameters": {
        "rope_type": "default",
        "rope_theta": 1e7,
        "partial_rotary_factor": 0.25,
        "mrope_section": [2, 1, 1],
    },
}


def save(model, llama, folder="m"):
    model.save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(llama).save_pretrained(folder)
    return model


def test_mistral_3(llama):
    config = transformers.Mistral3Config(
        text_config=TEXT | {"model_type": "ministral3"}, vision_config=TOWER | {"model_type": "pixtral", "head_dim": 16}
    )
    model = save(transformers.Mistral3ForConditionalGeneration(config), llama)
    assert score(fp32("m")) == expected(model, "m")


@pytest.mark.parametrize("with_towers", [False, True])
def test_gemma_3n_needs_no_timm(llama, monkeypatch, with_towers):
    monkeypatch.setattr("evalkit.models.hf.loading.find_spec", lambda name: None)
    model = save(transformers.Gemma3nForCausalLM(transformers.Gemma3nTextConfig(**GEMMA_3N)), llama)
    if with_towers:
        transformers.Gemma3nConfig(text_config=GEMMA_3N).save_pretrained("m")
        weights = {f"model.language_model.{name}": weight for name, weight in model.model.state_dict().items()}
        towers = {f"model.{name}.weight": torch.ones(1) for name in ("vision_tower", "audio_tower", "embed_vision")}
        save_file(weights | towers, "m/model.safetensors", {"format": "pt"})
    assert score(fp32("m")) == expected(model, "m")


@pytest.mark.parametrize(
    "settings",
    [
        {"target_modules": "all-linear"},
        {"target_modules": r".*language_model.*\.(q|up)_proj", "modules_to_save": ["embed_tokens"]},
        {"alpha_pattern": {"model.language_model.layers.1.self_attn.q_proj": 32}},
    ],
)
def test_a_qwen_3_5_adapter_from_the_class_with_vision(llama, settings):
    vision = VISION | {"depth": 1, "num_heads": 2, "out_hidden_size": 64}
    config = transformers.Qwen3_5Config(text_config=QWEN_3_5, vision_config=vision)
    tuned = train("a", save(transformers.Qwen3_5ForConditionalGeneration(config), llama), **settings)
    assert score(fp32("m", adapters="a")) == expected(tuned, "m")


def test_a_text_models_adapter_fits_the_class_with_vision(llama):
    config = transformers.Gemma3Config(text_config=TEXT, vision_config=TOWER, mm_tokens_per_image=4)
    whole = save(transformers.Gemma3ForConditionalGeneration(config), llama)
    text = transformers.Gemma3ForCausalLM(config.text_config)
    text.model.load_state_dict(whole.model.language_model.state_dict())
    tuned = train("a", text)
    assert score(fp32("m", adapters="a")) == expected(tuned, "m")


@pytest.mark.parametrize("kind", ["MT5", "MBart"])
def test_an_encoder_decoder_is_refused_before_any_call(kind):
    getattr(transformers, f"{kind}Config")().save_pretrained("m")
    write("m/model.safetensors", "{}")
    with pytest.raises(InputError, match=r"encoder-decoder.*file:"):
        backend("hf:m").fingerprint()


def test_a_prequantised_checkpoint_runs_as_it_is_recorded(llama):
    stored = transformers.BitsAndBytesConfig(
        load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype=torch.bfloat16
    )
    save(load(llama, quantization_config=stored, device_map="cpu"), llama)
    local = backend(fp32("m"))
    assert (local.fingerprint()["quantization"], local.fingerprint()["dtype"]) == ("nf4", "float32")
    assert local.fingerprint() == backend(fp32("m", quantization="nf4")).fingerprint()
    assert local.version_1_fingerprint()["quantization"] is None
    assert score(fp32("m")) == pytest.approx(score(fp32(llama, quantization="nf4")), abs=1e-3)
    assert "prequantised-compute-dtype" in local.fixes(ASKED)
    assert "prequantised-compute-dtype" not in backend({"model": "hf:m", "dtype": "bfloat16"}).fixes(ASKED)
    with pytest.raises(InputError, match="already quantised as nf4"):
        backend(fp32("m", quantization="int8")).fingerprint()


def test_a_ray_worker_takes_the_drivers_dtype_and_a_loader_without_options(llama, monkeypatch):
    write("mine.py", "import transformers\nload = lambda path: transformers.AutoModelForCausalLM.from_pretrained(path)")
    driver = backend({"model": f"hf:{llama}", "loader": "mine.py:load"})
    fingerprint = driver.fingerprint()
    monkeypatch.setattr("evalkit.models.hf.precision.memory", lambda: 0)
    ((_, result),) = Worker().serve(driver.spec, driver.workspace, "id", fingerprint, [Call("k", ASKED)])
    assert result.logprobs[0] == expected(load(llama), llama)


@pytest.mark.parametrize(
    ("config", "options", "gpus", "dtype"),
    [
        ({"model_type": "llama"}, {}, 1, "float16"),
        ({"model_type": "gemma3_text"}, {}, 1, "bfloat16"),
        ({"model_type": "gemma3_text"}, {}, 2, "float32"),
        ({"model_type": "gemma3"}, {"quantization": "nf4"}, 1, "float32"),
        ({"model_type": "paligemma", "text_config": {"model_type": "gemma2"}}, {}, 1, "bfloat16"),
        ({"model_type": "gemma3"}, {"dtype": "float16"}, 1, "float16"),
    ],
)
def test_a_t4_gets_a_precision_that_works(monkeypatch, config, options, gpus, dtype):
    """A model of 4.3B parameters on GPUs of 15 GB, all a million times smaller."""
    write("m/config.json", json.dumps(config))
    weights = {"embed_tokens.weight": torch.ones(700).bfloat16(), "up_proj.weight": torch.ones(3600).bfloat16()}
    save_file(weights, Path("m/model.safetensors"))
    monkeypatch.setattr(Transformers, "device", "cuda")
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda gpu: SimpleNamespace(total_memory=15_000))
    assert backend({"model": "hf:m"} | options).dtype == dtype


def test_a_dry_run_without_files_has_no_fixes():
    local = backend("hf:./nowhere")
    assert not any(fix.affects_model(local) for fix in local.engine_fixes)


def test_a_loaders_annotations_may_name_what_it_never_imports(llama):
    load = "transformers.AutoModelForCausalLM.from_pretrained(path, **options)"
    write("mine.py", f"import transformers\ndef load(path: Folder, **options) -> Model:\n    return {load}\n")
    assert list(replies(fp32(llama, loader="mine.py:load")).text) == list(replies(fp32(llama), out="plain").text)
