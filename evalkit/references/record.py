"""What a run keeps of its references, and reading them back."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from evalkit.calls import Likelihoods
from evalkit.frozen import Frozen
from evalkit.references.score import Compared, reference_scores
from evalkit.replies.record import SetReplies
from evalkit.runner.jobs import Keys
from evalkit.runner.missing import UsedResults


class ReferencesRecord(Frozen):
    # By arm and item: a key for each turn whose reference was scored. Runs of earlier releases have none.
    references: dict[str, dict[str, Keys]] = {}


@dataclass(frozen=True)
class Surprise:
    """At one reference. `bits` is None where the call failed."""

    unit: str
    bits: float | None
    size: int


@dataclass(frozen=True)
class Cost:
    """Of one unit's references."""

    bits: float
    size: int

    @property
    def per_byte(self) -> float:
        return self.bits / self.size


@dataclass(frozen=True)
class SetReferences:
    replies: SetReplies
    record: ReferencesRecord
    results: UsedResults

    @cached_property
    def due(self) -> dict[str, list[int]]:
        """By item, the indexes of the turns that have a reference. An item with none is left out."""
        found = {
            item_id: [index for index, turn in enumerate(item.turns) if turn.reference]
            for item_id, item in self.replies.items.items()
        }
        return {item_id: indexes for item_id, indexes in found.items() if indexes}

    @cached_property
    def scores(self) -> dict[tuple[str, str, int], float]:
        """By arm, item and the turn's index, wherever there is both a reply and a reference."""
        compared = {arm: dict(self._compared(arm)) for arm in self.replies.arms}
        cases = {arm: list(by_place.values()) for arm, by_place in compared.items()}
        scores = self.replies.cache.within("references").derived(reference_scores, cases, Compared.size)
        return {place: score for arm in compared for place, score in zip(compared[arm], scores[arm], strict=True)}

    def _compared(self, arm: str) -> Iterator[tuple[tuple[str, str, int], Compared]]:
        for item_id in self.due:
            transcript = self.replies.transcripts[arm][item_id]
            for index, reply in enumerate(transcript.replies):
                if (turn := transcript.item.turns[index]).reference:
                    flags = transcript.inspections[index].flags
                    yield (arm, item_id, index), Compared(reply.text, turn.reference, flags, turn.message)

    def surprises(self, arm: str) -> Iterator[Surprise]:
        for item_id, keys in self.record.references.get(arm, {}).items():
            for turn, key in zip(self.replies.items[item_id].turns, keys, strict=False):
                result = self.results[key]
                bits = -result.logprobs[0] / math.log(2) if isinstance(result, Likelihoods) else None
                yield Surprise(self.replies.units[item_id], bits, len((turn.reference or "").encode()))

    def costs(self, arm: str) -> dict[str, Cost]:
        """By unit, for those with a result for every reference."""
        by_unit = defaultdict(list)
        for surprise in self.surprises(arm):
            by_unit[surprise.unit].append(surprise)
        return {
            unit: Cost(sum(one.bits or 0 for one in found), sum(one.size for one in found))
            for unit, found in by_unit.items()
            if all(one.bits is not None for one in found)
        }

    def rows(self) -> Iterator[dict[str, object]]:
        """For outputs.jsonl: the replies' rows, each with its score."""
        by_turn: dict[tuple[object, ...], float] = {
            (arm, item_id, index + 1): score for (arm, item_id, index), score in self.scores.items()
        }
        for row in self.replies.rows():
            yield row | {"reference_score": by_turn.get((row["arm"], row["id"], row["turn"]))}
