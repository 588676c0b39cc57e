"""The detectors' accuracy and speed: python -m benchmarks.detectors DATA"""

import gzip
import hashlib
import json
import sys
import time
from pathlib import Path

from benchmarks.common import read_jsonl
from evalkit.detectors import find_damage, inspect
from evalkit.text import ends_mid_letter

# The language of the text, and the languages that it could be mistaken for.
NEIGHBOURS = {
    "hi": "ne mr",
    "ne": "hi mr",
    "mr": "ne hi",
    "en": "cy",
    "cy": "en br ga",
    "ga": "cy",
    "ka": "hy",
    "hy": "ru",
    "ru": "hy uk",
    "uk": "ru",
    "es": "pt",
    "pt": "es",
    "fa": "ar ur",
    "ur": "fa",
    "zh": "ja",
    "ja": "zh",
}


def held_out(row):
    """The third that no rule was tuned on."""
    return hashlib.sha256(row["id"].encode()).digest()[0] % 3 == 0


def f1(labels, found):
    right = sum(label and flagged for label, flagged in zip(labels, found, strict=True))
    return (
        f"F1 {2 * right / (sum(labels) + sum(found)):.3f} ({right} of {sum(labels)} found, {sum(found) - right} false)"
    )


def accuracy(name, replies, clean):
    flags = [{f.flag for f in find_damage(row["text"], ends_mid_letter(row["text"]))} for row in replies]
    print(f"{name}: {len(replies)} replies, {len(clean)} clean texts")
    print("  loop", f1([row["loop"] for row in replies], ["loop" in own for own in flags]))
    print("  corrupt", f1([row["corrupt"] for row in replies], [bool(own & {"corrupt", "truncated"}) for own in flags]))
    alarms = [inspect(row["text"], row["lang"]).flags for row in clean]
    print(f"  false loop or corrupt: {sum(bool({'loop', 'corrupt'} & set(own)) for own in alarms) / len(clean):.2%}")
    print(f"  false wrong language: {sum('wrong_language' in own for own in alarms) / len(clean):.2%}")
    paragraphs = [row for row in clean if row["kind"] == "paragraph"]
    caught = [
        "wrong_language" in inspect(row["text"], asked).flags
        for row in paragraphs
        for asked in NEIGHBOURS.get(row["lang"], "").split()
    ]
    print(f"  neighbours caught: {sum(caught) / len(caught):.2%} of {len(caught)}")


def collapses_in_205_varieties(data):
    with gzip.open(data / "languages/paragraphs.jsonl.gz") as lines:
        texts = [json.loads(line)["text"] for line in lines]
    print(f"False collapses in 205 varieties: {sum(bool(find_damage(text)) for text in texts)} of {len(texts)}")


def speed(name, texts, detect):
    started = time.perf_counter()
    for text in texts:
        detect(text)
    print(f"{name}: {sum(len(text.encode()) for text in texts) / 1e6 / (time.perf_counter() - started):.1f} MB/s")


if __name__ == "__main__":
    replies, clean = (read_jsonl(Path(sys.argv[1]) / f"detect/{name}.jsonl") for name in ("replies", "clean"))
    accuracy("All", replies, clean)
    accuracy("Held out", list(filter(held_out, replies)), list(filter(held_out, clean)))
    collapses_in_205_varieties(Path(sys.argv[1]))
    speed("Loops and corruption, replies", [row["text"] for row in replies], find_damage)
    speed("Loops and corruption, clean text", [row["text"] for row in clean], find_damage)
    speed("All detectors, replies", [row["text"] for row in replies], lambda text: inspect(text, "en"))
    for size in (10**5, 10**6, 10**7):
        speed(f"All detectors, one letter {size:,} times", ["a" * size], lambda text: inspect(text, "en"))
