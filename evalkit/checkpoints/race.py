"""Choosing among checkpoints with as few calls as will do. Clear losers drop out on the first few prompts."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from evalkit.stats.intervals import ALPHA
from evalkit.stats.pairs import mean_is_positive, sign_test

# How many prompts each round has seen.
ROUNDS = (16, 32, 64)
# A smaller difference in how well the references are predicted is no reason to choose.
_NEGLIGIBLE = 0.01
# With this many more broken replies than the soundest checkpoint, the leader answers all the prompts.
_SUSPECT = 2

# By prompt: the bits per byte of its reference, and whether the reply to it was broken.
Losses = Mapping[str, float]
Faults = Mapping[str, bool]


def breaks_more(ours: Faults, theirs: Faults) -> bool:
    more, fewer = _only_in(ours, theirs), _only_in(theirs, ours)
    return more > fewer and sign_test(more, fewer) <= ALPHA


def _only_in(ours: Faults, theirs: Faults) -> int:
    return sum(broken and not theirs.get(prompt, True) for prompt, broken in ours.items())


@dataclass(frozen=True)
class Race:
    # In the order in which they are asked.
    prompts: Sequence[str]
    # By checkpoint, the earliest first.
    losses: Mapping[str, Losses]
    faults: Mapping[str, Faults]

    @cached_property
    def soundest(self) -> str:
        """Of those that answered."""

        def share(name: str) -> float:
            first = [self.faults[name][prompt] for prompt in self.prompts[: ROUNDS[0]] if prompt in self.faults[name]]
            return sum(first) / len(first) if first else math.inf

        return min(self.faults, key=share)

    @cached_property
    def broken(self) -> list[str]:
        return [name for name, faults in self.faults.items() if breaks_more(faults, self.faults[self.soundest])]

    @cached_property
    def standings(self) -> list[list[str]]:
        """Who is left before each round, and after the last. The best comes first, or without losses the latest."""
        left = [name for name in reversed(list(self.losses)) if name not in self.broken]
        left = [name for name in left if self.losses[name]] or left
        standings = [left]
        for size in ROUNDS:
            standings.append(self._as_good(standings[-1], self.prompts[:size]))
        return standings

    @property
    def as_good(self) -> list[str]:
        return self.standings[-1]

    def _as_good(self, names: list[str], prompts: Sequence[str]) -> list[str]:
        shared = [prompt for prompt in prompts if all(prompt in self.losses[name] for name in names)]
        if not shared or len(names) < 2:
            return names
        totals = {name: sum(self.losses[name][prompt] for prompt in shared) for name in names}
        leader, *others = sorted(names, key=totals.__getitem__)
        # The leader is the luckiest of them, and is looked at in every round.
        alpha = ALPHA / len(others) / len(ROUNDS)

        def is_behind(name: str) -> bool:
            gaps = [self.losses[name][prompt] - self.losses[leader][prompt] for prompt in shared]
            return totals[name] > totals[leader] * (1 + _NEGLIGIBLE) and mean_is_positive(gaps) <= alpha

        return [leader, *(name for name in others if not is_behind(name))]

    def losses_wanted(self) -> list[dict[str, int]]:
        """For each round: on how many prompts, by checkpoint."""
        return [dict.fromkeys(left, size) for left, size in zip(self.standings, ROUNDS, strict=False) if len(left) > 1]

    def replies_wanted(self) -> dict[str, int]:
        leader, soundest = self.faults[self.as_good[0]], self.faults[self.soundest]
        if _only_in(leader, soundest) - _only_in(soundest, leader) < _SUSPECT:
            return {}
        return dict.fromkeys([self.as_good[0], self.soundest], ROUNDS[-1])
