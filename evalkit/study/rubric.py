"""A rubric: criteria with anchored levels, and the question that decides a pair."""

import re
from typing import Self

from pydantic import Field, model_validator

from evalkit.frozen import Frozen
from evalkit.text import fold

LEVELS = (1, 2, 3, 4, 5)


class Criterion(Frozen):
    question: str
    levels: dict[int, str]
    # A reply in another language than the one requested gets 1.
    needs_language: bool = False
    # Where it is not applicable follows from the prompt alone, so that every arm is scored on the same items.
    from_turn: int = Field(1, ge=1, lt=2**63)
    categories: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _anchored(self) -> Self:
        if sorted(self.levels) != list(LEVELS):
            raise ValueError("'levels' must describe each of 1, 2, 3, 4 and 5")
        return self


class Rubric(Frozen):
    compare: str = "Which answer serves the user better?"
    criteria: dict[str, Criterion] = Field(min_length=1)

    @model_validator(mode="after")
    def _named(self) -> Self:
        for name in self.criteria:
            if name in ("reason", "mean") or not re.fullmatch(r"[a-z][a-z0-9_]{0,40}", name):
                raise ValueError(f"'{name}' cannot name a criterion. Use a-z, 0-9 and _, and not 'reason' or 'mean'")
        return self

    def by_turn(self, turns: int, category: str | None) -> list[tuple[str, ...]]:
        """The criteria that apply to each turn."""
        folded_category = fold(category or "")
        fitting = {}
        for name, criterion in self.criteria.items():
            if not criterion.categories or folded_category in map(fold, criterion.categories):
                fitting[name] = criterion
        names_by_turn = []
        for turn in range(1, turns + 1):
            names_by_turn.append(tuple(name for name, criterion in fitting.items() if turn >= criterion.from_turn))
        return names_by_turn
