"""A judge's work on a study: its exam, and then blind scores and verdicts."""

from collections.abc import Hashable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace

from evalkit.judge.asking import ask_panel
from evalkit.judge.blinding import empty_case, masked
from evalkit.judge.cases import Case
from evalkit.judge.exam import trust_in
from evalkit.judge.masking import Mask
from evalkit.judge.record import BothOrders, ComparisonRecord, ControlRecord, JudgeRecord
from evalkit.judge.sitting import sit_exam
from evalkit.replies.transcript import ArmTranscripts, Transcripts
from evalkit.runner.jobs import Keys, Model
from evalkit.runner.runner import Runner
from evalkit.study.spec import Study


@dataclass(frozen=True)
class _SetCases:
    # By item, and by the arm that is scored or the two that are compared.
    cases: dict[tuple[str, tuple[str, ...]], Case]
    masked: dict[str, int]


def judge_replies(
    runner: Runner, study: Study, transcripts: Transcripts, judges: Sequence[Model]
) -> tuple[dict[str, JudgeRecord], list[ControlRecord]]:
    if not judges:
        return {name: JudgeRecord() for name in transcripts}, []
    mask = Mask(study.spec.mask)
    sets = {name: _set_cases(study, name, by_arm, mask) for name, by_arm in transcripts.items()}
    skips = study.spec.skip_unfit_judge
    # A lone local judge loads once. Several would not fit in memory together.
    with judges[0].backend.kept_loaded() if len(judges) == 1 else nullcontext():
        controls, grades = sit_exam(runner, judges, study, transcripts, mask, beside={} if skips else _cases(sets))
        if skips:
            sets = {
                name: found for name, found in sets.items() if trust_in(study.sets[name].items, grades) is not False
            }
        keys, _ = ask_panel(runner, judges, {"judge": _cases(sets)})
    skipped = JudgeRecord(skipped=True)
    return {name: _record(name, sets[name], keys) if name in sets else skipped for name in transcripts}, controls


def _cases(sets: Mapping[str, _SetCases]) -> dict[Hashable, Case]:
    return {(name, *place): case for name, found in sets.items() for place, case in found.cases.items()}


def _set_cases(study: Study, name: str, by_arm: dict[str, ArmTranscripts], mask: Mask) -> _SetCases:
    cases: dict[tuple[str, tuple[str, ...]], Case] = {}
    changed = dict.fromkeys(by_arm, 0)
    for item in study.sets[name].items:
        case = empty_case(study, name, item)
        sides = {arm: masked(by_item[item.id], mask) for arm, by_item in by_arm.items() if by_item[item.id].complete}
        for arm, side in sides.items():
            changed[arm] += sum(a.text != r.text for a, r in zip(side, by_arm[arm][item.id].replies, strict=True))
            if study.spec.scores and any(case.criteria):
                cases[item.id, (arm,)] = replace(case, sides=(side,))
        for a, b in study.pairs_of(name):
            if a in sides and b in sides:
                cases[item.id, (a, b)] = replace(case, sides=(sides[a], sides[b]))
    return _SetCases(cases, changed)


def _record(name: str, found: _SetCases, keys: Mapping[Hashable, BothOrders]) -> JudgeRecord:
    scores: dict[str, dict[str, list[Keys]]] = {arm: {} for arm in found.masked}
    comparisons = []
    for (item_id, arms), case in found.cases.items():
        asked = keys[name, item_id, arms]
        if case.is_pair:
            a, b = arms
            comparisons.append(ComparisonRecord(a=a, b=b, id=item_id, differing=case.differing_turns, keys=asked))
        else:
            scores[arms[0]][item_id] = [straight for straight, _ in asked]
    return JudgeRecord(scores=scores, comparisons=comparisons, masked=found.masked)
