"""Tiny random models, and GGUF files written from Llama-style checkpoints."""

import ctypes
import json
import os
from pathlib import Path

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
GEMMA_TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}<|turn>{{ 'model' if m.role == 'assistant' else m.role }}\n{{ m.content }}<turn|>\n"
    "{% endfor %}<|turn>model\n{% if enable_thinking %}<|channel>thought\n{% endif %}"
)
INST_TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}{% if m.role == 'assistant' %}{{ m.content + eos_token }}"
    "{% else %} [INST] {{ m.content }} [/INST]{% endif %}{% endfor %}"
)
SIZES = {
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 2048,
    # Larger than usual, so that the text depends on the context and near-ties are rare.
    "initializer_range": 0.3,
}


def download(repo=SMOL):
    from huggingface_hub import snapshot_download

    return Path(
        snapshot_download(repo, allow_patterns=["*.json", "merges.txt", "model.safetensors"], ignore_patterns="*/*")
    )


def _training_text():
    from evalkit.study import builtin

    return [line for path in builtin.prompt_sets().values() for line in path.read_text("utf-8").splitlines()[:10]]


def byte_level_tokenizer(chat=True):
    """Like SmolLM2's and Qwen's, with no BOS."""
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(download()).train_new_from_iterator(
        _training_text(), 1000, show_progress=False
    )
    tokenizer.chat_template = tokenizer.chat_template if chat else None
    return tokenizer


def byte_fallback_tokenizer():
    """Like Gemma's: it adds a BOS, and so does its template."""
    from tokenizers import Tokenizer, decoders, models, normalizers, processors
    from transformers import PreTrainedTokenizerFast

    special = ["<pad>", "<eos>", "<bos>", "<|turn>", "<turn|>", "<|channel>", "<channel|>", "<unused49>"]
    pieces = [*special, *(f"<0x{byte:02X}>" for byte in range(256)), "▁", *map(chr, range(33, 127))]
    core = Tokenizer(models.BPE({piece: n for n, piece in enumerate(pieces)}, [], byte_fallback=True))
    core.normalizer = normalizers.Replace(" ", "▁")
    core.decoder = decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()])
    core.post_processor = processors.TemplateProcessing(single="<bos> $A", special_tokens=[("<bos>", 2)])
    names = {"pad_token": "<pad>", "eos_token": "<eos>", "bos_token": "<bos>", "extra_special_tokens": special[3:]}
    return PreTrainedTokenizerFast(tokenizer_object=core, chat_template=GEMMA_TEMPLATE, **names)


def sentencepiece_model(folder):
    """Like Llama 2's with `legacy=False`: no space is added after a special token."""
    from transformers import LlamaConfig, LlamaTokenizer

    pieces = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), "▁", *map(chr, range(33, 127))]
    tokenizer = LlamaTokenizer({piece: n for n, piece in enumerate(pieces)}, [], legacy=False, add_bos_token=True)
    tokenizer.chat_template = INST_TEMPLATE
    return save_random(folder, LlamaConfig(**SIZES, vocab_size=len(pieces)), tokenizer)


def save_random(folder, config, tokenizer, seed=0):
    import torch
    from transformers import AutoModelForCausalLM

    torch.manual_seed(seed)
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def model(folder, kind="Llama", chat=True, seed=0, **sizes):
    import transformers

    tokenizer = byte_level_tokenizer(chat)
    ids = {"vocab_size": len(tokenizer), "bos_token_id": tokenizer.bos_token_id, "eos_token_id": tokenizer.eos_token_id}
    config = getattr(transformers, f"{kind}Config")(
        **SIZES | {"head_dim": 16, "tie_word_embeddings": True} | ids | sizes
    )
    return save_random(folder, config, tokenizer, seed)


def gemma(folder):
    """With a sliding window, per-layer embeddings and shared keys, as in Gemma 4 E4B."""
    from transformers import Gemma4Config

    tokenizer = byte_fallback_tokenizer()
    text = SIZES | {
        "vocab_size": len(tokenizer),
        "vocab_size_per_layer_input": len(tokenizer),
        "hidden_size_per_layer_input": 64,
        "num_hidden_layers": 4,
        "num_kv_shared_layers": 2,
        "layer_types": ["sliding_attention", "full_attention"] * 2,
        "sliding_window": 16,
        "head_dim": 16,
        "global_head_dim": 32,
        "initializer_range": 0.1,
        "tie_word_embeddings": False,
    }
    config = Gemma4Config(text_config=text, vision_config=None, audio_config=None, tie_word_embeddings=False)
    save_random(folder, config, tokenizer)
    own = {"eos_token_id": [1, 4], "do_sample": True, "top_k": 3, "repetition_penalty": 1.8}
    (folder / "generation_config.json").write_text(json.dumps(own))
    return folder


