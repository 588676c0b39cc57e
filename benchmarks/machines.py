"""Other architectures and harder machines: python -m benchmarks.machines PART...

The parts are architectures, chats, choices, narrow and busy, and server=PATH for a llama-server built on this machine.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import transformers

from benchmarks.common import SMOL, peer, run_study, show_ratio, work_in_scratch_folder, write_jsonl
from benchmarks.generation import compare, generate, prompts
from evalkit.models.local.machine import threads
from evalkit.study import builtin
from evalkit.study.prompts import read_prompts
from tests import tiny

SIZES = {"vocab_size": 49152, "hidden_size": 640, "num_hidden_layers": 12, "tie_word_embeddings": True}
IDS = {"bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 2}
CONFIGS = {
    "Gemma 2": transformers.Gemma2Config(
        **SIZES, **IDS, intermediate_size=2560, num_attention_heads=8, num_key_value_heads=4, head_dim=64
    ),
    "Qwen3.5": transformers.Qwen3_5TextConfig(
        **SIZES,
        **IDS,
        intermediate_size=1920,
        num_attention_heads=4,
        num_key_value_heads=2,
        linear_num_key_heads=6,
        linear_num_value_heads=6,
    ),
}
# As Qwen3.5's does, it leaves out of the history what it put before the reply.
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "<|im_start|>assistant\n<think>\n\n</think>\n\n"
)
AVX2 = {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2", "MKL_ENABLE_INSTRUCTIONS": "AVX2"}


def random_model(name):
    if not (folder := Path(name).resolve()).exists():
        tokenizer = transformers.AutoTokenizer.from_pretrained(tiny.download(), chat_template=TEMPLATE)
        tiny.save_random(folder, CONFIGS[name], tokenizer)
    return folder


def architectures():
    single = prompts("single", 48)
    for name in CONFIGS:
        folder = random_model(name)
        compare(
            f"{name}, 48 prompts", generate(f"hf:{folder}", single, 64), peer("generate_batch", folder, single, 64), 1.5
        )


def chats():
    chat, folder = prompts("chat", 4), random_model("Qwen3.5")
    compare("Qwen3.5, 4 chats", generate(f"hf:{folder}", chat, 16), peer("generate_batch", folder, chat, 16), 2)


def choices():
    items = [item.turns[0] for item in read_prompts(builtin.prompt_sets()["en/single"]) if item.turns[0].context]
    docs = [
        {
            "text": turn.message,
            "choices": ["yes, it says so", "no, it does not", "only in part", "it cannot be told"],
            "answer": 0,
        }
        for turn in items * 3
    ]
    docs = [doc | {"text": f"Question {number}. {doc['text']}"} for number, doc in enumerate(docs)]
    task = {
        "task": "choices",
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": write_jsonl("choices.jsonl", docs)}},
        "test_split": "test",
        "output_type": "multiple_choice",
        "doc_to_text": "text",
        "doc_to_choice": "choices",
        "doc_to_target": "answer",
        "metric_list": [{"metric": "acc"}],
    }
    Path("choices.yaml").write_text(json.dumps(task))
    folder = random_model("Qwen3.5")
    ours, _ = run_study({"arms": {"m": f"hf:{folder}"}, "suites": {"tasks": "choices.yaml"}})
    runs = [peer("lm_eval_score", folder, "choices.yaml", 0, len(docs), size) for size in (4, 16)]
    show_ratio(f"Qwen3.5, {len(docs)} items of 4 choices", ours, min(runs, key=lambda run: run.seconds), 2)


def server(program):
    quant = tiny.quantise(tiny.write_gguf(tiny.download(), Path("F16.gguf")), Path("Q8_0.gguf"), "Q8_0")
    for work, path, tokens, sizes in (
        ("64 prompts", prompts("single", 64), 96, (8, 16, 32)),
        ("8 chats", prompts("chat", 8), 32, (4, 8)),
    ):
        runs = {size: peer("llama_server", program, quant, path, tokens, size, threads()) for size in sizes}
        print("  llama-server by slots:", {size: str(run) for size, run in runs.items()})
        compare(
            f"GGUF, {work}",
            generate(f"gguf:{quant}", path, tokens),
            min(runs.values(), key=lambda run: run.seconds),
            1.3,
        )


def narrow():
    """With the libraries held to AVX2, which has no instructions for 16 bits."""
    folder, single = tiny.download(SMOL.format("1.7B")), prompts("single", 16)
    with mock.patch.dict(os.environ, AVX2):
        ours, wide = (
            generate({"model": f"hf:{folder}", "dtype": dtype}, single, 32) for dtype in ("bfloat16", "float32")
        )
    show_ratio("1.7B in 16 bits, against float32", ours[0], wide[0], 0.8)


def busy():
    arm, single = f"hf:{tiny.download()}", prompts("single", 48)
    idle, _ = generate(arm, single, 64)
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as other:
        try:
            beside, _ = generate(arm, single, 64)
        finally:
            other.kill()
    show_ratio("Beside one busy process, against an idle machine", beside, idle, 0.7)


if __name__ == "__main__":
    with work_in_scratch_folder():
        for part, *arguments in (written.split("=") for written in sys.argv[1:]):
            globals()[part](*arguments)
