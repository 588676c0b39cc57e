"""Ranking ten LoRA checkpoints: python -m benchmarks.checkpoints [FOLDER that benchmarks.training has filled]"""

import shutil
import sys
from pathlib import Path

from benchmarks.common import evalkit, peer, show_ratio, work_in_scratch_folder
from benchmarks.training import train

MAX_TOKENS, BATCH = 256, 32


def rank(folder, prompts):
    flags = ["--prompts", prompts, "--lang", "cy", "--judge", "none", "--max-tokens", MAX_TOKENS]
    return evalkit("compare", f"hf:{folder}", *flags, "--out", f"ranked-{folder.name}", "--json")


def main(trained):
    out, prompts = trained / "out", trained / "held-out.json"
    for path in sorted(out.glob("checkpoint-*"))[:3]:
        shutil.copytree(path, Path("three", path.name))
    print(f"3 checkpoints: {rank(Path('three').resolve(), prompts)}")
    ours = rank(out, prompts)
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
