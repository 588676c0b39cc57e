"""Pairs for people to judge blind, and their votes. A vote belongs to the replies' content, not to any arm's name."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, StringConstraints

from evalkit.disk import read_text
from evalkit.errors import InputError, some
from evalkit.frozen import Frozen
from evalkit.judge.blinding import empty_case, masked
from evalkit.judge.cases import Case
from evalkit.judge.masking import Mask
from evalkit.readers.rows import parse_json
from evalkit.readers.yaml_file import Document
from evalkit.replies.record import SetReplies
from evalkit.stats.pairs import LOSS, TIE, WIN
from evalkit.store import Store
from evalkit.study.load import validate
from evalkit.text import digest, encodable, fold

VOTES_FORMAT = "evalkit-votes-1"
_FOR_FIRST_SHOWN = {"A": WIN, "B": LOSS, "tie": TIE}


@dataclass(frozen=True)
class Pairing:
    id: str
    set: str
    item: str
    # The study's pair, and the same two arms in the order of the case's sides.
    pair: tuple[str, str]
    shown: tuple[str, ...]
    case: Case


class Vote(Frozen):
    pair: str
    # The set and the prompt's id, to name a vote that is refused.
    prompt: str = ""
    winner: Literal["A", "B", "tie"]
    scores: dict[Literal["A", "B"], dict[str, Annotated[int, Field(ge=1, le=5)]]] = {}
    note: str = ""
    # When it was cast, so that an older file cannot undo a newer one.
    time: int = Field(0, ge=0, lt=2**63)

    def outcome(self, pairing: Pairing) -> float:
        first = _FOR_FIRST_SHOWN[self.winner]
        return first if pairing.shown == pairing.pair else 1 - first


class _VoteFile(Frozen):
    format: Literal["evalkit-votes-1"]
    reviewer: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
    votes: list[Vote]


def pairings(replies: SetReplies) -> Iterator[Pairing]:
    """Every pair of finished, differing answers. Which side is shown first follows from a hash of both."""
    mask = Mask(replies.study.spec.mask)
    for item_id, item in replies.items.items():
        case = empty_case(replies.study, replies.name, item)
        finished = {arm: by_item[item_id] for arm, by_item in replies.transcripts.items() if by_item[item_id].complete}
        sides = {arm: masked(transcript, mask) for arm, transcript in finished.items()}
        # From the raw text, so that a change to the mask loses no vote.
        raw = {arm: [reply.text for reply in transcript.replies] for arm, transcript in finished.items()}
        asked = [turn.message for turn in item.turns]
        for a, b in replies.pairs:
            if a not in finished or b not in finished:
                continue
            name, shown = min((digest(asked, [raw[arm] for arm in order]), order) for order in ((a, b), (b, a)))
            filled = replace(case, sides=tuple(sides[arm] for arm in shown))
            if filled.differing_turns:
                yield Pairing(name, replies.name, item_id, (a, b), shown, filled)


def in_random_order(sets: Iterable[SetReplies]) -> list[Pairing]:
    """The same order for everyone, so that any first part is a random sample on which reviewers overlap."""
    distinct = {pairing.id: pairing for replies in sets for pairing in pairings(replies)}
    return sorted(distinct.values(), key=lambda pairing: digest("order", pairing.id))


def import_votes(files: Sequence[Path], current: Iterable[Pairing], store: Store) -> tuple[int, list[str]]:
    """Store the votes on replies that still stand. Gives how many are new, and a message for each file's refusals."""
    known = {pairing.id for pairing in current}
    read = [(path, _read_votes(path)) for path in files]
    added, refusals = 0, []
    for path, file in read:
        reviewer = encodable(file.reviewer)
        for vote in (vote for vote in file.votes if vote.pair in known):
            name = digest(fold(reviewer), vote.pair)
            entry = vote.model_dump() | {"reviewer": reviewer, "note": encodable(vote.note)}
            stored = store.get("vote", name)
            if stored is None or (stored != entry and stored["time"] <= vote.time):
                store.put("vote", name, entry)
                added += 1
        if stale := [vote.prompt or vote.pair for vote in file.votes if vote.pair not in known]:
            refusals.append(f"{path}: the replies to {some(stale, 30)} have changed, so these votes were refused.")
    return added, refusals


def _read_votes(path: Path) -> _VoteFile:
    data = parse_json(read_text(path), path)
    if not isinstance(data, dict) or data.get("format") != VOTES_FORMAT:
        raise InputError(f"{path} is not a file of votes. Use the one that the review page's Save button makes.")
    return validate(_VoteFile.model_validate, Document(path, data, {}))


def stored_votes(store: Store) -> dict[str, dict[str, Vote]]:
    """By pairing and reviewer."""
    votes: dict[str, dict[str, Vote]] = {}
    entry: dict[str, Any]
    for _, entry in sorted(store.entries("vote").items()):
        reviewer = fold(entry.pop("reviewer"))
        votes.setdefault(entry["pair"], {})[reviewer] = Vote(**entry)
    return votes
