"""What a run keeps of its screening of checkpoints, and reading that back."""

from collections import defaultdict
from collections.abc import Collection
from functools import cached_property

from evalkit.checkpoints.race import Faults, Race
from evalkit.detectors import BROKEN
from evalkit.frozen import Frozen
from evalkit.references.record import ReferencesRecord, SetReferences
from evalkit.replies.record import RepliesRecord, SetReplies
from evalkit.runner.jobs import Keys
from evalkit.runner.missing import UsedResults
from evalkit.study.prompts import Item
from evalkit.study.spec import SetSpec, Study

# The screening's two sets.
CHOOSING, ENGLISH = "the choosing prompts", "English"
# Enough for a loop to show. The finalists' replies have the set's own limit.
PROBE_TOKENS = 80
# The ways of being broken, with their flags.
FAULTS = {
    "loops": ("loop",),
    "parroting": ("echo", "same_reply"),
    "wrong language": ("wrong_language",),
    "corrupt text": ("corrupt",),
    "empty replies": ("empty",),
}


class Screened(Frozen):
    """One checkpoint, or the base."""

    step: int
    # As TrainingFolder.history gives it.
    history: str = ""
    deleted: bool = False
    # By item.
    replies: dict[str, Keys] = {}
    references: dict[str, Keys] = {}
    english: dict[str, Keys] = {}

    def all_keys(self) -> Keys:
        return [
            key
            for by_item in (self.replies, self.references, self.english)
            for keys in by_item.values()
            for key in keys
        ]


class CheckpointsRecord(Frozen):
    # The set that gave up the prompts in Study.set_aside, and on whose others the choice is confirmed.
    set: str
    base: str | None
    # The earliest first.
    arms: dict[str, Screened]
    english: tuple[Item, ...]
    being_written: list[str] = []
    # The first is the one that was chosen.
    finalists: list[str] = []


def screening_study(study: Study, record: CheckpointsRecord) -> Study:
    """The screening as a study of its own, so that it is asked and read as any other."""
    entry, prompts, arms = study.spec.sets[record.set], study.sets[record.set], tuple(record.arms)
    settings = entry.settings.model_copy(update={"max_tokens": min(entry.settings.max_tokens, PROBE_TOKENS)})
    specs = {
        CHOOSING: SetSpec(prompts=entry.prompts, settings=settings, system=entry.system, arms=arms),
        ENGLISH: SetSpec(prompts="en/single", arms=arms),
    }
    sets = {
        CHOOSING: prompts.model_copy(update={"items": study.set_aside}),
        ENGLISH: prompts.model_copy(update={"items": record.english}),
    }
    spec = study.spec.model_copy(update={"sets": specs})
    return study.model_copy(update={"spec": spec, "sets": sets, "set_aside": prompts.items})


class Screening:
    """The screening's results, as far as they go."""

    def __init__(self, study: Study, record: CheckpointsRecord, results: UsedResults) -> None:
        self.record = record
        study, arms = screening_study(study, record), record.arms.items()

        def read(
            name: str, replies: dict[str, dict[str, Keys]], references: dict[str, dict[str, Keys]]
        ) -> SetReferences:
            ids = [item.id for item in study.sets[name].items]
            keys = {arm: {item_id: replies.get(arm, {}).get(item_id, []) for item_id in ids} for arm in record.arms}
            found = SetReplies(study, name, RepliesRecord(replies=keys), results)
            return SetReferences(found, ReferencesRecord(references=references), results)

        self.choosing = read(CHOOSING, {n: arm.replies for n, arm in arms}, {n: arm.references for n, arm in arms})
        self.english = read(ENGLISH, {}, {name: arm.english for name, arm in arms})
        self.prompts = list(dict.fromkeys(self.choosing.replies.units.values()))

    def faults(self, arm: str, flags: Collection[str] = BROKEN) -> Faults:
        found: dict[str, bool] = defaultdict(bool)
        for turn in self.choosing.replies.turns[arm]:
            if turn.reply:
                found[turn.unit] |= any(turn.marks.get(flag) for flag in flags)
        return dict(found)

    def _race(self, names: list[str]) -> Race:
        losses = {name: {unit: cost.per_byte for unit, cost in self.choosing.costs(name).items()} for name in names}
        return Race(self.prompts, losses, {name: self.faults(name) for name in names})

    @cached_property
    def race(self) -> Race:
        """Of the checkpoints that can still be kept."""
        return self._race(
            [name for name, arm in self.record.arms.items() if name != self.record.base and not arm.deleted]
        )

    @cached_property
    def race_with_deleted(self) -> Race:
        return self._race([name for name in self.record.arms if name != self.record.base])
