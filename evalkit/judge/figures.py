"""The figures for one prompt set."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from evalkit.judge.judgements import Contest, SetFindings
from evalkit.replies.figures import RATES, observe
from evalkit.runner.missing import DROPPED_HISTORY, Cause
from evalkit.stats.pairs import MIN_TESTABLE, TIE
from evalkit.stats.ratings import Game
from evalkit.stats.tallies import Json, Played, by_unit, paired_difference, ratings, tally
from evalkit.text import digest


def summarise_set(findings: SetFindings, pairs: list[Json], trusted: bool | None) -> Json:
    run, name = findings.run, findings.name
    spec, prompts = run.study.spec.sets[name], run.study.sets[name]
    observed = {arm: observe(findings, arm) for arm in findings.arms}
    turns = max(len(item.turns) for item in prompts.items)
    units = len(set(findings.units.values()))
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
        Game(unit, a, b, one.outcome)
        for (a, b), listed in played_units(findings).items()
        for unit, one in enumerate(listed)
        if one.outcome is not None
    ]
    return {
        "unit": "conversation" if turns > 1 else "prompt",
        "n": units,
        "repeats": len(prompts.items) - units,
        "turns": turns,
        "descriptive": units < MIN_TESTABLE,
        "prompts": {"source": spec.prompts, "version": prompts.version, "hash": digest(prompts.items, spec.system)[:8]},
        "settings": spec.settings.model_dump(),
        "not_matched": dict(_not_matched(findings)),
        "arms": {
            arm: _judged_last(own.full(run.unknown_words) | {"dropped_history": _dropped_history(findings, arm)})
            | {"masked": findings.record.masked.get(arm, 0)}
            for arm, own in observed.items()
        },
        "missing_causes": {
            what: dict(Counter(cause.text for cause in causes)) for what, causes in missing_causes(findings).items()
        },
        "differences": differences,
        "rubric": digest(prompts.rubric.model_dump_json())[:8] if run.judges else None,
        "criteria": list(findings.rubric.criteria) if run.judges else [],
        "pairs": _pairs(findings, pairs, trusted),
        "ratings": ratings(games) if len(findings.arms) > 2 else [],
    }


def _judged_last(arm: Json) -> Json:
    judged = {name: arm.pop(name) for name in ("scores", "mean")}
    return arm | judged


def played(findings: SetFindings, pair: tuple[str, str], item_id: str, contest: Contest) -> Played:
    a, b = (findings.transcripts[arm][item_id] for arm in pair)
    return Played(contest.outcome, contest.flipped, a.length - b.length, a.cut or b.cut)


def played_units(findings: SetFindings) -> dict[tuple[str, str], list[Played]]:
    return {
        pair: by_unit((findings.units[i], played(findings, pair, i, contest)) for i, contest in contests.items())
        for pair, contests in findings.contests.items()
    }


def missing_causes(findings: SetFindings) -> dict[str, list[Cause]]:
    """A cause for each reply that is missing, and for each prompt's or conversation's scores or verdict."""
    transcripts = [transcript for by_item in findings.transcripts.values() for transcript in by_item.values()]
    return {
        "replies": [t.stopped_by for t in transcripts if t.stopped_by for _ in t.item.turns[len(t.replies) :]],
        "scores": [
            findings.why_unscored(arm, item_id)
            for arm, by_item in findings.scores.items()
            for item_id, scores in by_item.items()
            if any(score.score is None for score in scores)
        ],
        "verdicts": [c.cause for contests in findings.contests.values() for c in contests.values() if c.cause],
    }


def _pairs(findings: SetFindings, pairs: list[Json], trusted: bool | None) -> list[Json]:
    judges = range(len(findings.run.judges))
    for pair in pairs:
        arms = pair["a"], pair["b"]
        by_category, by_turn, by_judge = defaultdict(list), defaultdict(list), defaultdict(list)
        for item_id, contest in findings.contests[arms].items():
            item, unit = findings.items[item_id], findings.units[item_id]
            by_category[item.category].append((unit, played(findings, arms, item_id, contest)))
            for index in range(len(item.turns)):
                by_turn[str(index + 1)].append((unit, _turn(contest, index)))
            for number in judges if len(judges) > 1 else ():
                alone = contest.of_judge(number)
                by_judge[number].append((unit, Played(alone.outcome, alone.flipped)))
        pair |= {
            "winner": None if trusted is False else pair["winner"],
            "by_category": {category: tally(by_unit(own)) for category, own in by_category.items() if category},
            "by_turn": {turn: tally(by_unit(own)) for turn, own in by_turn.items()} if len(by_turn) > 1 else {},
            "by_judge": [tally(by_unit(own)) for own in by_judge.values()],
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
    return sum(transcript.stopped_by == DROPPED_HISTORY for transcript in findings.transcripts[arm].values())
