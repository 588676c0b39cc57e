"""Every command and the Python API, at three sizes: python -m benchmarks.interfaces DATA"""

import json
import random
import re
import sys
from pathlib import Path

from benchmarks.common import SMOL, evalkit, measure, read_jsonl, run_study, work_in_scratch_folder, write_jsonl
from tests.loopback import Server

ARMS = ("a", "b", "c")


def timings(server, paragraphs, prompts):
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
    first, out = run_study(study | judge)
    yield "run", first
    where = ("study.yaml", "--out", out)
    yield "run again", evalkit("run", *where)
    yield (
        "evalkit.run again",
        measure(sys.executable, "-c", f"import evalkit; evalkit.run('study.yaml', {str(out)!r}).outputs"),
    )
    yield "run --dry-run", evalkit("run", *where, "--dry-run")
    yield "report", evalkit("report", *where)
    yield "card", evalkit("card", "study.yaml", "card.md", "--out", out)
    yield "review", (page := evalkit("review", *where))
    pairs = json.loads(re.search(r'json">(.*)</script>', Path(page.stdout.strip()).read_text("utf-8"))[1])["pairs"]
    votes = [{"pair": pair["id"], "winner": "A"} for pair in pairs]
    Path("votes.json").write_text(json.dumps({"format": "evalkit-votes-1", "reviewer": "r", "votes": votes}))
    yield "review --import", evalkit("review", *where, "--import", "votes.json")
    outputs = out / "results/study/outputs.jsonl"
    yield "check", evalkit("check", outputs, "--json")
    yield "tokens", evalkit("tokens", f"hf:{SMOL.format('135M')}", "--text", outputs)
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
    yield "rank", evalkit("rank", "votes.jsonl", "--json")


if __name__ == "__main__":
    rows = read_jsonl(Path(sys.argv[1]) / "detect/clean.jsonl")
    welsh = [row["text"] for row in rows if (row["lang"], row["kind"]) == ("cy", "paragraph")]
    with work_in_scratch_folder(), Server() as running:
        running.judge = lambda asked: asked.fill(
            lambda prompt, a, b: "A" if a < b else "B", lambda prompt, text: 1 + len(text) % 5
        )
        print(f"init: {evalkit('init').seconds:.2f} s")
        for size in map(int, sys.argv[2:] or (300, 3000, 33_334)):
            for name, measured in timings(running, welsh, size):
                print(f"{3 * size} replies, {name}: {measured}")
