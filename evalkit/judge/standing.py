"""Whether the judge can be trusted: its controls, its biases, and a panel's agreement."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from itertools import combinations

from evalkit.calls import Reply
from evalkit.judge.controls import KINDS, is_trusted, passes
from evalkit.judge.figures import played_units
from evalkit.judge.judgements import Contest, SetFindings, read_contest
from evalkit.runner.missing import UsedResults
from evalkit.runs.record import ControlRecord, Run
from evalkit.stats.agreement import agreement
from evalkit.stats.intervals import bounded_mean
from evalkit.stats.pairs import TIE
from evalkit.stats.tallies import Json, figure, longer_won


def read_controls(run: Run, results: UsedResults) -> list[tuple[ControlRecord, Contest]]:
    return [(control, read_contest(results, control.keys, [1], 1)) for control in run.controls]


def summarise_judge(run: Run, results: UsedResults, sets: Sequence[SetFindings]) -> Json:
    names = [judge.model for judge in run.study.spec.judge] if run.judges else []
    controls = read_controls(run, results)
    contests = [
        contest
        for findings in sets
        for by_item in findings.contests.values()
        for item_id, contest in by_item.items()
        if findings.units[item_id] == item_id
    ]
    units = [unit for findings in sets for listed in played_units(findings).values() for unit in listed]
    panel = range(len(names)) if len(names) > 1 else range(0)
    return {
        "models": names,
        "local": any(judge.local for judge in run.study.spec.judge),
        **_controls(controls),
        "missing_causes": dict(Counter(contest.cause.text for _, contest in controls if contest.cause)),
        "first_shown_won": _first_shown_won(contests),
        "longer_won": longer_won(units),
        "sent": [_sent(run, results, number) for number in range(len(names))],
        "panel": [
            {
                "model": names[number],
                **_controls([(control, contest.of_judge(number)) for control, contest in controls]),
            }
            for number in panel
        ],
        "agreement": [
            {"a": names[first], "b": names[second], **_agreement(contests, first, second)}
            for first, second in combinations(panel, 2)
        ],
    }


def _controls(controls: Sequence[tuple[ControlRecord, Contest]]) -> Json:
    by_kind: dict[str, list[bool]] = {kind: [] for kind in KINDS} if controls else {}
    by_lang = defaultdict(list)
    for control, contest in controls:
        if contest.outcome is not None:
            by_kind.setdefault(control.kind, []).append(passed := passes(control.kind, contest.outcome))
            by_lang[control.lang or "unstated"].append(passed)
    everything = [passed for own in by_kind.values() for passed in own]
    return {
        "trusted": is_trusted(
            {control.kind: by_kind.get(control.kind, []) for control, _ in controls}, len(controls) - len(everything)
        ),
        "overall": _passed(everything) | {"missing": len(controls) - len(everything)},
        "controls": {kind: _passed(own) for kind, own in by_kind.items()},
        "controls_by_lang": {lang: _passed(own) for lang, own in sorted(by_lang.items())},
    }


def _passed(results: Sequence[bool]) -> Json:
    return {"passed": sum(results), **figure(bounded_mean(results))}


def _first_shown_won(contests: Sequence[Contest]) -> Json:
    """For each unit, the share of the picks that went to the answer shown first. With no bias it is a half."""
    shares = []
    for contest in contests:
        verdicts = [verdict for own in contest.by_judge for verdict in own or ()]
        if picks := [pick for v in verdicts for pick in (v.orders[0], 1 - v.orders[1]) if pick != TIE]:
            shares.append(sum(picks) / len(picks))
    return figure(bounded_mean(shares))


def _agreement(contests: Sequence[Contest], first: int, second: int) -> Json:
    outcomes = ((contest.of_judge(first).outcome, contest.of_judge(second).outcome) for contest in contests)
    return asdict(agreement([(one, other) for one, other in outcomes if one is not None and other is not None]))


def _sent(run: Run, results: UsedResults, judge: int) -> Json:
    """The parameters of a judge's last call, which it may have had to adapt."""
    keys = (
        key
        for record in run.sets.values()
        for own in record.scores.values()
        for ks in own.values()
        for key in ks[judge]
    )
    replies = [reply for key in keys if isinstance(reply := results[key], Reply)]
    return replies[-1].setup if replies else {}
