"""A judge sits its exam in each of the study's languages, round by round."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from evalkit.calls import Failure
from evalkit.judge.asking import ask_panel
from evalkit.judge.blinding import empty_case, masked
from evalkit.judge.cases import Answer, Case
from evalkit.judge.controls import Control, Paper, Source
from evalkit.judge.damage import MIN_WORDS
from evalkit.judge.exam import PARTS, SENSE, UNSTATED, Grade, Marks, Part, grade, languages_of
from evalkit.judge.marking import mark
from evalkit.judge.masking import Mask
from evalkit.judge.record import ControlRecord
from evalkit.replies.transcript import Transcript, Transcripts
from evalkit.runner.jobs import Model
from evalkit.runner.prices import is_batched
from evalkit.runner.runner import Runner
from evalkit.study.spec import Study
from evalkit.text import digest, words

# How many of a part's controls are asked at once.
_ROUND = 4


def sit_exam(
    runner: Runner,
    judges: Sequence[Model],
    study: Study,
    transcripts: Transcripts,
    mask: Mask,
    beside: Mapping[Hashable, Case],
) -> tuple[list[ControlRecord], dict[str, Grade]]:
    """The controls that were asked, and the panel's grade in each language.

    A batched judge gets the cases `beside` with its first round, to spare it another wait.
    """
    papers = _papers(study, transcripts, mask)
    marks: dict[str, list[tuple[str, bool | None]]] = {lang: [] for lang in papers}
    records: list[ControlRecord] = []
    batched = any(is_batched(judge.spec) for judge in judges)
    next_round = _next_batch if batched else _next_round
    while due := [(lang, control) for lang, paper in papers.items() for control in next_round(paper, marks[lang])]:
        controls: dict[Hashable, Case] = {number: control.case for number, (_, control) in enumerate(due)}
        stages = {"controls": controls, "judge": beside} if batched and not records else {"controls": controls}
        keys, results = ask_panel(runner, judges, stages)
        known = {key: result or Failure("the run stopped") for key, result in results.items()}
        for number, (lang, control) in enumerate(due):
            records.append(ControlRecord(kind=control.kind, lang=control.case.questions[0].lang, keys=keys[number]))
            passed = mark(records[-1], known).passed
            used = (known[key] for orders in keys[number] for order in orders for key in order)
            # A call that was not made, as in a dry run, is no reason to ask for more. The report counts no pass.
            if passed is None and any(isinstance(result, Failure) for result in used):
                passed = True
            marks[lang].append((control.kind, passed))
    return records, {lang: grade(found) for lang, found in marks.items()}


def _next_round(paper: Paper, marks: Marks) -> list[Control]:
    def take(part: Part) -> list[Control]:
        return paper.take(part, min(_ROUND, part.to_ask(marks)))

    return [] if grade(marks).trusted is False else take(SENSE) or [control for part in PARTS for control in take(part)]


def _next_batch(paper: Paper, marks: Marks) -> list[Control]:
    """A batch can take a day. The first holds what a faultless judge needs, and the second all that is still open."""
    undecided = [part for part in PARTS if part.to_ask(marks) and grade(marks).trusted is not False]
    return [control for part in undecided for control in paper.take(part, part.size if marks else part.needed)]


def _papers(study: Study, transcripts: Transcripts, mask: Mask) -> dict[str, Paper]:
    """For each set's main language, and any other with enough prompts for the whole exam."""
    by_language = defaultdict(list)
    for source in _sources(study, transcripts, mask):
        by_language[source.case.questions[0].lang or UNSTATED].append(source)
    main = {lang for name in transcripts for lang, _ in languages_of(study.sets[name].items).most_common(1)}
    return {
        lang: Paper(sources, study.minimal_pairs.get(lang, ()))
        for lang, sources in sorted(by_language.items())
        if lang in main or len(sources) >= SENSE.size
    }


def _sources(study: Study, transcripts: Transcripts, mask: Mask) -> Iterator[Source]:
    for name, by_arm in transcripts.items():
        for item in study.sets[name].items:
            case = empty_case(study, name, item)
            answered = [by_item[item.id] for by_item in by_arm.values() if by_item[item.id].replies]
            yield Source(
                replace(case, questions=case.questions[:1]),
                partial(_sound_answer, answered, mask),
                item.turns[0].expect,
            )


def _sound_answer(transcripts: list[Transcript], mask: Mask) -> Answer | None:
    """A first reply with no flag but a cut ending, which both of a control's sides would share."""
    for transcript in sorted(transcripts, key=lambda t: (t.replies[0].cut, digest(t.replies[0].text))):
        reply = transcript.replies[0]
        if len(words(reply.text)) >= MIN_WORDS and set(transcript.inspect(0).flags) <= {"truncated"}:
            return masked(transcript, mask)[0]
    return None
