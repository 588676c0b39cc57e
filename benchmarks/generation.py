"""Local generation beside its peers: python -m benchmarks.generation MODEL... (135M, 360M or a folder)"""

import sys
from pathlib import Path

import torch

from benchmarks.common import SMOL, peer, read_jsonl, run_study, show_ratio, work_in_scratch_folder, write_jsonl
from evalkit.models.local.machine import threads
from evalkit.study import builtin
from evalkit.study.prompts import balanced, read_prompts
from tests import tiny

REPLY_TOKENS, TURN_TOKENS = 96, 32
DEVICE, DTYPE = ("cuda", "bfloat16") if torch.cuda.is_available() else ("cpu", "float32")


def prompts(kind, count):
    items = balanced(read_prompts(builtin.prompt_sets()[f"en/{kind}"]), count)
    return write_jsonl(f"{kind}.jsonl", ({"turns": [turn.message for turn in item.turns]} for item in items))


def generate(arm, path, max_tokens):
    measured, out = run_study(
        {"arms": {"m": arm}, "sets": {"set": {"prompts": path, "settings": {"max_tokens": max_tokens}}}}
    )
    return measured, [row["text"] for row in read_jsonl(out / "results/study/outputs.jsonl")]


def compare(work, ours, theirs, target):
    measured, texts = ours
    show_ratio(work, measured, theirs, target)
    print(f"  same text: {sum(a == b for a, b in zip(texts, theirs.json, strict=True))} of {len(texts)}")


def best_batch(folder, path, max_tokens, sizes):
    runs = {size: peer("lm_eval_generate", folder, path, max_tokens, DTYPE, DEVICE, size) for size in sizes}
    print("  lm-eval by batch size:", {size: str(run) for size, run in runs.items()})
    return min(runs.values(), key=lambda run: run.seconds)


def main(names):
    single, chat = prompts("single", 60), prompts("chat", 10)
    for name in names:
        folder = Path(name) if Path(name).is_dir() else tiny.download(SMOL.format(name))
        if DEVICE == "cpu":
            quant = tiny.quantise(tiny.write_gguf(folder, Path("F16.gguf")), Path("Q8_0.gguf"), "Q8_0")
            ours = generate(f"gguf:{quant}", single, REPLY_TOKENS)
            compare(f"{name} Q8_0, loop", ours, peer("llama_loop", quant, single, REPLY_TOKENS, threads()), 2)
        ours = generate(f"hf:{folder}", single, REPLY_TOKENS)
        compare(f"{name}, generate loop", ours, peer("generate_loop", folder, single, REPLY_TOKENS, DTYPE, DEVICE), 8)
        compare(f"{name}, lm-eval", ours, best_batch(folder, single, REPLY_TOKENS, (30, 60)), 1.5)
        ours = generate(f"hf:{folder}", chat, TURN_TOKENS)
        compare(f"{name}, conversations", ours, best_batch(folder, chat, TURN_TOKENS, (10,)), 2)


if __name__ == "__main__":
    with work_in_scratch_folder():
        main(sys.argv[1:])
