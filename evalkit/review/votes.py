"""People's votes, and which of them count. A vote belongs to the replies' content, not to any arm's name."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, StringConstraints

from evalkit.frozen import Frozen
from evalkit.replies.record import SetReplies
from evalkit.review.pairings import Pairing, pairings
from evalkit.stats.pairs import LOSS, TIE, WIN
from evalkit.store import Store
from evalkit.text import encodable, fold

CANNOT_JUDGE = "cannot_judge"
_FOR_FIRST_SHOWN: dict[str | None, float] = {"A": WIN, "B": LOSS, "tie": TIE}
# The page's clock counts milliseconds since 1970. A smaller number was written by hand.
_EARLIEST_CLICK = 10**12

_Encodable = BeforeValidator(lambda value: encodable(value) if isinstance(value, str) else value)
Reviewer = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1), _Encodable]
_Scores = dict[Literal["A", "B"], dict[str, Annotated[int, Field(ge=1, le=5)]]]


class Vote(Frozen):
    """All that one reviewer said of one pair."""

    pair: str
    # The set and the prompt's id, to name a vote that is refused.
    prompt: str = ""
    # None for scores or a note alone, and for a vote that was undone.
    winner: Literal["A", "B", "tie", "cannot_judge"] | None
    scores: _Scores = {}
    note: Annotated[str, _Encodable] = ""
    # When it was cast, so that an older file cannot undo a newer one.
    time: int = Field(0, ge=0, lt=2**63)

    @property
    def decides(self) -> bool:
        return self.winner in _FOR_FIRST_SHOWN

    @property
    def is_empty(self) -> bool:
        return not (self.winner or self.note.strip() or any(self.scores.values()))

    def outcome(self, pairing: Pairing) -> float:
        first = _FOR_FIRST_SHOWN[self.winner]
        return first if pairing.shown == pairing.pair else 1 - first


class ImportedFile(Frozen):
    """Files are stored whole, so that withdrawing one leaves what the others said."""

    reviewer: Reviewer
    votes: list[Vote]
    withdrawn: bool = False
    # When it was imported or withdrawn.
    time: int = 0


def clicks(votes: Sequence[Vote]) -> set[tuple[str, int]]:
    """The pair and the millisecond of each vote made on the page. No two people share one."""
    times = Counter(vote.time for vote in votes)
    return {(vote.pair, vote.time) for vote in votes if vote.time >= _EARLIEST_CLICK and times[vote.time] == 1}


def stored_votes(store: Store, sets: Iterable[SetReplies] | None = None) -> dict[str, dict[str, Vote]]:
    """Each reviewer's latest word, by pairing and reviewer. With `sets`, only files that vote on those are read."""
    if not store.has_votes():
        return {}
    files = standing_files(store, None if sets is None else [one.id for replies in sets for one in pairings(replies)])
    person = people(files)
    latest: dict[tuple[str, str], Vote] = {}
    for file in files:
        for vote in file.votes:
            key = vote.pair, person[fold(file.reviewer)]
            if key not in latest or latest[key].time <= vote.time:
                latest[key] = vote
    votes: dict[str, dict[str, Vote]] = {}
    for (pair, reviewer), vote in sorted(latest.items()):
        if not vote.is_empty:
            votes.setdefault(pair, {})[reviewer] = vote
    return votes


def standing_files(store: Store, pairs: Collection[str] | None = None) -> list[ImportedFile]:
    """Those that are not withdrawn, in the order of their import."""
    whole, single = (
        store.entries(kind).values() if pairs is None else store.votes_on(kind, pairs) for kind in ("votes", "vote")
    )
    files = sorted((ImportedFile(**entry) for entry in whole), key=lambda file: file.time)
    withdrawn = [file for file in files if file.withdrawn]
    return [*_single_votes(single, withdrawn), *(file for file in files if not file.withdrawn)]


def _single_votes(entries: Iterable[dict[str, Any]], withdrawn: Sequence[ImportedFile]) -> Iterator[ImportedFile]:
    """Earlier releases, and published folders, have a line for each vote."""
    gone = {(fold(file.reviewer), vote.pair, vote.time, vote.winner) for file in withdrawn for vote in file.votes}
    by_reviewer = defaultdict(list)
    for entry in entries:
        reviewer = entry.pop("reviewer")
        vote = Vote(**entry)
        if (fold(reviewer), vote.pair, vote.time, vote.winner) not in gone:
            by_reviewer[reviewer].append(vote)
    return (ImportedFile(reviewer=reviewer, votes=votes) for reviewer, votes in by_reviewer.items())


def people(files: Iterable[ImportedFile]) -> dict[str, str]:
    """For each folded name, the one that it counts as. Files that share a click are one person's, renamed."""
    person: dict[str, str] = {}
    clicked_by: dict[tuple[str, int], str] = {}
    for file in files:
        name = fold(file.reviewer)
        person.setdefault(name, name)
        same = {person[name], *(person[clicked_by.setdefault(click, name)] for click in clicks(file.votes))}
        person = {known: name if counted_as in same else counted_as for known, counted_as in person.items()}
    return person
