"""Every command and the Python API, each as the median of three runs: python -m benchmarks.interfaces DATA"""

import argparse
import json
import platform
import random
import re
import sys
import tempfile
from contextlib import chdir
from itertools import count
from pathlib import Path

from benchmarks.common import SMOL, evalkit, measure, read_jsonl, run_study, work_in_scratch_folder, write_jsonl
from tests.loopback import Server

ARMS = ("a", "b", "c")
COMMANDS = (
    *("run", "run again", "evalkit.run again", "run --dry-run", "report", "card"),
    *("review", "review --import", "check", "tokens", "rank"),
)


def median_of_three(timed):
    return sorted((timed() for _ in range(3)), key=lambda measured: measured.seconds)[1]


def init():
    with tempfile.TemporaryDirectory() as empty, chdir(empty):
        return evalkit("init")


def processor():
    info = Path("/proc/cpuinfo")
    text = info.read_text() if info.exists() else ""
    name = re.search(r"model name\s*: (.+)", text)
    vectors = [flag for flag in ("avx2", "avx512f") if flag in text.split()]
    return ", ".join([name[1] if name else platform.processor(), *vectors])


def commands(server, paragraphs, prompts):
    """Each command's name, and a function that times it once."""
    chance = random.Random(prompts)

    def reply():
        return "\n\n".join(chance.sample(paragraphs, 2))

    write_jsonl(
        "prompts.jsonl",
        ({"id": n, "prompt": f"Cwestiwn {n}?", "lang": "cy", "category": n % 12} for n in range(prompts)),
    )
    for arm in ARMS:
        write_jsonl(f"{arm}.jsonl", ({"id": n, "text": reply()} for n in range(prompts)))
    study = {"arms": {arm: f"file:{arm}.jsonl" for arm in ARMS}, "sets": {"set": "prompts.jsonl"}}
    # The stand-in judge's nine calls for each prompt would take most of the time at the largest size.
    judge = {"judge": server.model("judge", concurrency=32)} if prompts <= 3000 else {}
    _, out = run_study(study | judge)
    yield "run", lambda: run_study(study | judge)[0]
    where = ("study.yaml", "--out", out)
    yield "run again", lambda: evalkit("run", *where)
    script = f"import evalkit; evalkit.run('study.yaml', {str(out)!r}).outputs"
    yield "evalkit.run again", lambda: measure(sys.executable, "-c", script)
    yield "run --dry-run", lambda: evalkit("run", *where, "--dry-run")
    yield "report", lambda: evalkit("report", *where)
    yield "card", lambda: evalkit("card", "study.yaml", "card.md", "--out", out)
    yield "review", lambda: evalkit("review", *where)
    reviewers = count()

    def import_votes():
        page = Path(evalkit("review", *where).stdout.strip()).read_text("utf-8")
        pairs = json.loads(re.search(r'json">(.*)</script>', page)[1])["pairs"]
        votes = [{"pair": pair["id"], "winner": "A"} for pair in pairs]
        saved = {"format": "evalkit-votes-1", "reviewer": f"r{next(reviewers)}", "votes": votes}
        Path("votes.json").write_text(json.dumps(saved))
        return evalkit("review", *where, "--import", "votes.json")

    yield "review --import", import_votes
    outputs = out / "results/study/outputs.jsonl"
    yield "check", lambda: evalkit("check", outputs, "--json")
    yield "tokens", lambda: evalkit("tokens", f"hf:{SMOL.format('135M')}", "--text", outputs)
    sides = (chance.sample(range(20), 2) for _ in range(3 * prompts))
    write_jsonl(
        "votes.jsonl",
        (
            {
                "question_id": n // 10,
                "model_a": f"m{a}",
                "model_b": f"m{b}",
                "winner": chance.choice(["model_a", "model_b", "tie"]),
            }
            for n, (a, b) in enumerate(sides)
        ),
    )
    yield "rank", lambda: evalkit("rank", "votes.jsonl", "--json")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("data", type=Path)
    parser.add_argument("sizes", type=int, nargs="*", default=[300, 3000, 33_334], help="in prompts, of 3 replies each")
    parser.add_argument("--only", nargs="+", choices=COMMANDS, default=COMMANDS)
    asked = parser.parse_args()
    rows = read_jsonl(asked.data / "detect/clean.jsonl")
    welsh = [row["text"] for row in rows if (row["lang"], row["kind"]) == ("cy", "paragraph")]
    with work_in_scratch_folder(), Server() as running:
        running.judge = lambda asked: asked.fill(
            lambda prompt, a, b: "A" if a < b else "B", lambda prompt, text: 1 + len(text) % 5
        )
        print(processor())
        if asked.only == COMMANDS:
            print(f"init: {median_of_three(init)}")
        for size in asked.sizes:
            for name, timed in commands(running, welsh, size):
                if name in asked.only:
                    print(f"{3 * size} replies, {name}: {median_of_three(timed)}")
