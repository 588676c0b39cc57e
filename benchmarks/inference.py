"""Seeded simulations of the statistics, and published figures reproduced: python -m benchmarks.inference DATA"""

import csv
import sys
from collections import defaultdict
from itertools import combinations
from pathlib import Path

import numpy as np
from scipy import special

from benchmarks.common import evalkit, read_jsonl
from evalkit.rank.votes import read_votes
from evalkit.stats.agreement import corrected_mean
from evalkit.stats.intervals import bounded_mean, critical_t
from evalkit.stats.pairs import outcome_of, plurality
from evalkit.stats.ratings import Game, bradley_terry
from evalkit.stats.tallies import Played, compare, compare_sets

RUNS = 2000
chance = np.random.default_rng(0)


def quality(n, turns, lead=0.0):
    """Turns of one conversation share most of their quality."""
    return lead + chance.normal(0, 1, (n, 1)) + chance.normal(0, 0.6, (n, turns))


def scores(n, turns, lead):
    collapsed = chance.random((n, 1)) < 0.08
    return np.where(collapsed, 1, np.clip(np.round(3.8 + quality(n, turns, lead)), 1, 5)).mean(1)


def outcomes(gap):
    return 0.5 + np.sign((np.sign(gap) * (abs(gap) > 0.6)).sum(1)) / 2


def coverage(draw, n, *scale):
    truth = draw(400_000).mean()
    return np.mean([(found := bounded_mean(list(draw(n)), *scale)).low <= truth <= found.high for _ in range(RUNS)])


def false_wins(n, turns, arms):
    def any_winner():
        own = [quality(n, turns) for _ in range(arms)]
        played = {(a, b): list(map(Played, outcomes(own[a] - own[b]))) for a, b in combinations(range(arms), 2)}
        return any(pair.winner is not None for pair in compare(played))

    return np.mean([any_winner() for _ in range(RUNS // 2)])


def false_wins_in_a_study(arms):
    """On any of the three sets of `compare --lang`."""

    def one_set(n, turns):
        own = [quality(n, turns) for _ in range(arms)]
        return {(a, b): list(map(Played, outcomes(own[a] - own[b]))) for a, b in combinations(range(arms), 2)}

    def any_winner():
        found = compare_sets({"single": one_set(150, 1), "chat": one_set(20, 14), "english": one_set(20, 1)})
        return any(pair.winner is not None for pairs in found.values() for pair in pairs)

    return np.mean([any_winner() for _ in range(RUNS)])


def rating_coverage(n):
    logs = np.array([0, 0.4, 0.8, 1.2])

    def covered():
        own = logs + chance.gumbel(size=(n, 4))
        rated = bradley_terry(
            [Game(i, a, b, float(own[i, a] > own[i, b])) for i in range(n) for a, b in combinations(range(4), 2)]
        )
        return [rated[arm].low <= truth <= rated[arm].high for arm, truth in enumerate(special.softmax(logs))]

    return np.mean([covered() for _ in range(RUNS // 2)], axis=0).min()


def simulate():
    for n in (10, 40, 150):
        for turns in (1, 14):
            found = {
                "score": coverage(lambda k, t=turns: scores(k, t, 0.5), n, 1, 5),
                "difference": coverage(lambda k, t=turns: scores(k, t, 0.5) - scores(k, t, 0), n, -4, 4),
                "win rate": coverage(lambda k, t=turns: outcomes(quality(k, t, 0.8) - quality(k, t)), n),
                "flag rate": coverage(lambda k, t=turns: (quality(k, t) < -2).mean(1), n),
                "false wins, 2 arms": false_wins(n, turns, 2),
                "4 arms": false_wins(n, turns, 4),
            }
            print(f"n {n}, turns {turns}:", ", ".join(f"{name} {value:.1%}" for name, value in found.items()))
        print(f"n {n}: ratings {rating_coverage(n):.1%}")
    for arms in (2, 4):
        print(f"False wins in a whole study, {arms} arms: {false_wins_in_a_study(arms):.1%}")
    draws = chance.choice([1, 0.5, 0], (RUNS, 150), p=[0.65 * 2 / 3, 1 / 3, 0.35 * 2 / 3])
    print(
        f"Power at 150: {np.mean([compare({('a', 'b'): list(map(Played, own))})[0].winner == 'a' for own in draws]):.1%}"
    )


def reproduce(votes):
    print(
        "MT-Bench",
        evalkit("rank", votes / "mt-bench-gpt4.jsonl", "--human", votes / "mt-bench-human.jsonl", "--json").json[
            "agreement"
        ],
    )
    with (votes / "llmfao-bradley-terry.csv").open(encoding="utf-8") as file:
        published = {row["item"]: float(row["score"]) for row in csv.DictReader(file)}
    ranked = evalkit("rank", votes / "llmfao-crowd.csv", "--json")
    print(
        f"LLMFAO: largest gap {max(abs(own['rating'] - published[own['arm']]) for own in ranked.json['ratings']):.1e}; {ranked}"
    )
    for pair in evalkit("rank", votes / "alpaca-eval.jsonl", "--json").json["pairs"]:
        figures = pair["mean_preference"], pair["preference_error"], pair["length_controlled"]["mean"]
        print("AlpacaEval {a}: {:.3%} ({:.3%}), at equal length {:.1%}".format(*figures, **pair))
    natural = [row["verdicts"] for row in read_jsonl(votes / "llmbar.jsonl") if row["id"].startswith("Natural/")]
    print("LLMBar, orders agree:", {judge: sum(len(set(own[judge])) == 1 for own in natural) for judge in natural[0]})


def correct(votes):
    """Each model against all the others, with most of the people's labels hidden."""
    judge, people = (defaultdict(list) for _ in range(2))
    for labels, name in ((judge, "gpt4"), (people, "human")):
        for vote in read_votes(votes / f"mt-bench-{name}.jsonl"):
            labels[vote.question, vote.a, vote.b].append(outcome_of(vote.preference - 0.5))
    by_model = defaultdict(list)
    for place in sorted(judge.keys() & people.keys()):
        both = np.array([plurality(judge[place]), plurality(people[place])])
        by_model[place[1]].append(both)
        by_model[place[2]].append(1 - both)
    for size in (50, 100):
        covered, widths = [], []
        for rows in map(np.array, by_model.values()):
            samples = [rows[chance.choice(len(rows), size, replace=False)] for _ in range(RUNS // 2)]
            found = [corrected_mean(rows[:, 0], list(own)) for own in samples]
            covered.append(np.mean([own.low <= rows[:, 1].mean() <= own.high for own in found]))
            alone = [2 * critical_t(size - 1) * own[:, 1].std(ddof=1) / size**0.5 for own in samples]
            widths.append([np.mean([own.high - own.low for own in found]), np.mean(alone)])
        print(
            "{} labels: coverage {:.1%} at worst; width {:.3f}, against {:.3f} for a t interval on the labels alone".format(
                size, min(covered), *np.mean(widths, 0)
            )
        )


if __name__ == "__main__":
    reproduce(Path(sys.argv[1]) / "votes")
    correct(Path(sys.argv[1]) / "votes")
    simulate()
