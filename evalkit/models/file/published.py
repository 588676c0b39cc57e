"""A folder that `evalkit publish` wrote, as an arm. Its replies come with how they were made."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import orjson

from evalkit.calls import Recorded, Reply
from evalkit.disk import from_folder
from evalkit.errors import InputError, some
from evalkit.models.file import Spec
from evalkit.store import Store, read_result

STORE, MANIFEST = "store.jsonl", "manifest.json"
# The `finish` of a Recorded whose text is a whole Reply, as JSON.
PUBLISHED = "published"

# A conversation's system prompt, and then its messages.
Asked = tuple[str | None, ...]


def prompts_file(number: int) -> str:
    """Numbered, because a set's name may not be a file's."""
    return f"prompts-{number}.jsonl"


def rubric_file(number: int) -> str:
    return f"rubric-{number}.yaml"


@dataclass(frozen=True)
class Origin:
    """How a published reply was made. It stands in the reply's `setup`, so a report needs the folder no more."""

    settings: dict[str, Any]
    # The set's, and the arm's own.
    shared_system: str | None
    system: str | None

    @property
    def whole_system(self) -> str | None:
        return "\n\n".join(filter(None, [self.shared_system, self.system])) or None

    @classmethod
    def of(cls, replies: Sequence[Reply]) -> Self | None:
        """Of one arm's replies to one set."""
        return cls(**replies[0].setup[PUBLISHED]) if replies and PUBLISHED in replies[0].setup else None


def packed(reply: Reply) -> Recorded:
    return Recorded(orjson.dumps(reply).decode(), PUBLISHED)


def unpacked(recorded: Recorded) -> Reply:
    reply = read_result(Reply, orjson.loads(recorded.text))
    assert isinstance(reply, Reply)
    return reply


@dataclass(frozen=True)
class PublishedSet:
    name: str
    prompts_file: str
    rubric_file: str
    settings: dict[str, Any]
    system: str | None
    lang: str | None
    # By item.
    asked: dict[str, Asked]
    # By arm and item.
    keys: dict[str, dict[str, list[str]]]

    @cached_property
    def _ids(self) -> dict[Asked, str]:
        return {asked: item_id for item_id, asked in reversed(self.asked.items())}

    def find(self, item_id: str, system: str | None, messages: Sequence[str]) -> str | None:
        """The id of the item that asked exactly this. Among repeats, that with the same id."""
        asked = (system, *messages)
        return item_id if self.asked.get(item_id) == asked else self._ids.get(asked)


class PublishedRun:
    """What an arm needs of a run's record, which docs/formats.md describes."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        if not (folder / MANIFEST).is_file():
            raise InputError(f"{folder} is a folder, but none that 'evalkit publish' wrote. Name a file of replies.")
        store = Store(folder / STORE, warn=False, index=False)
        try:
            ((self.name, record),) = store.entries("run").items()
            spec = record["study"]["spec"]
            self.mask: list[str] = spec["mask"]
            self.specs: dict[str, dict[str, Any]] = spec["arms"]
            self.fingerprints: dict[str, dict[str, Any]] = record["arms"]
            self.sets = [_read_set(record, number, name) for number, name in enumerate(spec["sets"], 1)]
            self.results = store.stamped(record["used"])
        except KeyError, TypeError, ValueError:
            raise self._changed() from None
        if len(self.results) < len(record["used"]):
            raise self._changed()
        self.arms = [arm for arm in self.specs if any(arm in one.keys for one in self.sets)]

    def _changed(self) -> InputError:
        return InputError(f"{self.folder} has changed since it was published. 'evalkit verify' says where.")


def _read_set(record: dict[str, Any], number: int, name: str) -> PublishedSet:
    entry, asked = record["study"]["spec"]["sets"][name], {}
    for item in record["study"]["sets"][name]["items"]:
        messages = ["\n\n".join(filter(None, [turn["context"], turn["prompt"]])) for turn in item["turns"]]
        asked[item["id"]] = (item["system"], *messages)
    files, keys = (prompts_file(number), rubric_file(number)), record["sets"][name]["replies"]
    return PublishedSet(name, *files, entry["settings"], entry["system"], entry["lang"], asked, keys)


@dataclass(frozen=True)
class PublishedArm:
    run: PublishedRun
    name: str

    @property
    def folder(self) -> Path:
        return self.run.folder

    @property
    def sets(self) -> list[PublishedSet]:
        return [one for one in self.run.sets if self.name in one.keys]

    @property
    def description(self) -> dict[str, Any]:
        """The study that first published it, its model and its own system prompt."""
        spec = self.run.specs[self.name]
        own = {"study": self.run.name, "model": spec["model"], "system": spec["system"]}
        return dict(self.run.fingerprints[self.name].get(PUBLISHED, own))

    @property
    def model(self) -> str:
        return str(self.description["model"])

    def replies(self, source: PublishedSet, item_id: str) -> list[Reply]:
        stored = [self.run.results.get(key) for key in source.keys[self.name][item_id]]
        replies = [one.result for one in stored if one and isinstance(one.result, Reply)]
        if not replies or len(replies) < len(stored):
            raise InputError(
                f"{self.folder} was published without {self.name}'s reply to '{item_id}' of the set '{source.name}'. "
                "Leave that prompt out, with a copy of the prompts."
            )
        origin = vars(Origin(source.settings, source.system, self.run.specs[self.name]["system"]))
        # A reply that had itself come from a published folder keeps its first origin.
        return [replace(reply, setup={PUBLISHED: reply.setup.get(PUBLISHED, origin)}) for reply in replies]


def published_arm(spec: Spec, inputs: Path) -> PublishedArm | None:
    """None if the spec names no folder. Relative paths start from `inputs`."""
    if not (folder := from_folder(inputs, spec.target)).is_dir():
        return None
    run = PublishedRun(folder)
    if not run.arms:
        raise InputError(f"{spec.target} holds no replies, so it cannot be an arm.")
    if spec.arm is None and len(run.arms) > 1:
        raise InputError(
            f"{spec.target} holds the arms {some(run.arms, 30)}. Choose one with 'arm', "
            f"or for 'evalkit compare' write {run.arms[0]}={spec.model}"
        )
    if spec.arm not in (None, *run.arms):
        raise InputError(f"{spec.target} has no arm '{spec.arm}'. Choose from: {some(run.arms, 30)}.")
    return PublishedArm(run, spec.arm or run.arms[0])
