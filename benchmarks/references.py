"""reference_score against native speakers' votes in PARIKSHA: python -m benchmarks.references DATA"""

import gzip
import json
import sys
from collections import defaultdict
from pathlib import Path
from statistics import fmean

from scipy.stats import kendalltau, spearmanr

import evalkit
from benchmarks.common import work_in_scratch_folder, write_jsonl
from evalkit.stats.pairs import LOSS, TIE, WIN, outcome_of, plurality
from evalkit.stats.ratings import Game
from evalkit.stats.tallies import ratings

REFERENCE = "gpt-4"
OUTCOMES = {"a": WIN, "b": LOSS}


def read(path):
    return [json.loads(line) for line in gzip.decompress(path.read_bytes()).splitlines()]


def product_scores(replies):
    """By language, prompt and arm, from real runs. Each arm has a set of its own, of the prompts that it answered."""
    references = {(row["lang"], row["id"]): row["text"] for row in replies if row["arm"] == REFERENCE}
    answered = defaultdict(lambda: defaultdict(list))
    for row in replies:
        if row["arm"] != REFERENCE and (row["lang"], row["id"]) in references:
            answered[row["lang"]][row["arm"]].append(row)
    scores = {}
    for lang, by_arm in answered.items():
        arms, sets = {}, {}
        for number, (arm, rows) in enumerate(by_arm.items()):
            prompts = [
                {"id": row["id"], "prompt": row["prompt"], "reference": references[lang, row["id"]]} for row in rows
            ]
            arms[arm] = "file:" + write_jsonl(
                f"{lang}-{number}.jsonl", ({"id": row["id"], "text": row["text"]} for row in rows)
            )
            sets[arm] = {"prompts": write_jsonl(f"{lang}-{number}-prompts.jsonl", prompts), "lang": lang, "arms": [arm]}
        for row in evalkit.run({"name": lang, "arms": arms, "sets": sets}).outputs.itertuples():
            scores[lang, row.id, row.arm] = row.reference_score
    return scores


def main(data):
    replies = read(data / "native-votes/replies.jsonl.gz")
    scores = product_scores(replies)
    lengths = {(row["lang"], row["id"], row["arm"]): len(row["text"]) for row in replies}

    def sides(pair):
        return [(pair["lang"], pair["id"], pair[side]) for side in "ab"]

    def by(values):
        return lambda pair: outcome_of(values[sides(pair)[0]] - values[sides(pair)[1]])

    def people(pair):
        return plurality(OUTCOMES.get(vote, TIE) for vote in pair["votes"])

    deciders = {
        "reference_score": by(scores),
        "GPT judge": lambda pair: OUTCOMES.get(pair["gpt"], TIE),
        "Longer reply": by(lengths),
    }
    pairs = [pair for pair in read(data / "native-votes/votes.jsonl.gz") if all(side in scores for side in sides(pair))]
    unanimous = [pair for pair in pairs if len(pair["votes"]) >= 3 and set(pair["votes"]) in ({"a"}, {"b"})]
    languages = sorted({pair["lang"] for pair in pairs})
    print("Agreement on unanimous pairs. A tie is wrong; in brackets, it is half right.")
    for lang in ["all", *languages]:
        part = [pair for pair in unanimous if lang in ("all", pair["lang"])]
        cells = []
        for name, decide in deciders.items():
            gaps = [abs(decide(pair) - people(pair)) for pair in part]
            cells.append(f"{name} {fmean(gap == 0 for gap in gaps):.1%} ({1 - fmean(gaps):.1%})")
        print(f"  {lang}, n={len(part)}:", "; ".join(cells))
    for lang in ["all", *languages]:
        show_ranking(
            lang,
            [pair for pair in pairs if lang in ("all", pair["lang"]) and pair["votes"]],
            {"People": people} | deciders,
        )


def show_ranking(lang, pairs, deciders):
    """Bradley-Terry, over the same pairs for each."""
    units = {prompt: number for number, prompt in enumerate(sorted({(pair["lang"], pair["id"]) for pair in pairs}))}
    orders = {
        name: [
            rated.arm for rated in ratings([Game(units[p["lang"], p["id"]], p["a"], p["b"], decide(p)) for p in pairs])
        ]
        for name, decide in deciders.items()
    }
    places = {name: [order.index(arm) + 1 for arm in orders["People"]] for name, order in orders.items()}
    print(f"Ranking, {lang}: {len(orders['People'])} models, {len(pairs)} pairs")
    for name in list(places)[1:]:
        rho, tau = (test(places["People"], places[name]).statistic for test in (spearmanr, kendalltau))
        print(f"  {name}: Spearman {rho:.2f}, Kendall {tau:.2f}")
    if lang == "all":
        print("| Model |", " | ".join(places), "|")
        for arm, *row in zip(orders["People"], *places.values(), strict=True):
            print(f"| {arm} |", " | ".join(map(str, row)), "|")


if __name__ == "__main__":
    data = Path(sys.argv[1]).resolve()
    with work_in_scratch_folder():
        main(data)
