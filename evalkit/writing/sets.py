"""From a request to the files of prompts."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from evalkit.detectors import inspect
from evalkit.disk import to_json, write_file
from evalkit.errors import InputError
from evalkit.language.codes import language_name
from evalkit.models.spec import ModelSpec
from evalkit.runner.runner import Runner
from evalkit.study.authors import WRITTEN_BY
from evalkit.writing.calls import Draft, writing_task
from evalkit.writing.checks import REPEAT, is_repeat
from evalkit.writing.outline import outline


@dataclass(frozen=True)
class WritingRequest:
    lang: str
    model: ModelSpec
    prompts: int
    conversations: int
    max_tokens: int


@dataclass(frozen=True)
class WrittenSet:
    name: str
    # None if nothing passed the checks.
    path: Path | None
    asked: int
    kept: int
    without_reference: int
    language_checked: bool
    # Tries that were rejected, by cause.
    rejected: dict[str, int]


def draft_sets(runner: Runner, request: WritingRequest) -> dict[str, list[Draft]]:
    if not request.model.can.judge or request.model.system:
        raise InputError(f"--with needs a model that can write in {language_name(request.lang)}, with no 'system'.")
    model = runner.open(request.model, chat=True)
    sets = outline(request.lang, request.prompts, request.conversations)
    tasks = {name: writing_task(name, slots, model, request.max_tokens) for name, slots in sets.items() if slots}
    outcomes = runner.run(list(tasks.values()))
    return {name: list(outcomes[task].values()) for name, task in tasks.items()}


def save_set(name: str, drafts: list[Draft], request: WritingRequest, folder: Path) -> WrittenSet:
    whole = [draft for draft in drafts if draft.whole]
    kept = list(_distinct(whole))
    rejected = Counter(fault for draft in drafts for fault in draft.faults) + Counter({REPEAT: len(whole) - len(kept)})
    content = b"".join(to_json(_row(draft, request.model.public().model)) for draft in kept)
    turns = [turn for draft in kept for turn in draft.turns]
    return WrittenSet(
        name=name,
        path=_save(folder, f"{request.lang}-{name}", content) if kept else None,
        asked=len(drafts),
        kept=len(kept),
        without_reference=sum(not turn.reference for turn in turns),
        language_checked=not turns or inspect(turns[0].prompt, request.lang).language.found != "unchecked",
        rejected=dict(rejected.most_common()),
    )


def _distinct(drafts: Iterable[Draft]) -> Iterator[Draft]:
    seen: list[str] = []
    for draft in drafts:
        text = " ".join(turn.prompt for turn in draft.turns)
        if not is_repeat(text, seen):
            seen.append(text)
            yield draft


def _row(draft: Draft, model: str) -> dict[str, object]:
    turns = [{"lang": turn.lang, "prompt": turn.prompt, "reference": turn.reference} for turn in draft.turns]
    row: dict[str, object] = {"id": draft.slot.id, "category": draft.slot.category}
    if len(turns) == 1:
        row.update(turns[0])
    else:
        named = [{"kind": turn.kind, **fields} for turn, fields in zip(draft.turns, turns, strict=True)]
        row.update(lang=draft.slot.lang, turns=named)
    return row | {WRITTEN_BY: f"a model, {model}"}


def _save(folder: Path, stem: str, content: bytes) -> Path:
    """Never over a file that says something else, since it may hold the user's edits."""
    paths = (folder / f"{stem}{f'-{number}' if number > 1 else ''}.jsonl" for number in count(1))
    path = next(path for path in paths if not path.exists() or (path.is_file() and path.read_bytes() == content))
    write_file(path, [content])
    return path
