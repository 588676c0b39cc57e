"""Tiny random models of the architectures that people fine-tune. Every sliding window is 16 tokens."""

import torch
import transformers as T


def tokenizer():
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers
    from transformers.convert_slow_tokenizer import bytes_to_unicode

    b = bytes_to_unicode()
    words = ["<pad>", "<eos>", "<bos>", "<t>", "</t>", *(b[n] for n in [10, *range(32, 127)])]
    core = Tokenizer(models.BPE({w: n for n, w in enumerate(words)}, []))
    core.pre_tokenizer, core.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    template = "{{ bos_token }}{% for m in messages %}<t>{{ m.role }}\n{{ m.content }}</t>\n{% endfor %}<t>assistant\n"
    return T.PreTrainedTokenizerFast(
        tokenizer_object=core,
        chat_template=template,
        pad_token="<pad>",
        eos_token="<eos>",
        bos_token="<bos>",
        extra_special_tokens=["<t>", "</t>"],
    )


V = 101
IDS = dict(vocab_size=V, pad_token_id=0, eos_token_id=1, bos_token_id=2)
S = IDS | dict(
    hidden_size=64,
    intermediate_size=128,
    num_hidden_layers=4,
    num_attention_heads=4,
    num_key_value_heads=2,
    max_position_embeddings=4096,
    initializer_range=0.2,
    tie_word_embeddings=False,
)
H = S | dict(head_dim=16)
SW = dict(sliding_window=16, layer_types=["sliding_attention", "full_attention"] * 2)
SIGLIP = dict(
    hidden_size=32, intermediate_size=32, num_hidden_layers=1, num_attention_heads=2, image_size=28, patch_size=14
)
G3 = (
    H
    | SW
    | dict(
        query_pre_attn_scalar=16,
        rope_parameters={
            "full_attention": dict(rope_type="linear", factor=8.0, rope_theta=1e6),
            "sliding_attention": dict(rope_type="default", rope_theta=1e4),
        },
    )
)
G4 = (
    H | SW | dict(global_head_dim=32, vocab_size_per_layer_input=V, final_logit_softcapping=30.0, initializer_range=0.1)
)
G4E = G4 | dict(hidden_size_per_layer_input=16, num_kv_shared_layers=2, use_double_wide_mlp=True)
G3N = (
    H
    | SW
    | dict(
        vocab_size_per_layer_input=V,
        hidden_size_per_layer_input=16,
        num_kv_shared_layers=2,
        laurel_rank=8,
        activation_sparsity_pattern=[0.95, 0.0, 0.0, 0.0],
        initializer_range=0.1,
    )
)
Q35 = H | dict(
    layer_types=["linear_attention"] * 3 + ["full_attention"],
    linear_key_head_dim=16,
    linear_value_head_dim=16,
    linear_num_key_heads=2,
    linear_num_value_heads=4,
    head_dim=32,
    rope_parameters=dict(
        rope_type="default", rope_theta=1e7, partial_rotary_factor=0.25, mrope_section=[2, 1, 1], mrope_interleaved=True
    ),
)
QVIS = dict(depth=1, hidden_size=32, intermediate_size=32, num_heads=2, out_hidden_size=64)
YARN = dict(
    rope_type="yarn", factor=16.0, original_max_position_embeddings=64, rope_theta=1e6, beta_fast=32.0, beta_slow=1.0
)
M3 = H | dict(
    max_position_embeddings=1024, rope_parameters=YARN | dict(llama_4_scaling_beta=0.1, mscale=1.0, mscale_all_dim=1.0)
)
L3 = dict(
    rope_type="llama3",
    factor=8.0,
    low_freq_factor=1.0,
    high_freq_factor=4.0,
    original_max_position_embeddings=64,
    rope_theta=5e5,
)
PIX = dict(
    model_type="pixtral",
    hidden_size=32,
    intermediate_size=32,
    num_hidden_layers=1,
    num_attention_heads=2,
    head_dim=16,
    image_size=28,
    patch_size=14,
)
MAMBA = dict(mamba_n_heads=8, mamba_d_head=16, mamba_d_state=16, mamba_n_groups=1, mamba_chunk_size=32)
GRAN = S | dict(
    attention_multiplier=0.1,
    embedding_multiplier=12,
    residual_multiplier=0.22,
    logits_scaling=8,
    shared_intermediate_size=128,
    num_local_experts=0,
    num_experts_per_tok=0,
)


