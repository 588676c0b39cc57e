"""Seeded simulations of the choice, and of the claim against the base."""

import numpy as np
import pytest

from evalkit.checkpoints.race import Race
from evalkit.stats.pairs import outcome_of
from evalkit.stats.tallies import Played, compare

NAMES = [f"checkpoint-{n}" for n in range(20)]
RUNS = 400


def simulate(chance, prompts, lead=0.0, broken=0.2):
    """By arm and prompt. Prompts differ in difficulty, and checkpoint-7 is better by the share `lead`."""
    difficulty = chance.lognormal(0.5, 0.3, prompts)
    losses = {name: difficulty * chance.lognormal(0, 0.1, prompts) for name in ["base", *NAMES]}
    losses["checkpoint-7"] *= 1 - lead
    asked = list(map(str, range(min(prompts // 2, 64))))
    faults = {name: dict(zip(asked, chance.random(prompts) < broken, strict=False)) for name in NAMES}
    return Race(asked, {name: dict(zip(asked, losses[name], strict=False)) for name in NAMES}, faults), losses


def beats_base(losses, name, prompts):
    played = [Played(outcome_of(losses["base"][n] - losses[name][n])) for n in prompts]
    return compare({(name, "base"): played})[0].winner == name


@pytest.mark.parametrize("prompts", [40, 120])
def test_the_best_of_twenty_equal_checkpoints_is_seldom_called_better_than_the_base(prompts):
    chance, claims, claims_without_a_split, sizes = np.random.default_rng(prompts), 0, 0, []
    for _ in range(RUNS):
        race, losses = simulate(chance, prompts)
        claims += beats_base(losses, race.as_good[0], range(len(race.prompts), prompts))
        claims_without_a_split += beats_base(losses, race.as_good[0], range(len(race.prompts)))
        sizes.append(len(race.as_good))
    print(claims / RUNS, claims_without_a_split / RUNS, np.mean(sizes))
    assert claims / RUNS <= 0.05 < claims_without_a_split / RUNS
    assert np.mean(sizes) > 16


@pytest.mark.parametrize("prompts", [40, 120])
def test_a_clearly_best_checkpoint_is_named_and_most_others_are_not(prompts):
    chance = np.random.default_rng(prompts)
    named = [simulate(chance, prompts, lead=0.15)[0].as_good for _ in range(RUNS)]
    print(np.mean([found[0] == "checkpoint-7" for found in named]), np.mean([*map(len, named)]))
    assert np.mean([found[0] == "checkpoint-7" for found in named]) >= 0.9
    assert np.median([*map(len, named)]) <= 4


def race_of(losses, broken):
    asked = list(map(str, range(64)))
    return Race(
        asked,
        {name: {n: loss + int(n) % 3 / 100 for n in asked[:16]} for name, loss in losses.items()},
        {name: {n: int(n) < count for n in asked[:16]} for name, count in broken.items()},
    )


def test_a_checkpoint_with_the_lowest_loss_that_collapses_is_not_the_best():
    race = race_of({"early": 2, "middle": 1.5, "late": 1}, {"early": 0, "middle": 0, "late": 9})
    assert (race.as_good, race.broken) == (["middle"], ["late"])


def test_only_those_still_in_the_race_are_asked_more():
    race = race_of({"a": 2, "b": 1.005, "c": 1}, {"a": 0, "b": 0, "c": 3})
    assert race.losses_wanted()[1:] == [{"c": 32, "b": 32}, {"c": 64, "b": 64}]
    assert race.replies_wanted() == {"c": 64, "a": 64}
