"""What a run keeps of its judging."""

from evalkit.frozen import Frozen
from evalkit.runner.jobs import Keys

# For each judge: the keys with the first side shown first, and with the second side shown first.
BothOrders = list[tuple[Keys, Keys]]


class ComparisonRecord(Frozen):
    a: str
    b: str
    id: str
    # The turns whose answers differ. The others tie.
    differing: tuple[int, ...]
    keys: BothOrders


class ControlRecord(Frozen):
    kind: str
    lang: str | None
    # The sound answer is the first side.
    keys: BothOrders


class JudgeRecord(Frozen):
    """For one set."""

    # By arm and item: each judge's keys.
    scores: dict[str, dict[str, list[Keys]]] = {}
    comparisons: list[ComparisonRecord] = []
    # By arm: how many replies had a name masked.
    masked: dict[str, int] = {}
    # The judge failed its exam, and was asked nothing about this set.
    skipped: bool = False
