"""A study or a gate from start to finish: check everything, make the calls, judge, and record."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib.metadata import version
from typing import Any

from evalkit.calls import Usage
from evalkit.checkpoints.arms import BASE, find_training
from evalkit.checkpoints.calls import Choice, Earlier, choose
from evalkit.errors import InputError
from evalkit.gating.calls import measure
from evalkit.gating.record import GateRecord
from evalkit.gating.request import GateRequest
from evalkit.judge.calls import judge_replies
from evalkit.models.remote.spec import RemoteSpec
from evalkit.readers.yaml_file import Document
from evalkit.references.calls import ReferenceKeys, ReferenceTasks, reference_keys, reference_tasks
from evalkit.render.numbers import plural
from evalkit.replies.calls import ReplyTasks, by_set, overflows, reply_tasks
from evalkit.replies.record import reply_keys
from evalkit.replies.spelling import Spelling
from evalkit.replies.transcript import Transcripts
from evalkit.runner.jobs import Model, Task
from evalkit.runner.runner import Runner
from evalkit.runs.record import Run, SetRecord, Spending, last_used
from evalkit.study.load import located
from evalkit.study.power import hopeless_sets
from evalkit.study.spec import Study
from evalkit.suites.calls import Suite, SuiteTasks, unfinished
from evalkit.suites.record import SuiteRecord

_NO_SUITES = SuiteRecord()
_FAILURES_SPELT_OUT = 3

log = logging.getLogger(__name__)


def run_study(runner: Runner, study: Study, document: Document) -> Run:
    """All that can be checked is, before a model loads or money is spent. Messages name the document's lines."""
    spec, folder = study.spec, runner.workspace.folder
    with located(document, ("suites",)):
        suite = Suite(spec, folder)
    with located(document, ("dictionaries",)):
        spelling = Spelling(spec.dictionaries, folder)
    if not (spec.sets or suite):
        raise InputError(f"{document.path} asks for nothing. Add 'sets' or 'suites'.")

    judges = []
    for index, judge in enumerate(spec.judge if study.sets else ()):
        with located(document, ("judge", index)):
            judges.append(runner.open(judge, chat=True))
    runner.prefer(last_used(runner.store, spec.name))
    choice = _choose_checkpoints(runner, study, document)
    study, spec = choice.study, choice.study.spec
    for message in hopeless_sets(study):
        log.warning(message)

    speaking = {arm for name in study.sets for arm in study.arms_of(name)}
    in_play = {arm: model for arm, model in spec.arms.items() if arm in speaking or arm not in choice.fingerprints}
    arms: dict[str, Model] = {}
    replying: ReplyTasks = {}
    referring: ReferenceTasks = {}
    scoring: SuiteTasks = {}
    tasks: list[Task[Any, Any]] = []
    for arm, written in in_play.items():
        if arm in speaking or (suite and written.can.logits):
            with located(document, ("arms", arm)):
                model = arms[arm] = runner.open(written, chat=arm in speaking or spec.suites.chat_template)
                for_replies, for_suites = reply_tasks(study, arm, model), suite.tasks(arm, model)
            for_references = reference_tasks(study, arm, model)
            replying |= for_replies
            referring |= for_references
            scoring |= for_suites
            tasks += [*for_replies.values(), *for_references.values(), *for_suites.values()]
    # Together, so that each model loads once.
    outcomes = runner.run(tasks)
    transcripts = by_set(study, {place: outcomes[task] for place, task in replying.items()})
    suites, unknown_words = suite.record(scoring, outcomes, in_play), spelling.unknown(transcripts)
    references = reference_keys(referring, outcomes)
    run = _judge_and_record(
        runner, study, arms, judges, transcripts, references=references, suites=suites, unknown_words=unknown_words
    )
    return run.model_copy(update={"checkpoints": choice.record, "arms": choice.fingerprints | run.arms}).public()


def _choose_checkpoints(runner: Runner, study: Study, document: Document) -> Choice:
    with located(document, ("arms",)):
        training = find_training(study, runner.workspace)
    if training is None:
        return Choice(study, None, {})
    for arm, spec in study.spec.arms.items():
        if arm not in (training.name, BASE):
            with located(document, ("arms", arm)):
                runner.open(spec, chat=bool(study.sets))
    last = Run.load(runner.store, study.spec.name) if study.spec.name in runner.store.names("run") else None
    earlier = Earlier(last.study, last.checkpoints, last.arms, last.used) if last and last.checkpoints else None
    with located(document, ("arms", training.name)):
        return choose(runner, study, training, earlier)


def run_gate(runner: Runner, gate: GateRequest) -> Run:
    spec = gate.study.spec
    arms = {arm: runner.open(model, chat=arm == gate.reference and bool(spec.sets)) for arm, model in spec.arms.items()}
    judges = [runner.open(judge, chat=True) for judge in spec.judge]
    runner.prefer(last_used(runner.store, spec.name))
    transcripts, record = measure(runner, gate, arms)
    return _judge_and_record(runner, gate.study, arms, judges, transcripts, gate=record).public()


def _judge_and_record(
    runner: Runner,
    study: Study,
    arms: Mapping[str, Model],
    judges: Sequence[Model],
    transcripts: Transcripts,
    *,
    references: ReferenceKeys | None = None,
    suites: SuiteRecord = _NO_SUITES,
    gate: GateRecord | None = None,
    unknown_words: dict[str, list[str]] | None = None,
) -> Run:
    judged, controls = judge_replies(runner, study, transcripts, judges)
    problems = [runner.stop.message] if runner.stop else []
    problems += _counted(failure.message for failure in runner.failures.values())
    problems += overflows(study, transcripts, runner.store)
    problems += unfinished(suites, study.spec)
    return Run(
        version=version("blind-evalkit"),
        study=study,
        arms={arm: model.identity for arm, model in arms.items()},
        judges=[judge.identity for judge in judges],
        sets={
            name: SetRecord(
                replies=reply_keys(by_arm), references=(references or {}).get(name, {}), **dict(judged[name])
            )
            for name, by_arm in transcripts.items()
        },
        controls=controls,
        suites=suites,
        gate=gate,
        unknown_words=unknown_words or {},
        spending=list(_spending(runner)),
        problems=problems,
        used=dict(sorted(runner.used.items())),
        failures={key: failure.message for key, failure in sorted(runner.failures.items())},
    )


def _spending(runner: Runner) -> Iterator[Spending]:
    for model, by_key in runner.usage.items():
        if isinstance(model.spec, RemoteSpec):
            usages = by_key.values()
            usd = round(sum(sorted(map(model.price.of, usages))), 6) if model.price else None
            yield Spending(model=model.spec.model, calls=len(usages), usage=sum(usages, Usage()), usd=usd)


def _counted(messages: Iterable[str]) -> Iterator[str]:
    counts = Counter(sorted(messages))
    commonest = counts.most_common(_FAILURES_SPELT_OUT)
    for message, count in commonest:
        yield f"{plural(count, 'failed call')}: {message}."
    if rest := counts.total() - sum(count for _, count in commonest):
        yield f"{rest} more calls failed."
