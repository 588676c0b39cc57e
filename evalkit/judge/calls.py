"""Blind scores, verdicts in both orders, and planted controls, from every judge on the panel."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from evalkit.calls import Reply
from evalkit.judge.cases import Answer, Case
from evalkit.judge.controls import MIN_WORDS, Source, plant
from evalkit.judge.masking import Mask
from evalkit.judge.parsing import read_picks, read_scores
from evalkit.judge.prompts import chat_request, local_requests
from evalkit.replies.transcript import Transcript, Transcripts, empty_case
from evalkit.runner.jobs import Again, Done, Job, Model, Task, once
from evalkit.runs.record import Comparison, ControlRecord, Keys, SetRecord
from evalkit.study.spec import Study
from evalkit.text import digest, words

ATTEMPTS = 3


class Judging:
    """The records hold empty lists of keys, which the jobs fill as they run."""

    def __init__(self, study: Study, transcripts: Transcripts, judges: Sequence[Model]) -> None:
        self.study = study
        self.judges = judges
        self._mask = Mask(study.spec.mask)
        self._jobs: dict[tuple[str, int], list[Job]] = {}
        self.sets = {name: self._plan_set(name, by_arm) for name, by_arm in transcripts.items()}
        planted = plant(self._sources(transcripts)) if judges else []
        self.controls = [
            ControlRecord.model_construct(
                kind=control.kind, lang=control.case.questions[0].lang, keys=self._both_orders("controls", control.case)
            )
            for control in planted
        ]

    def tasks(self) -> list[Task]:
        return [
            Task(stage, self.judges[number].backend.spec.model, self.judges[number], jobs, len(jobs))
            for (stage, number), jobs in self._jobs.items()
        ]

    def _plan_set(self, name: str, by_arm: dict[str, dict[str, Transcript]]) -> SetRecord:
        replies = {arm: {item_id: t.keys for item_id, t in transcripts.items()} for arm, transcripts in by_arm.items()}
        if not self.judges:
            return SetRecord.model_construct(replies=replies)
        scores: dict[str, dict[str, list[Keys]]] = {arm: {} for arm in by_arm}
        masked, comparisons = dict.fromkeys(by_arm, 0), []
        for item in self.study.sets[name].items:
            case = empty_case(self.study, name, item)
            sides = {arm: t[item.id].masked(self._mask) for arm, t in by_arm.items() if t[item.id].complete}
            for arm, side in sides.items():
                masked[arm] += sum(a.text != r.text for a, r in zip(side, by_arm[arm][item.id].replies, strict=True))
                if any(case.criteria):
                    scores[arm][item.id] = self._ask_all("judge", replace(case, sides=(side,)))
            for a, b in self.study.pairs(list(by_arm)):
                if a in sides and b in sides:
                    pair = replace(case, sides=(sides[a], sides[b]))
                    keys = self._both_orders("judge", pair)
                    comparisons.append(
                        Comparison.model_construct(a=a, b=b, id=item.id, differing=pair.differing_turns, keys=keys)
                    )
        return SetRecord.model_construct(replies=replies, scores=scores, comparisons=comparisons, masked=masked)

    def _both_orders(self, stage: str, case: Case) -> list[tuple[Keys, Keys]]:
        if not case.differing_turns:
            return [([], []) for _ in self.judges]
        return list(zip(self._ask_all(stage, case), self._ask_all(stage, case.swapped), strict=True))

    def _ask_all(self, stage: str, case: Case) -> list[Keys]:
        keys: list[Keys] = [[] for _ in self.judges]
        for number, judge in enumerate(self.judges):
            jobs = self._jobs.setdefault((stage, number), [])
            jobs += _read_labels(case, keys[number]) if judge.backend.spec.local else [_ask(case, keys[number])]
        return keys

    def _sources(self, transcripts: Transcripts) -> Iterator[Source]:
        for name, by_arm in transcripts.items():
            for item in self.study.sets[name].items:
                case = empty_case(self.study, name, item)
                answered = [own[item.id] for own in by_arm.values() if own[item.id].replies]
                yield Source(replace(case, questions=case.questions[:1]), partial(self._sound_answer, answered))

    def _sound_answer(self, transcripts: list[Transcript]) -> Answer | None:
        """A first reply with no flag but a cut ending, which both of a control's sides would share."""
        for transcript in sorted(transcripts, key=lambda t: (t.replies[0].cut, digest(t.replies[0].text))):
            reply = transcript.replies[0]
            if len(words(reply.text)) >= MIN_WORDS and set(transcript.inspect(0).flags) <= {"truncated"}:
                return Answer(self._mask(reply.text), reply.cut)
        return None


def _read_labels(case: Case, keys: Keys) -> list[Job]:
    def keep(index: int, done: Done) -> None:
        keys[index] = done.key

    requests = local_requests(case)
    keys += [""] * len(requests)
    return [once(request, partial(keep, index)) for index, request in enumerate(requests)]


def _ask(case: Case, keys: Keys) -> Job:
    room = 1
    for attempt in range(ATTEMPTS):
        request = chat_request(case, attempt, room)
        key, result = yield request
        if attempt == ATTEMPTS - 1 and isinstance(result, Reply) and result.filled_context:
            key, result = yield Again(request)
        keys[:] = [key]
        if case.is_pair:
            understood = bool(read_picks([result], case.differing_turns, len(case.questions)))
        else:
            understood = bool(read_scores([result], case.criteria))
        if understood or not isinstance(result, Reply):
            return
        room *= 2 if result.cut else 1
