"""Taking in the files that the review page saves, and withdrawing them."""

import time
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from evalkit.disk import read_text
from evalkit.errors import InputError, some
from evalkit.frozen import Frozen
from evalkit.readers.rows import parse_json
from evalkit.render.numbers import plural
from evalkit.review.votes import CANNOT_JUDGE, ImportedFile, Reviewer, Vote, clicks, people, standing_files
from evalkit.store import Store
from evalkit.text import digest, fold

VOTES_FORMAT = "evalkit-votes-1"
_ASK_AGAIN = "Ask the reviewer to press Save on the review page, and to send the votes-….json from their downloads."


class VoteFile(Frozen):
    format: Literal["evalkit-votes-1"]
    reviewer: Reviewer
    votes: list[Vote]

    @property
    def name(self) -> str:
        """In the store. A file from the page is the same file after its reviewer's name is corrected."""
        return digest(None if clicks(self.votes) else fold(self.reviewer), [vote.model_dump() for vote in self.votes])


def read_vote_file(path: Path) -> VoteFile:
    text = read_text(path)
    if text.lstrip().startswith("<"):
        raise InputError(f"{path} is a web page, and the review page itself holds no votes. {_ASK_AGAIN}")
    try:
        data = parse_json(text, path)
    except InputError as error:
        raise InputError(f"{error} It may be cut short, or no file of votes. {_ASK_AGAIN}") from None
    if not isinstance(data, dict) or not str(data.get("format")).startswith("evalkit-votes-"):
        raise InputError(f"{path} is not a file of votes. {_ASK_AGAIN}")
    if data["format"] != VOTES_FORMAT:
        raise InputError(f"{path} has the format {data['format']}. Upgrade evalkit to import it.")
    try:
        return VoteFile.model_validate(data)
    except ValidationError as invalid:
        raise InputError(f"{path}{_problem(invalid)}") from None


def _problem(invalid: ValidationError) -> str:
    error = min(invalid.errors(), key=lambda error: error["type"] != "extra_forbidden")
    keys = ".".join(part for part in error["loc"] if isinstance(part, str) and part != "[key]")
    numbers = [part + 1 for part in error["loc"] if isinstance(part, int)]
    place, key = (f", vote {numbers[0]}", keys.removeprefix("votes.")) if numbers else ("", keys)
    if error["type"] == "extra_forbidden":
        holder, known = ("A vote", Vote.model_fields) if numbers else ("A file of votes", VoteFile.model_fields)
        return f"{place}: take out the unknown key '{key}'. {holder} has only {', '.join(known)}."
    if error["type"] == "missing":
        return f"{place}: '{key}' is missing. {_ASK_AGAIN}"
    return f"{place} ({key}): {error['msg'].replace('Input should', 'must')}, not {error['input']!r}."


def import_file(file: VoteFile, current: Collection[str], store: Store) -> str:
    """Store the votes on the `current` pairings, and say what they are."""
    held = _held(file, store)
    earlier = {vote.pair for vote in held.votes} if held and not held.withdrawn else set()
    votes = [vote for vote in file.votes if vote.pair in current or vote.pair in earlier]
    if votes:
        _put(file, ImportedFile(reviewer=file.reviewer, votes=votes), store)
    taken = [vote for vote in votes if vote.pair in current]
    others = {
        "marked 'cannot judge'": sum(vote.winner == CANNOT_JUDGE for vote in taken),
        "with only scores or a note": sum(not (vote.winner or vote.is_empty) for vote in taken),
    }
    counts = [plural(sum(vote.decides for vote in taken), "vote")]
    counts += [f"{plural(count, 'pair')} {kind}" for kind, count in others.items() if count]
    return f"{', '.join(counts)}, by {file.reviewer}."


def refused(file: VoteFile, current: Collection[str]) -> list[str]:
    return [vote.prompt or vote.pair for vote in file.votes if vote.pair not in current and not vote.is_empty]


def withdraw_file(file: VoteFile, store: Store) -> None:
    _put(file, ImportedFile(reviewer=file.reviewer, votes=file.votes, withdrawn=True), store)


def was_imported(file: VoteFile, store: Store) -> bool:
    if _held(file, store):
        return True
    # Earlier releases stored each vote on its own.
    singles = [store.get("vote", digest(fold(file.reviewer), vote.pair)) for vote in file.votes]
    return any(single and single["time"] == vote.time for single, vote in zip(singles, file.votes, strict=True))


def renamings(store: Store, pairs: Collection[str] | None = None) -> Iterator[str]:
    """A sentence for each person whose files have several names."""
    files = standing_files(store, pairs)
    person = people(files)
    for one in dict.fromkeys(person.values()):
        names = {fold(file.reviewer): file.reviewer for file in files if person[fold(file.reviewer)] == one}
        if len(names) > 1:
            yield (
                f"The files of {some(names.values())} hold the very same votes, so they count as one reviewer. "
                "If a file has someone else's name, --withdraw it."
            )


def _held(file: VoteFile, store: Store) -> ImportedFile | None:
    entry = store.get("votes", file.name)
    return ImportedFile(**entry) if entry else None


def _put(file: VoteFile, entry: ImportedFile, store: Store) -> None:
    held = _held(file, store)
    if held is None or held.model_copy(update={"time": 0}) != entry:
        # Later than what it replaces, even if another machine's clock was ahead.
        now = max(time.time_ns() // 1000, held.time + 1 if held else 0)
        store.put("votes", file.name, entry.model_dump() | {"time": now})
