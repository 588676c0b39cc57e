"""The gate's KL beside llama-perplexity's, on the same tokens: python -m benchmarks.gate DATA"""

import re
import sys
from pathlib import Path

import numpy as np

from benchmarks.common import evalkit, measure, read_jsonl, work_in_scratch_folder, write_jsonl
from evalkit.models.gguf.model import Model
from evalkit.models.local.machine import threads
from tests import tiny

CONTEXT, CHUNKS, QUANTS = 512, 8, ("Q8_0", "Q4_K_M", "Q2_K")


def main(data):
    reference = tiny.write_gguf(tiny.download(), Path("F16.gguf"))
    quants = [tiny.quantise(reference, Path(f"{kind}.gguf"), kind) for kind in QUANTS]
    rows = read_jsonl(data / "detect/clean.jsonl")
    text = " ".join(row["text"] for row in rows if (row["lang"], row["kind"]) == ("en", "paragraph"))
    Path("text.txt").write_text(text, "utf-8")

    common = ["-c", CONTEXT, "-b", CONTEXT, "-t", threads(), "--chunks", CHUNKS, "--kl-divergence-base", "base.kld"]
    theirs = [measure("llama-perplexity", "-m", reference, "-f", "text.txt", *common)]
    theirs += [measure("llama-perplexity", "-m", quant, *common, "--kl-divergence") for quant in quants]

    vocabulary = Model(reference, 0, vocabulary_only=True)
    tokens = vocabulary.encode(text)
    chunks = [tokens[start : start + CONTEXT] for start in range(0, CONTEXT * CHUNKS, CONTEXT)]
    write_jsonl("chunks.jsonl", ({"text": vocabulary.spell(chunk).decode(errors="ignore")} for chunk in chunks))
    flags = ("--text", "chunks.jsonl", "--limit", 1, "--max-tokens", 1)
    ours = evalkit("gate", *(f"gguf:{path}" for path in (reference, *quants)), *flags, statuses=(0, 1, 4))
    disk = sum(path.stat().st_size for path in Path("results").rglob("*") if path.is_file())
    print(f"evalkit, all {CONTEXT * CHUNKS} positions: {ours}, {disk / 1e6:.0f} MB on disk")
    print(
        f"llama-perplexity, half of them: {sum(run.seconds for run in theirs):.2f} s,",
        f"{max(run.megabytes for run in theirs):.0f} MB, {Path('base.kld').stat().st_size / 1e6:.0f} MB on disk",
    )
    # From 32 tokens on, a build with BLAS multiplies in float32, and so misses the rounding that generation has.
    common += ["-ub", 16]
    measure("llama-perplexity", "-m", reference, "-f", "text.txt", *common)
    for quant in quants:
        run = measure("llama-perplexity", "-m", quant, *common, "--kl-divergence")
        expected = float(re.search(r"Mean +KLD: +([\d.]+)", run.stdout + run.stderr)[1])
        found = same_tokens(reference, quant, chunks)
        print(f"{quant}: KL {found:.5f} against {expected:.5f}, {found / expected - 1:+.1%}")


def same_tokens(reference, quant, chunks):
    """llama-perplexity puts no token before a chunk, and scores its second half."""
    from evalkit.models.gguf.runtime import LlamaRuntime
    from evalkit.models.local.divergence import diverge, summarise
    from evalkit.models.local.runtime import Chunk

    def logits(path):
        runtime = LlamaRuntime(Model(path, 0), None, 1)
        for chunk in chunks:
            runtime.rewind(0, 0)
            yield from (row - row.max() for row in runtime.forward([Chunk(0, 0, chunk[:-1], CONTEXT // 2 - 1)]).values)

    return np.mean([diverge(q, *summarise(p)[:3])[0] for p, q in zip(logits(reference), logits(quant), strict=True)])


if __name__ == "__main__":
    data = Path(sys.argv[1]).resolve()
    with work_in_scratch_folder():
        main(data)