def grown_adapter(folder, base, seed=1):
    """A LoRA adapter over a vocabulary with Nepali words added."""
    import torch
    from peft import LoraConfig, get_peft_model
    from transformers import AutoModelForCausalLM, AutoTokenizer

    torch.manual_seed(seed)
    tokenizer, model = AutoTokenizer.from_pretrained(base), AutoModelForCausalLM.from_pretrained(base)
    tokenizer.add_tokens(["विश्वविद्यालय", "काठमाडौं", "राजधानी"])
    model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    tuned = get_peft_model(model, LoraConfig(r=4, target_modules=["q_proj", "v_proj"], init_lora_weights=False))
    tuned.save_pretrained(folder, save_embedding_layers=True)
    tokenizer.save_pretrained(folder)
    return tuned.eval(), tokenizer


def write_gguf(source, path, template=None, damage=None, rename=None, split=0, add_bos=None):
    """In F16. `damage` names a tensor to scramble, and `rename` maps tokens to other spellings."""
    import gguf
    import numpy as np
    from safetensors.torch import load_file
    from transformers import AutoTokenizer

    config, tokenizer = json.loads((source / "config.json").read_text()), AutoTokenizer.from_pretrained(source)
    heads, kv_heads = config["num_attention_heads"], config["num_key_value_heads"]
    hybrid = config["model_type"] == "lfm2"
    writer = gguf.GGUFWriter(path, "lfm2" if hybrid else "llama", split_max_tensors=split)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads)
    if hybrid:
        writer.add_head_count_kv([0 if kind == "conv" else kv_heads for kind in config["layer_types"]])
        writer.add_shortconv_l_cache(config["conv_L_cache"])
    else:
        writer.add_head_count_kv(kv_heads)
    writer.add_rope_freq_base(config.get("rope_parameters", config)["rope_theta"])
    writer.add_layer_norm_rms_eps(config["norm_eps" if hybrid else "rms_norm_eps"])
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)

    tokens = tokenizer.convert_ids_to_tokens(range(config["vocab_size"]))
    core = json.loads((source / "tokenizer.json").read_text("utf-8"))["model"]
    sentencepiece = bool(core.get("byte_fallback"))
    writer.add_tokenizer_model("llama" if sentencepiece else "gpt2")
    writer.add_tokenizer_pre("default" if sentencepiece else "smollm")
    writer.add_token_list([(rename or {}).get(token, token) for token in tokens])
    kinds = {n: gguf.TokenType.BYTE for n, token in enumerate(tokens) if sentencepiece and token.startswith("<0x")}
    kinds |= dict.fromkeys(tokenizer.added_tokens_decoder, gguf.TokenType.CONTROL)
    writer.add_token_types([kinds.get(n, gguf.TokenType.NORMAL) for n in range(len(tokens))])
    if not sentencepiece:
        writer.add_token_merges([merge if isinstance(merge, str) else " ".join(merge) for merge in core["merges"]])
    writer.add_bos_token_id(tokenizer.bos_token_id)
    writer.add_eos_token_id(tokenizer.eos_token_id)
    writer.add_add_bos_token(sentencepiece if add_bos is None else add_bos)
    if template or tokenizer.chat_template:
        writer.add_chat_template(template or tokenizer.chat_template)

    names = gguf.get_tensor_name_map(
        gguf.MODEL_ARCH.LFM2 if hybrid else gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"]
    )
    for name, tensor in load_file(source / "model.safetensors").items():
        values, name = tensor.float().numpy(), names.get_name(name, try_suffixes=[".weight"])
        # llama.cpp interleaves the halves of each rotary head.
        if not hybrid and (count := {"attn_q": heads, "attn_k": kv_heads}.get(name.split(".")[-2])):
            values = values.reshape(count, 2, -1, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
        if name == damage:
            values = np.random.default_rng(0).permutation(values)
        writer.add_tensor(name, values.astype(np.float16) if values.ndim == 2 else values.squeeze())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def quantise(source, path, kind):
    import llama_cpp

    from evalkit.models.gguf.model import silence

    silence()
    params = llama_cpp.llama_model_quantize_default_params()
    params.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{kind}")
    assert llama_cpp.llama_model_quantize(os.fsencode(source), os.fsencode(path), ctypes.byref(params)) == 0
    return path
