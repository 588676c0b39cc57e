"""Every file of a published folder but its store and its manifest. All are derived from that store."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import yaml

from evalkit.disk import write_jsonl, write_text
from evalkit.models.file.published import STORE, prompts_file, rubric_file
from evalkit.report import layout_of
from evalkit.review.pairings import pairings
from evalkit.review.votes import stored_votes
from evalkit.runs.folder import OutFolder
from evalkit.runs.summary import StoredRun
from evalkit.study.authors import WRITTEN_BY
from evalkit.study.prompts import Item
from evalkit.study.spec import PromptSet


@dataclass(frozen=True)
class FlatFolder(OutFolder):
    """One run's files side by side, so that the links between them work wherever the folder is put."""

    @property
    def store(self) -> Path:
        return self.root / STORE

    def results(self, name: str) -> Path:
        return self.root

    def report(self, name: str) -> Path:
        return self.root / "report.md"

    def pages(self, name: str) -> Path:
        return self.root


def write_derived(stored: StoredRun, folder: Path) -> None:
    layout_of(stored).write(FlatFolder(folder))
    study = stored.run.study
    written = study.spec.model_dump(mode="json")
    for number, (name, entry) in enumerate(written["sets"].items(), 1):
        prompts = study.sets[name]
        write_jsonl(folder / prompts_file(number), (prompt_row(item, prompts) for item in prompts.items))
        _write_yaml(folder / rubric_file(number), prompts.rubric.model_dump(mode="json"))
        # The file holds just the prompts that were asked.
        entry |= {"prompts": prompts_file(number), "rubric": rubric_file(number), "limit": None, "only_lang": None}
    if training := stored.run.checkpoints:
        rows = (prompt_row(item, study.sets[training.set]) for item in study.set_aside)
        write_jsonl(folder / "prompts-for-choosing.jsonl", rows)
    _write_yaml(folder / "study.yaml", written)
    if votes := list(_vote_rows(stored)):
        write_jsonl(folder / "votes.jsonl", votes)


def _stated(value: Any) -> Any:
    """Without the keys that say nothing."""
    if isinstance(value, dict):
        return {key: _stated(part) for key, part in value.items() if part not in (None, [], (), {})}
    return list(map(_stated, value)) if isinstance(value, list | tuple) else value


def _write_yaml(path: Path, value: Any) -> None:
    write_text(path, yaml.safe_dump(_stated(value), sort_keys=False, allow_unicode=True, width=120))


def prompt_row(item: Item, prompts: PromptSet) -> Any:
    """As a file of prompts has it, so that a study can name the file."""
    author = "a model, for evalkit" if prompts.version else (prompts.written_by or "").partition("written by ")[2]
    return _stated(asdict(item) | {WRITTEN_BY: author or None})


def _vote_rows(stored: StoredRun) -> Iterator[dict[str, object]]:
    votes = stored_votes(stored.store, stored.replies.values())
    for replies in stored.replies.values() if votes else ():
        for pairing in pairings(replies):
            arms = dict(zip("AB", pairing.shown, strict=True))
            for reviewer, vote in sorted(votes.get(pairing.id, {}).items()):
                place = {"set": pairing.set, "id": pairing.item, **arms, "reviewer": reviewer}
                yield place | vote.model_dump(include={"winner", "scores", "note"})
