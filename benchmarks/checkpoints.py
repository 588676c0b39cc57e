"""Ranking ten LoRA checkpoints: python -m benchmarks.checkpoints [FOLDER that benchmarks.training has filled]"""

import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.common import evalkit, peer, show_ratio, work_in_scratch_folder
from benchmarks.training import train

MAX_TOKENS, BATCH = 256, 32


def rank(folder, prompts, *flags):
    out = tempfile.mkdtemp(dir=".")
    return evalkit(
        "compare",
        f"hf:{folder}",
        "--prompts",
        prompts,
        "--lang",
        "cy",
        "--judge",
        "none",
        "--out",
        out,
        "--json",
        *flags,
    )


def main(trained):
    out, prompts = trained / "out", trained / "held-out.json"
    for path in sorted(out.glob("checkpoint-*"))[:2]:
        shutil.copytree(path, Path("two", path.name))
    for count, folder in ((2, "two"), (10, out)):
        print(f"Memory, {count} checkpoints: {rank(folder, prompts, '--limit', 2, '--max-tokens', 4).megabytes:.0f} MB")
    ours = rank(out, prompts, "--max-tokens", MAX_TOKENS)
    print(f"evalkit {ours} names", {key: ours.json["checkpoints"][key] for key in ("best", "as_good", "broken")})
    theirs = peer("rank_adapters", out, prompts, MAX_TOKENS, BATCH)
    print("The loop's chrF:", sorted(theirs.json.items(), key=lambda entry: -entry[1]))
    show_ratio("10 checkpoints", ours, theirs, 5)


if __name__ == "__main__":
    given = [Path(folder).resolve() for folder in sys.argv[1:]]
    with work_in_scratch_folder():
        if not given:
            train(".")
        main(given[0] if given else Path.cwd())
