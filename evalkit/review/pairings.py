"""Pairs of answers for people to judge blind."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from evalkit.judge.blinding import empty_case, masked
from evalkit.judge.cases import Case
from evalkit.judge.masking import Mask
from evalkit.replies.record import SetReplies
from evalkit.text import digest


@dataclass(frozen=True)
class Pairing:
    id: str
    set: str
    item: str
    # The study's pair, and the same two arms in the order of the case's sides.
    pair: tuple[str, str]
    shown: tuple[str, ...]
    case: Case

    @property
    def lang(self) -> str:
        return main_language(question.lang for question in self.case.questions)


def main_language(asked: Iterable[str | None]) -> str:
    """The one that most turns ask for. Empty if none does."""
    counts = Counter(filter(None, asked))
    return max(counts, key=counts.__getitem__, default="")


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
