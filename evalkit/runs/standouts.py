"""The few largest real differences between arms: by flag, and by category, language or kind of turn.

Hundreds are looked at, so only those are kept that chance would not give among so many.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from evalkit.detectors import BROKEN
from evalkit.detectors.findings import evidence
from evalkit.judge.figures import JudgedFigures, JudgedPair
from evalkit.judge.judgements import SetJudgements
from evalkit.render.numbers import shortened
from evalkit.replies.record import ArmTurn, SetReplies
from evalkit.stats.figures import signs, unit_means
from evalkit.stats.pairs import LOSS, MIN_TESTABLE, WIN, discoveries, fisher_test, sign_test

WRONG_FACT, JUDGED_WORSE = "wrong_fact", "judged_worse"
_FAULTS = (*BROKEN, "repeated_turn", WRONG_FACT)
_QUOTED = 90
# How a set is divided, and the name of one part. Both are None for the whole set.
Part = tuple[str | None, str | None]


@dataclass(frozen=True)
class Share:
    arm: str
    count: int
    of: int


@dataclass(frozen=True)
class Example:
    id: str
    turn: int
    prompt: str
    reply: str


@dataclass(frozen=True)
class Standout:
    set: str
    # category, lang or kind
    by: str | None
    group: str | None
    # A flag, WRONG_FACT or JUDGED_WORSE
    fault: str
    worse: Share
    better: Share
    p: float
    # From the worse arm.
    example: Example

    @property
    def gap(self) -> float:
        return self.worse.count / self.worse.of - self.better.count / self.better.of


def standouts(sets: Sequence[SetJudgements], figures: Mapping[str, JudgedFigures]) -> list[Standout]:
    """The largest first. Each arm's fault is told once, for the part in which it is clearest."""
    tested = [found for judged in sets for found in _by_faults(judged.replies)]
    tested += [found for judged in sets for found in _by_verdicts(judged, figures[judged.replies.name])]
    real = [found for found, is_real in zip(tested, discoveries([one.p for one in tested]), strict=True) if is_real]
    clearest: dict[tuple[str, str], Standout] = {}
    for found in sorted(real, key=lambda one: (one.p, -one.gap)):
        if found.gap > 0:
            clearest.setdefault((found.worse.arm, found.fault), found)
    return sorted(clearest.values(), key=lambda found: -found.gap)


def _parts(replies: SetReplies, arm: str) -> dict[Part, list[ArmTurn]]:
    """Of parts that show the same, the first is told."""
    splits = replies.splits[arm]
    parts: dict[Part, list[ArmTurn]] = {(None, None): replies.turns[arm]}
    for by, groups in (("kind", splits.by_kind), ("lang", splits.by_lang), ("category", splits.by_category)):
        parts |= {(by, name): turns for name, turns in groups.items() if len(turns) < len(replies.turns[arm])}
    return parts


def _has(turn: ArmTurn, fault: str) -> bool | None:
    """None where that is not known."""
    if fault == WRONG_FACT:
        return not turn.marks["facts"] if "facts" in turn.marks else None
    return turn.marks.get(fault)


def _by_faults(replies: SetReplies) -> Iterator[Standout]:
    parts = {arm: _parts(replies, arm) for arm in replies.arms}
    faults = [fault for fault in _FAULTS if any(_has(t, fault) for turns in replies.turns.values() for t in turns)]
    for a, b in replies.pairs:
        for part in parts[a]:
            for fault in faults:
                known = [
                    (ours, mine, yours)
                    for ours, theirs in zip(parts[a][part], parts[b][part], strict=True)
                    if (mine := _has(ours, fault)) is not None and (yours := _has(theirs, fault)) is not None
                ]
                if found := _tested(replies, (a, b), part, fault, known):
                    yield found


def _tested(
    replies: SetReplies, pair: tuple[str, str], part: Part, fault: str, known: list[tuple[ArmTurn, bool, bool]]
) -> Standout | None:
    """`known` has each turn, and whether either arm has the fault there."""
    if sum(mine != yours for _, mine, yours in known) < MIN_TESTABLE:
        return None
    ours = unit_means((turn.unit, mine) for turn, mine, _ in known)
    theirs = unit_means((turn.unit, yours) for turn, _, yours in known)
    gaps = signs([share - theirs[unit] for unit, share in ours.items()])
    if gaps.higher + gaps.lower < MIN_TESTABLE:
        return None
    if gaps.higher < gaps.lower:
        return _tested(replies, pair[::-1], part, fault, [(turn, yours, mine) for turn, mine, yours in known])
    # Fisher's test sees that always against never is more than a run of eight heads. Taking the better of two tests
    # doubles its p.
    touched = (sum(share > 0 for share in side.values()) for side in (ours, theirs))
    p = 2 * min(sign_test(gaps.higher, gaps.lower), fisher_test(next(touched), next(touched), len(ours)))
    worse = Share(pair[0], sum(mine for _, mine, _ in known), len(known))
    better = Share(pair[1], sum(yours for _, _, yours in known), len(known))
    shown = next(turn for turn, mine, yours in known if mine and not yours)
    return Standout(replies.name, *part, fault, worse, better, p, _example(replies, pair[0], shown, fault))


def _by_verdicts(judged: SetJudgements, figures: JudgedFigures) -> Iterator[Standout]:
    """That the winner also wins a part is no news."""
    for pair in figures.pairs if figures.trusted else ():
        for by, groups in (("kind", pair.by_kind), ("category", pair.by_category)):
            for name, found in groups.items():
                a, b = Share(pair.a, found.losses, found.n), Share(pair.b, found.wins, found.n)
                worse, better = (a, b) if a.count > b.count else (b, a)
                is_news = len(groups) > 1 and better.arm != pair.winner and not pair.withheld
                if is_news and a.count + b.count >= MIN_TESTABLE:
                    p = sign_test(found.wins, found.losses)
                    example = _lost_turn(judged, pair, worse.arm, (by, name))
                    yield Standout(judged.replies.name, by, name, JUDGED_WORSE, worse, better, p, example)


def _lost_turn(judged: SetJudgements, pair: JudgedPair, arm: str, part: Part) -> Example:
    contests, lost = judged.contests[pair.a, pair.b], LOSS if arm == pair.a else WIN
    turns = _parts(judged.replies, arm)[part]
    turn = next(turn for turn in turns if contests[turn.item.id].turns[turn.number - 1 : turn.number] == [lost])
    return _example(judged.replies, arm, turn, JUDGED_WORSE)


def _example(replies: SetReplies, arm: str, turn: ArmTurn, fault: str) -> Example:
    transcript, index = replies.transcripts[arm][turn.item.id], turn.number - 1
    text = transcript.replies[index].text
    findings = [one for one in transcript.inspections[index].findings if one.flag == fault]
    # Other faults are the whole reply's.
    if fault in ("loop", "corrupt"):
        text = evidence(text, findings[0])
    return Example(turn.item.id, turn.number, shortened(turn.asked.prompt, _QUOTED), shortened(text, _QUOTED))
