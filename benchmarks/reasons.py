"""Does a local judge pick better after writing a short reason? python -m benchmarks.reasons DATA PAIRS MODEL"""

import sys
import time
from contextlib import closing
from pathlib import Path

from benchmarks.judges import shortest_pairs
from evalkit.calls import Generate, Message, Sampling, Score
from evalkit.judge.cases import Answer, Case, Question
from evalkit.judge.parsing import read_verdicts
from evalkit.judge.prompts import local_requests
from evalkit.stats.intervals import bounded_mean
from evalkit.stats.pairs import sign_test
from evalkit.study import builtin
from evalkit.study.load import read_rubric
from tests.models.studies import ask, backend

ASK_FOR_REASON = " First say, in one or two short sentences, how they differ in following the prompt."
REASON_TOKENS = 80


def both_orders(row, rubric):
    """The right answer is A, and then B."""
    sides = tuple((Answer(row[f"output_{side}"]),) for side in (row["gold"], 3 - row["gold"]))
    case = Case(rubric, (Question(row["prompt"], "en"),), sides)
    return [*local_requests(case), *local_requests(case.swapped)]


def after_reasons(judge, requests):
    asked = [Message("user", request.prompt[0].content + ASK_FOR_REASON) for request in requests]
    reasons = ask(judge, [Generate((question,), Sampling(max_tokens=REASON_TOKENS)) for question in asked])
    return [
        Score((question, Message("assistant", f"{reason.text}\n\n{request.prompt[1].content}")), request.continuations)
        for question, reason, request in zip(asked, reasons, requests, strict=True)
    ]


def marks(judge, requests):
    """For each pair, by evalkit's own rule: 1 if the verdict is right, and a half for a tie."""
    found = ask(judge, requests)
    return [read_verdicts([[a], [b]], [1], 1)[0].outcome for a, b in zip(found[::2], found[1::2], strict=True)]


def main(data, count, model):
    rubric = read_rubric(builtin.rubrics()["single"])
    requests = [request for row in shortest_pairs(data, count) for request in both_orders(row, rubric)]
    found = []
    with closing(backend({"model": model, "dtype": "bfloat16"})) as judge:
        marks(judge, requests[:2])
        for way, prepared in (
            ("labels alone", lambda: requests),
            ("reason first", lambda: after_reasons(judge, requests)),
        ):
            started = time.perf_counter()
            found.append(marks(judge, prepared()))
            print(f"{way}: {bounded_mean(found[-1])}, {time.perf_counter() - started:.0f} s", flush=True)
    better, worse = (sum(a < b for a, b in zip(*order, strict=True)) for order in (found, found[::-1]))
    print(f"A reason helps on {better} pairs and harms on {worse}, p = {sign_test(better, worse):.2f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3])