def phi(original):
    return T.Phi3Config(
        **S
        | dict(
            original_max_position_embeddings=original,
            max_position_embeddings=original * 32,
            sliding_window=262144,
            partial_rotary_factor=0.75,
            rope_parameters=dict(
                rope_type="longrope",
                rope_theta=1e4,
                partial_rotary_factor=0.75,
                short_factor=[1.0] * 6,
                long_factor=[1.0, 2.0, 4.0, 8.0, 16.0, 32.0],
            ),
        )
    )


# name: (class that saved the checkpoint, config)
ZOO = {
    "llama3": ("LlamaForCausalLM", lambda: T.LlamaConfig(**H | dict(rope_parameters=L3, tie_word_embeddings=True))),
    "gemma2": (
        "Gemma2ForCausalLM",
        lambda: T.Gemma2Config(
            **H | SW | dict(query_pre_attn_scalar=16, attn_logit_softcapping=50.0, final_logit_softcapping=30.0)
        ),
    ),
    "gemma3-text": ("Gemma3ForCausalLM", lambda: T.Gemma3TextConfig(**G3)),
    "gemma3-cond": (
        "Gemma3ForConditionalGeneration",
        lambda: T.Gemma3Config(text_config=G3, vision_config=SIGLIP, mm_tokens_per_image=4, tie_word_embeddings=False),
    ),
    "gemma3n-text": ("Gemma3nForCausalLM", lambda: T.Gemma3nTextConfig(**G3N)),
    "gemma3n-cond": ("Gemma3nForConditionalGeneration", lambda: T.Gemma3nConfig(text_config=G3N)),
    "gemma4-E-cond": (
        "Gemma4ForConditionalGeneration",
        lambda: T.Gemma4Config(
            text_config=G4E,
            tie_word_embeddings=False,
            vision_config=dict(
                hidden_size=32,
                intermediate_size=32,
                num_hidden_layers=1,
                num_attention_heads=2,
                num_key_value_heads=2,
                head_dim=16,
                position_embedding_size=16,
            ),
            audio_config=dict(hidden_size=32, num_hidden_layers=1, num_attention_heads=2, output_proj_dims=32),
        ),
    ),
    "gemma4-moe": (
        "Gemma4ForConditionalGeneration",
        lambda: T.Gemma4Config(
            tie_word_embeddings=False,
            text_config=G4
            | dict(
                hidden_size_per_layer_input=0,
                enable_moe_block=True,
                num_experts=4,
                top_k_experts=2,
                moe_intermediate_size=32,
                attention_k_eq_v=True,
                num_global_key_value_heads=1,
                use_bidirectional_attention="vision",
            ),
        ),
    ),
    "gemma4-unified": (
        "Gemma4UnifiedForConditionalGeneration",
        lambda: T.Gemma4UnifiedConfig(
            tie_word_embeddings=False,
            text_config=H
            | SW
            | dict(global_head_dim=32, initializer_range=0.1, attention_k_eq_v=True, num_global_key_value_heads=1),
        ),
    ),
    "mistral-0.1": ("MistralForCausalLM", lambda: T.MistralConfig(**H | dict(sliding_window=16))),
    "ministral-8b": ("MinistralForCausalLM", lambda: T.MinistralConfig(**H | SW)),
    "ministral3-text": ("Ministral3ForCausalLM", lambda: T.Ministral3Config(**M3)),
    "mistral3-cond": (
        "Mistral3ForConditionalGeneration",
        lambda: T.Mistral3Config(
            text_config=M3 | dict(model_type="ministral3"), vision_config=PIX, tie_word_embeddings=False
        ),
    ),
    "qwen2.5": ("Qwen2ForCausalLM", lambda: T.Qwen2Config(**S | dict(sliding_window=32768, use_sliding_window=False))),
    "qwen3": ("Qwen3ForCausalLM", lambda: T.Qwen3Config(**H)),
    "qwen3-moe": (
        "Qwen3MoeForCausalLM",
        lambda: T.Qwen3MoeConfig(
            **H | dict(num_experts=4, num_experts_per_tok=2, moe_intermediate_size=32, norm_topk_prob=True)
        ),
    ),
    "qwen3.5-text": ("Qwen3_5ForCausalLM", lambda: T.Qwen3_5TextConfig(**Q35)),
    "qwen3.5-cond": ("Qwen3_5ForConditionalGeneration", lambda: T.Qwen3_5Config(text_config=Q35, vision_config=QVIS)),
    "phi3-4k": ("Phi3ForCausalLM", lambda: T.Phi3Config(**S | dict(sliding_window=16))),
    "phi4-mini": ("Phi3ForCausalLM", lambda: phi(4096)),
    "phi4-mini-past-4k": ("Phi3ForCausalLM", lambda: phi(64)),
    "phimoe-window": ("PhimoeForCausalLM", lambda: T.PhimoeConfig(**S | dict(sliding_window=16, num_local_experts=4))),
    "cohere-aya": ("CohereForCausalLM", lambda: T.CohereConfig(**S | dict(logit_scale=0.125))),
    "cohere2": ("Cohere2ForCausalLM", lambda: T.Cohere2Config(**S | SW | dict(logit_scale=0.25))),
    "granite4-h": (
        "GraniteMoeHybridForCausalLM",
        lambda: T.GraniteMoeHybridConfig(
            **GRAN | MAMBA | dict(layer_types=["mamba", "attention"] * 2, position_embedding_type="nope")
        ),
    ),
    "granite4-dense": (
        "GraniteMoeHybridForCausalLM",
        lambda: T.GraniteMoeHybridConfig(
            **GRAN | MAMBA | dict(layer_types=["attention"] * 4, position_embedding_type="rope")
        ),
    ),
    "lfm2": (
        "Lfm2ForCausalLM",
        lambda: T.Lfm2Config(**S | dict(layer_types=["conv", "conv", "full_attention", "conv"])),
    ),
    "gpt-oss": (
        "GptOssForCausalLM",
        lambda: T.GptOssConfig(
            **H | SW | dict(num_local_experts=4, num_experts_per_tok=2, max_position_embeddings=131072)
        ),
    ),
    "smollm3": ("SmolLM3ForCausalLM", lambda: T.SmolLM3Config(**S)),
    "olmo2": ("Olmo2ForCausalLM", lambda: T.Olmo2Config(**S)),
    "olmo3": ("Olmo3ForCausalLM", lambda: T.Olmo3Config(**S | SW)),
    "apertus": ("ApertusForCausalLM", lambda: T.ApertusConfig(**S | dict(rope_parameters=L3))),
    "falcon-h1": ("FalconH1ForCausalLM", lambda: T.FalconH1Config(**H | MAMBA | dict(mamba_d_ssm=128))),
    "falcon-mamba": (
        "FalconMambaForCausalLM",
        lambda: T.FalconMambaConfig(**IDS, hidden_size=64, num_hidden_layers=2, initializer_range=0.2),
    ),
    "recurrent-gemma": (
        "RecurrentGemmaForCausalLM",
        lambda: T.RecurrentGemmaConfig(
            **IDS,
            hidden_size=64,
            intermediate_size=128,
            lru_width=64,
            num_hidden_layers=3,
            num_attention_heads=4,
            attention_window_size=16,
        ),
    ),
    "bloom": (
        "BloomForCausalLM",
        lambda: T.BloomConfig(**IDS, hidden_size=64, n_layer=2, n_head=4, initializer_range=0.2),
    ),
    "gpt2": ("GPT2LMHeadModel", lambda: T.GPT2Config(**IDS, n_embd=64, n_layer=2, n_head=4, initializer_range=0.2)),
    "xglm": (
        "XGLMForCausalLM",
        lambda: T.XGLMConfig(
            **IDS, d_model=64, ffn_dim=128, num_layers=2, attention_heads=4, init_std=0.2, tie_word_embeddings=False
        ),
    ),
    "mt5": (
        "MT5ForConditionalGeneration",
        lambda: T.MT5Config(**IDS, d_model=64, d_ff=128, d_kv=16, num_layers=2, num_heads=4),
    ),
    "mbart": (
        "MBartForConditionalGeneration",
        lambda: T.MBartConfig(
            **IDS,
            d_model=64,
            encoder_layers=1,
            decoder_layers=1,
            encoder_attention_heads=4,
            decoder_attention_heads=4,
            encoder_ffn_dim=64,
            decoder_ffn_dim=64,
        ),
    ),
}


def build(name, folder):
    saved_by, config = ZOO[name]
    torch.manual_seed(0)
    getattr(T, saved_by)(config()).save_pretrained(folder)
    tokenizer().save_pretrained(folder)
    return folder


def load(name, folder):
    return getattr(T, ZOO[name][0]).from_pretrained(folder, dtype=torch.float32).eval()
