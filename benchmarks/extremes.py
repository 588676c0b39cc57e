"""Odd inputs beside their ordinary twins: python -m benchmarks.extremes [overlap gate xlsx marks]"""

import random
import string
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import accumulate
from pathlib import Path
from statistics import median

import openpyxl
import psutil

from benchmarks.common import evalkit, run_study, work_in_scratch_folder, write_jsonl
from tests import tiny

RUNS = 3


def all_processes_megabytes():
    """A page that processes share counts once. Linux only."""
    total = 0
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            total += process.memory_full_info().pss
    return total / 2**20


def show(name, command, *arguments, **options):
    runs, peaks = [], []
    with ThreadPoolExecutor(1) as pool:
        for _ in range(RUNS):
            running, peak = pool.submit(command, *arguments, **options), 0
            while not running.done():
                peak = max(peak, all_processes_megabytes())
                time.sleep(0.1)
            runs.append(running.result())
            peaks.append(peak)
    seconds, cpu = median(run.seconds for run in runs), median(run.cpu for run in runs)
    print(f"{name}: {seconds:.1f} s, {cpu:.1f} s of CPU, {median(peaks):.0f} MB in all processes")


def overlap():
    """Items of 60 words, in 50 MB that holds one in a hundred of them."""
    chance = random.Random(0)
    words = ["".join(chance.choices(string.ascii_lowercase, k=chance.randint(3, 9))) for _ in range(200_000)]
    weights = list(accumulate(1 / rank for rank in range(1, len(words) + 1)))

    def texts(number, length):
        return [" ".join(chance.choices(words, cum_weights=weights, k=length)) for _ in range(number)]

    items = texts(50_000, 60)
    write_jsonl("corpus.jsonl", ({"text": text} for text in texts(24_000, 300) + items[::100]))
    for number in (500, 50_000):
        write_jsonl("items.jsonl", ({"prompt": text} for text in items[:number]))
        flags = ("--against", "items.jsonl", "-n", 13, "-n", 8, "--json")
        show(f"overlap, {number:,} items", evalkit, "overlap", "corpus.jsonl", *flags)


def gate():
    """A tiny random model, and words that are one token each."""
    source = tiny.model(Path("tiny"), chat=False)
    reference = tiny.write_gguf(source, Path("F16.gguf"))
    models = (f"gguf:{reference}", f"gguf:{tiny.quantise(reference, Path('Q8_0.gguf'), 'Q8_0')}")
    pieces = sorted(tiny.byte_level_tokenizer().get_vocab())
    known = [piece[1:] for piece in pieces if piece[0] == "Ġ" and piece[1:].isascii() and piece[1:].isalpha()]
    words = random.Random(0).choices(known, k=50_000)

    def in_fresh_store():
        return evalkit("gate", *models, "--text", "text.txt", "--out", time.time_ns(), statuses=(0, 1, 4))

    for name, width in (("lines of 100", 100), ("one line", len(words))):
        Path("text.txt").write_text("\n".join(" ".join(words[at : at + width]) for at in range(0, len(words), width)))
        show(f"gate, 50,000 words in {name}", in_fresh_store)


def xlsx():
    for stray in (None, "Z1048576", "XFD1048576"):
        book = openpyxl.Workbook()
        for row in (["id", "text"], *([number, f"This is reply number {number}."] for number in range(20))):
            book.active.append(row)
        if stray:
            book.active[stray] = "x"
        book.save("replies.xlsx")
        name = f"check, xlsx with {f'a stray cell at {stray}' if stray else '20 rows'}"
        show(name, evalkit, "check", "replies.xlsx", statuses=(2,) if stray else (0,))


def marks():
    """Marks of two classes, in the order that takes longest to sort."""
    words = ["mae", "dŵr", "yn", "y", "môr", "heddiw", "afon", "a'r", "tŷ", "wedi", "bod", "gyda", "ni.", "Cymru"]
    ordinary = " ".join(random.Random(0).choices(words, k=60_000))[:200_000]
    prompt = {"id": 1, "prompt": "Beth yw dŵr?", "reference": "Hylif yw dŵr.", "expect": {"pattern": "hylif"}}
    study = {
        "name": "marks",
        "arms": {"odd": "file:replies.jsonl", "plain": "file:" + write_jsonl("plain.jsonl", [{"id": 1, "text": "Na"}])},
        "sets": {"single": {"prompts": write_jsonl("prompts.jsonl", [prompt]), "lang": "cy"}},
    }
    for name, text in (("letters", ordinary), ("marks", "a" + "\u0301" * 100_000 + "\u0316" * 100_000)):
        write_jsonl("replies.jsonl", [{"id": 1, "text": text}])
        show(f"check, a reply of 200,000 {name}", evalkit, "check", "replies.jsonl", "--lang", "cy", statuses=(0, 1))
        show(f"run, a reply of 200,000 {name}", lambda: run_study(study)[0])


if __name__ == "__main__":
    with work_in_scratch_folder():
        for case in (overlap, gate, xlsx, marks):
            if case.__name__ in sys.argv or len(sys.argv) == 1:
                case()
