"""Asking every judge on the panel for blind scores, verdicts in both orders, and planted controls."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from evalkit.calls import Reply
from evalkit.judge.blinding import empty_case, masked
from evalkit.judge.cases import Answer, Case
from evalkit.judge.controls import MIN_WORDS, Source, plant
from evalkit.judge.masking import Mask
from evalkit.judge.parsing import read_picks, read_scores
from evalkit.judge.prompts import chat_request, local_requests
from evalkit.judge.record import BothOrders, ComparisonRecord, ControlRecord, JudgeRecord
from evalkit.replies.transcript import ArmTranscripts, Transcript, Transcripts
from evalkit.runner.jobs import Again, Done, Job, Keys, Model, Task, once
from evalkit.runner.runner import Runner
from evalkit.study.spec import Study
from evalkit.text import digest, words

ATTEMPTS = 3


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
    controls = plant(_sources(study, transcripts, mask))
    real: dict[Hashable, Case] = {(name, *place): case for name in sets for place, case in sets[name].cases.items()}
    planted: dict[Hashable, Case] = {number: control.case for number, control in enumerate(controls)}
    keys = _ask_panel(runner, judges, {"judge": real, "controls": planted})
    return {name: _record(name, cases, keys) for name, cases in sets.items()}, [
        ControlRecord(kind=control.kind, lang=control.case.questions[0].lang, keys=keys[number])
        for number, control in enumerate(controls)
    ]


def _set_cases(study: Study, name: str, by_arm: dict[str, ArmTranscripts], mask: Mask) -> _SetCases:
    cases: dict[tuple[str, tuple[str, ...]], Case] = {}
    changed = dict.fromkeys(by_arm, 0)
    for item in study.sets[name].items:
        case = empty_case(study, name, item)
        sides = {arm: masked(by_item[item.id], mask) for arm, by_item in by_arm.items() if by_item[item.id].complete}
        for arm, side in sides.items():
            changed[arm] += sum(a.text != r.text for a, r in zip(side, by_arm[arm][item.id].replies, strict=True))
            if any(case.criteria):
                cases[item.id, (arm,)] = replace(case, sides=(side,))
        for a, b in study.pairs(list(by_arm)):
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


def _ask_panel(
    runner: Runner, judges: Sequence[Model], stages: Mapping[str, Mapping[Hashable, Case]]
) -> dict[Hashable, BothOrders]:
    """The keys of each case's results. A case with one side has no second order, and identical sides need no call."""
    tasks = [
        (number, _task(stage, judge, cases)) for stage, cases in stages.items() for number, judge in enumerate(judges)
    ]
    outcomes = runner.run([task for _, task in tasks])
    keys: dict[Hashable, BothOrders] = {
        label: [([], []) for _ in judges] for cases in stages.values() for label in cases
    }
    for number, task in tasks:
        for (label, order, _), done in outcomes[task].items():
            keys[label][number][order].append(done.key)
    return keys


def _task(stage: str, judge: Model, cases: Mapping[Hashable, Case]) -> Task[tuple[Hashable, int, int], Done]:
    jobs: dict[tuple[Hashable, int, int], Job[Done]] = {}
    for label, case in cases.items():
        for order, shown in enumerate(_orders(case)):
            if judge.spec.can.judge == "labels":
                jobs |= {(label, order, part): once(request) for part, request in enumerate(local_requests(shown))}
            else:
                jobs[label, order, 0] = _ask_until_understood(shown)
    return Task(stage, judge.spec.model, judge, jobs, len(jobs))


def _orders(case: Case) -> list[Case]:
    if not case.is_pair:
        return [case]
    return [case, case.swapped] if case.differing_turns else []


def _ask_until_understood(case: Case) -> Job[Done]:
    room = 1
    for attempt in range(ATTEMPTS):
        request = chat_request(case, attempt, room)
        done = yield request
        if not isinstance(done.result, Reply) or _is_understood(case, done.result):
            return done
        if done.result.cut:
            room *= 2
    # The server's context may have been raised since that answer was stored.
    if isinstance(done.result, Reply) and done.result.filled_context:
        return (yield Again(request))
    return done


def _is_understood(case: Case, reply: Reply) -> bool:
    if case.is_pair:
        return bool(read_picks([reply], case.differing_turns, len(case.questions)))
    return bool(read_scores([reply], case.criteria))


def _sources(study: Study, transcripts: Transcripts, mask: Mask) -> Iterator[Source]:
    for name, by_arm in transcripts.items():
        for item in study.sets[name].items:
            case = empty_case(study, name, item)
            answered = [by_item[item.id] for by_item in by_arm.values() if by_item[item.id].replies]
            yield Source(replace(case, questions=case.questions[:1]), partial(_sound_answer, answered, mask))


def _sound_answer(transcripts: list[Transcript], mask: Mask) -> Answer | None:
    """A first reply with no flag but a cut ending, which both of a control's sides would share."""
    for transcript in sorted(transcripts, key=lambda t: (t.replies[0].cut, digest(t.replies[0].text))):
        reply = transcript.replies[0]
        if len(words(reply.text)) >= MIN_WORDS and set(transcript.inspect(0).flags) <= {"truncated"}:
            return masked(transcript, mask)[0]
    return None
