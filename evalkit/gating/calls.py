"""A gate's calls: the reference's replies and distributions once, and then each candidate's along the same tokens."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from evalkit.calls import Failure, Message, Prompt, Trace
from evalkit.errors import InputError
from evalkit.gating.export import Source, examine
from evalkit.gating.mismatch import compare_templates, compare_tokenizers
from evalkit.gating.record import GateRecord, ModelRecord
from evalkit.gating.request import GateRequest
from evalkit.language.codes import language_name
from evalkit.models.local.backend import Local
from evalkit.models.local.divergence import LONG_TEXT, SHORT_WINDOWS, side_file
from evalkit.models.local.weights import file_hash
from evalkit.models.ollama.backend import Ollama
from evalkit.replies.calls import ReplyTasks, by_set, reply_tasks
from evalkit.replies.transcript import ArmTranscripts, Transcripts
from evalkit.runner.jobs import Again, Done, Model, Task, once
from evalkit.runner.runner import Runner

# By name, the target language's first.
Corpora = dict[str, list[Trace]]
# By set and arm.
Answered = dict[tuple[str, str], ArmTranscripts]


@dataclass(frozen=True)
class _Mismatch:
    tokenizer: str | None = None
    template: str | None = None
    notes: tuple[str, ...] = ()


def measure(runner: Runner, gate: GateRequest, models: Mapping[str, Model]) -> tuple[Transcripts, GateRecord]:
    exports = {arm: model.backend for arm, model in models.items() if isinstance(model.backend, Ollama)}
    loaded = {arm: model for arm, model in models.items() if arm not in exports}
    answered, record = _measure_loaded(runner, gate, loaded)
    records = dict(record.models)
    if exports:
        source = _source(gate, _local(models[gate.reference]), answered)
        records |= {arm: examine(source, backend) for arm, backend in exports.items()}
        replying = {place: task for arm in exports for place, task in reply_tasks(gate.study, arm, models[arm]).items()}
        outcomes = runner.run(list(replying.values()))
        answered |= {place: outcomes[task] for place, task in replying.items()}
    return by_set(gate.study, answered), record.model_copy(update={"models": {arm: records[arm] for arm in models}})


def _source(gate: GateRequest, reference: Local, answered: Answered) -> Source:
    transcripts = [one for (_, arm), by_item in answered.items() if arm == gate.reference for one in by_item.values()]
    return Source(
        reference.chat_format(reference.load_vocabulary()),
        reference.spec.stop,
        prompts=[turn.message for transcript in transcripts for turn in transcript.item.turns],
        replies=[reply.text for transcript in transcripts for reply in transcript.replies],
        max_tokens=max(entry.settings.sampling.max_tokens for entry in gate.study.spec.sets.values()),
    )


def _measure_loaded(runner: Runner, gate: GateRequest, models: Mapping[str, Model]) -> tuple[Answered, GateRecord]:
    """The reference, and the candidates whose logits can be read."""
    files = {arm: _describe_files(_local(model)) for arm, model in models.items()}
    mismatches = _mismatches(gate, models)
    comparable = [arm for arm, mismatch in mismatches.items() if not mismatch.tokenizer]
    answered, corpora, of_reference = _run_reference(runner, gate, models, comparable)

    replying: ReplyTasks = {}
    for arm in comparable:
        if not mismatches[arm].template:
            replying |= reply_tasks(gate.study, arm, models[arm])
    tracing = {
        (arm, name): _trace(arm, name, models[arm], traces) for arm in comparable for name, traces in corpora.items()
    }
    outcomes = runner.run([*replying.values(), *tracing.values()])
    answered |= {place: outcomes[task] for place, task in replying.items()}
    traced = {arm: {name: outcomes[tracing[arm, name]] for name in corpora} for arm in comparable}
    traced[gate.reference] = of_reference

    records = {}
    for arm in models:
        mismatch, done = mismatches.get(arm, _Mismatch()), traced.get(arm, {})
        failure = _failure(done) if arm != gate.reference else None
        if failure:
            # A local model's failure is no accident that another run would mend: it is the gate's result.
            runner.excuse(failure)
        faults = [mismatch.tokenizer, mismatch.template, failure.message if failure else None]
        keys = {name: [one.key for one in by_number.values()] for name, by_number in done.items()}
        found = {"mismatches": list(filter(None, faults)), "notes": list(mismatch.notes), "traces": keys}
        records[arm] = files[arm].model_copy(update=found)
    sizes = {name: [len(trace.text.encode()) for trace in traces] for name, traces in corpora.items()}
    record = GateRecord(limits=gate.limits, corpora=sizes, own_text=bool(gate.documents), models=records)
    return answered, record


def _run_reference(
    runner: Runner, gate: GateRequest, models: Mapping[str, Model], candidates: Sequence[str]
) -> tuple[Answered, Corpora, dict[str, dict[int, Done]]]:
    model = models[gate.reference]

    def with_side_file(trace: Trace) -> Trace | Again:
        """Side files are disposable, and a candidate that is still to be run needs one."""
        unread = any(models[arm].key(trace) not in runner.store.results for arm in candidates)
        return Again(trace) if unread and not side_file(runner.workspace.scratch, trace).exists() else trace

    # It stays loaded, to be traced along its own replies.
    with _local(model).kept_loaded():
        replying = reply_tasks(gate.study, gate.reference, model)
        outcomes = runner.run(list(replying.values()))
        answered = {place: outcomes[task] for place, task in replying.items()}
        corpora = _corpora(gate, model, {lang: by_item for (lang, _), by_item in answered.items()})
        if len(models) == 1:
            # Every candidate is in Ollama, so nothing could be compared with a trace.
            corpora = {name: [] for name in corpora}
        tracing = {
            name: _trace(gate.reference, name, model, list(map(with_side_file, traces)))
            for name, traces in corpora.items()
        }
        outcomes = runner.run(list(tracing.values()))
    # A document that the reference could not do has no side file to compare with.
    if runner.failures and not runner.stop:
        raise InputError(f"The reference failed: {next(iter(runner.failures.values())).message}.")
    return answered, corpora, {name: outcomes[task] for name, task in tracing.items()}


def _trace(arm: str, corpus: str, model: Model, requests: Sequence[Trace | Again]) -> Task[int, Done]:
    jobs = {number: once(request) for number, request in enumerate(requests)}
    return Task("divergence", f"{arm} on {corpus}", model, jobs, len(jobs))


def _corpora(gate: GateRequest, reference: Model, by_lang: Mapping[str, ArmTranscripts]) -> Corpora:
    def along(prompt: Prompt, text: str) -> Trace:
        trace = Trace(prompt, text, reference.id)
        fixes = reference.backend.fixes(trace)
        if not prompt and len(text) > LONG_TEXT:
            fixes = [*fixes, SHORT_WINDOWS]
        return replace(trace, reference_fixes=tuple(fixes))

    corpora = {
        language_name(lang): [
            along((Message("user", transcript.item.turns[0].message),), transcript.replies[0].text)
            for transcript in by_item.values()
            if transcript.replies and transcript.replies[0].text.strip()
        ]
        for lang, by_item in by_lang.items()
    }
    if not gate.documents:
        return corpora
    target = language_name(gate.lang)
    corpora.pop(target, None)
    return {target: [along("", document) for document in dict.fromkeys(gate.documents)], **corpora}


def _mismatches(gate: GateRequest, models: Mapping[str, Model]) -> dict[str, _Mismatch]:
    """For each candidate."""
    reference = _local(models[gate.reference])
    vocabulary = reference.load_vocabulary()
    turns = [turn for prompts in gate.study.sets.values() for item in prompts.items for turn in item.turns]
    texts = [*gate.documents, *(turn.message for turn in turns)]
    found = {}
    for arm, model in models.items():
        if arm == gate.reference:
            continue
        try:
            other = _local(model).load_vocabulary()
        except InputError as error:
            found[arm] = _Mismatch(tokenizer=str(error))
            continue
        formats = reference.chat_format(vocabulary), _local(model).chat_format(other)
        tokenizer, template = compare_tokenizers(vocabulary, other, texts), compare_templates(*formats)
        found[arm] = _Mismatch(tokenizer.fault, template.fault, tokenizer.notes + template.notes)
    for model in models.values():
        _local(model).check_unchanged()
    return found


def _failure(traced: Mapping[str, Mapping[int, Done]]) -> Failure | None:
    results = (done.result for by_number in traced.values() for done in by_number.values())
    return next((result for result in results if isinstance(result, Failure) and result.kind == "error"), None)


def _describe_files(backend: Local) -> ModelRecord:
    size = sum(file.stat().st_size for file in backend.files)
    return ModelRecord(bytes=size, files={file.name: file_hash(file) for file in backend.files})


def _local(model: Model) -> Local:
    assert isinstance(model.backend, Local)
    return model.backend
