"""The figures for one prompt set."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise

from evalkit.stages.findings import Contest, SetFindings
from evalkit.stats.pairs import MIN_TESTABLE, TIE
from evalkit.stats.ratings import Game
from evalkit.summary.arms import RATES, observe
from evalkit.summary.pairs import Json, Played, compare, paired_difference, ratings, tally
from evalkit.text import digest


def summarise_set(findings: SetFindings, trusted: bool | None) -> Json:
    run, name = findings.run, findings.name
    spec, prompts = run.study.spec.sets[name], run.study.sets[name]
    observed = {arm: observe(findings, arm) for arm in findings.arms}
    turns = max(len(item.turns) for item in prompts.items)
    differences = [
        {"a": a, "b": b, "kind": kind, "measure": measure, **paired_difference(ours[measure], theirs[measure], span)}
        for a, b in run.study.pairs(findings.arms)
        for kind, span, ours, theirs in [
            ("score", 4, observed[a].scores, observed[b].scores),
            ("rate", 1, observed[a].rates, observed[b].rates),
        ]
        for measure in (ours if kind == "score" else RATES)
        if ours[measure] and theirs[measure]
    ]
    games = [
        Game(item_id, a, b, contest.outcome)
        for (a, b), contests in findings.contests.items()
        for item_id, contest in contests.items()
        if contest.outcome is not None
    ]
    return {
        "unit": "conversation" if turns > 1 else "prompt",
        "n": len(prompts.items),
        "turns": turns,
        "descriptive": len(prompts.items) < MIN_TESTABLE,
        "prompts": {"source": spec.prompts, "version": prompts.version, "hash": digest(prompts.items, spec.system)[:8]},
        "rubric": digest(prompts.rubric.model_dump_json())[:8] if run.judges else None,
        "criteria": list(findings.rubric.criteria) if run.judges else [],
        "settings": spec.settings.model_dump(),
        "not_matched": dict(_not_matched(findings)),
        "arms": {
            arm: own.full(run.unknown_words)
            | {"masked": findings.record.masked.get(arm, 0), "dropped_history": _dropped_history(findings, arm)}
            for arm, own in observed.items()
        },
        "pairs": _pairs(findings, trusted),
        "differences": differences,
        "ratings": ratings(games) if len(findings.arms) > 2 else [],
    }


def played(findings: SetFindings, pair: tuple[str, str], item_id: str, contest: Contest) -> Played:
    a, b = (findings.transcripts[arm][item_id] for arm in pair)
    return Played(contest.outcome, contest.flipped, a.length - b.length, a.cut or b.cut)


def _pairs(findings: SetFindings, trusted: bool | None) -> list[Json]:
    units = {
        pair: {item_id: played(findings, pair, item_id, contest) for item_id, contest in contests.items()}
        for pair, contests in findings.contests.items()
    }
    pairs = compare({pair: list(by_item.values()) for pair, by_item in units.items()})
    judges = range(len(findings.run.judges))
    for pair in pairs:
        contests = findings.contests[pair["a"], pair["b"]]
        by_category, by_turn = defaultdict(list), defaultdict(list)
        for item_id, unit in units[pair["a"], pair["b"]].items():
            item, contest = findings.items[item_id], contests[item_id]
            by_category[item.category].append(unit)
            for index in range(len(item.turns)):
                by_turn[str(index + 1)].append(_turn(contest, index))
        alone = ([contest.of_judge(number) for contest in contests.values()] for number in judges if len(judges) > 1)
        pair |= {
            "winner": None if trusted is False else pair["winner"],
            "by_category": {category: tally(own) for category, own in by_category.items() if category},
            "by_turn": {turn: tally(own) for turn, own in by_turn.items()} if len(by_turn) > 1 else {},
            "by_judge": [tally([Played(contest.outcome, contest.flipped) for contest in own]) for own in alone],
        }
    return pairs


def _turn(contest: Contest, index: int) -> Played:
    if not contest.turns:
        return Played(None)
    flipped = any(verdicts[index].flipped for verdicts in contest.by_judge if verdicts)
    return Played(contest.turns[index], flipped and contest.turns[index] == TIE)


def _not_matched(findings: SetFindings) -> Iterator[tuple[str, list[str]]]:
    specs = {arm: findings.run.study.spec.arms[arm] for arm in findings.arms}
    replies = {arm: [r for t in findings.transcripts[arm].values() for r in t.replies] for arm in findings.arms}
    batches = {
        arm: Counter(reply.setup["batch_size"] for reply in own if "batch_size" in reply.setup)
        for arm, own in replies.items()
    }
    engines: dict[str, set[int]] = defaultdict(set)
    for arm, sizes in batches.items():
        engines[specs[arm].provider].update(sizes)
    thinking = findings.run.study.spec.sets[findings.name].settings.thinking
    for arm, spec in specs.items():
        gaps = sorted({gap for reply in replies[arm] for gap in reply.unmatched})
        if len({other.system for other in specs.values()}) > 1 and spec.system:
            gaps.append("it has a system prompt of its own")
        if not thinking and (thought := sum(bool(reply.reasoning) for reply in replies[arm])):
            gaps.append(f"it thought before {thought} of its replies, although thinking is off")
        if len(engines[spec.provider]) > 1:
            gaps.append(f"it ran in batches of {' and '.join(map(str, sorted(batches[arm])))}")
        if dropped := _dropped_history(findings, arm):
            gaps.append(f"the server dropped history in {dropped} of its conversations")
        if gaps:
            yield arm, gaps


def _dropped_history(findings: SetFindings, arm: str) -> int:
    """In how many conversations the server's count of prompt tokens stops rising."""
    return sum(
        any(0 < later.usage.input <= earlier.usage.input for earlier, later in pairwise(transcript.replies))
        for transcript in findings.transcripts[arm].values()
    )
