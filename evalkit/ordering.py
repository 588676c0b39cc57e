"""Choosing fairly from several groups."""

from collections.abc import Iterable
from itertools import zip_longest


def take_turns[Member](groups: Iterable[Iterable[Member]]) -> list[Member]:
    """The first of each group, then the second of each, and so on."""
    return [member for turn in zip_longest(*groups) for member in turn if member is not None]
