"""The contamination scan beside lm-eval's Janitor: python -m benchmarks.overlap DATA"""

import random
import sys
from itertools import accumulate
from pathlib import Path

from benchmarks.common import evalkit, peer, read_jsonl, show_ratio, work_in_scratch_folder, write_jsonl

PLANTED, RARE_WORDS = 60, 300_000


def corpus(name, texts, items, megabytes):
    """Words drawn from real text, one in twenty from a long tail of made-up ones, with the items planted evenly."""
    chance = random.Random(megabytes)
    words = {lang: " ".join(own).split() for lang, own in texts.items()}
    for own in words.values():
        tail = [a[:5] + b[-5:] for a, b in zip(*(chance.choices(own, k=RARE_WORDS) for _ in "ab"), strict=True)]
        weights = list(accumulate(1 / rank**0.7 for rank in range(1, RARE_WORDS + 1)))
        own[:] = chance.choices(own, k=5_700_000) + chance.choices(tail, cum_weights=weights, k=300_000)
        chance.shuffle(own)

    def documents():
        size, waiting = 0, list(items)
        while size < megabytes * 1e6 or waiting:
            own = chance.choice(list(words.values()))
            start = chance.randrange(len(own) - 300)
            due = waiting and size >= megabytes * 1e6 * (1 - len(waiting) / len(items))
            text = " ".join(own[start : start + 300] + ([waiting.pop()] if due else []))
            size += len(text.encode())
            yield {"text": text}

    return write_jsonl(name, documents())


def main(data):
    rows = [row for row in read_jsonl(data / "detect/clean.jsonl") if row["kind"] == "paragraph"]
    texts = {lang: [row["text"] for row in rows if row["lang"] == lang] for lang in ("cy", "hy", "ne")}
    items = [text for own in texts.values() for text in own if len(text.split()) > 20]
    planted = random.Random(0).sample(range(len(items)), PLANTED)
    path = write_jsonl("items.jsonl", ({"id": n, "turns": [text]} for n, text in enumerate(items)))
    for megabytes in (10, 100, 1000):
        name = corpus("corpus.jsonl", texts, [items[n] for n in planted], megabytes)
        ours = evalkit("overlap", name, "--against", path, "-n", 13, "-n", 8, "--json")
        found = {int(match["id"]) for match in ours.json["results"][0]["matches"]}
        print(
            f"{megabytes} MB, n = 13 and 8: {ours}, {ours.cpu:.1f} s CPU; found {len(found & set(planted))} of {PLANTED}, and {len(found - set(planted))} more"
        )
        if megabytes == 100:
            show_ratio("  Janitor, n = 13", ours, peer("janitor", name, path), 5)


if __name__ == "__main__":
    data = Path(sys.argv[1]).resolve()
    with work_in_scratch_folder():
        main(data)
