"""A gate's calls: the reference's replies and distributions once, and then each candidate's along the same tokens."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from evalkit.calls import Message, Request, Result, Trace
from evalkit.errors import InputError
from evalkit.language.codes import language_name
from evalkit.models.local.backend import Local
from evalkit.models.local.divergence import side_file
from evalkit.models.local.mismatch import template_mismatch, tokenizer_mismatch
from evalkit.models.local.weights import file_hash
from evalkit.runner.jobs import Done, Model, Task, once
from evalkit.runs.record import Candidate, GateRecord, Keys, Limits, Run
from evalkit.runs.session import Pipeline


class Gate:
    """The study's baseline is the reference, and its sets are named for their languages, the target's first."""

    def __init__(self, pipeline: Pipeline, lang: str, documents: Sequence[str]) -> None:
        self.pipeline, self.lang, self.documents = pipeline, lang, documents
        self.reference = str(pipeline.study.spec.baseline)
        self.models = {
            arm: pipeline.open_arm(arm, chat=arm == self.reference and bool(pipeline.study.sets))
            for arm in pipeline.study.spec.arms
        }
        pipeline.open_judges()
        self._keys: dict[str, dict[str, Keys]] = {arm: {} for arm in self.models}

    def run(self, limits: Limits) -> Run:
        pipeline, runner = self.pipeline, self.pipeline.runner
        files = {arm: _sizes_and_hashes(_local(model).files) for arm, model in self.models.items()}
        mismatches = dict(self._mismatches())
        for model in self.models.values():
            _local(model).check_unchanged()
        traced = [arm for arm, (tokenizer, _) in mismatches.items() if not tokenizer]
        # The reference stays loaded, to be traced along its own replies.
        with _local(self.models[self.reference]).kept_loaded():
            runner.run(pipeline.arm_tasks(self.reference))
            corpora = self._corpora()
            runner.run(list(self._traces(self.reference, corpora, traced)))
        # A document that the reference could not do has no side file to compare with.
        if runner.failures and not runner.stop:
            raise InputError(f"The reference failed: {next(iter(runner.failures.values())).message}.")
        speaking = [task for arm in traced if not mismatches[arm][1] for task in pipeline.arm_tasks(arm)]
        runner.run(speaking + [task for arm in traced for task in self._traces(arm, corpora, [])])
        broken = self._take_broken(traced)
        gate = GateRecord(
            limits=limits,
            corpora={name: [len(trace.text.encode()) for trace in traces] for name, traces in corpora.items()},
            own_text=bool(self.documents),
            models={
                arm: self._describe(arm, files[arm], [*mismatches.get(arm, ()), broken.get(arm)]) for arm in self.models
            },
        )
        return pipeline.finish().model_copy(update={"gate": gate})

    def _mismatches(self) -> Iterator[tuple[str, tuple[str | None, str | None]]]:
        reference = _local(self.models[self.reference])
        vocabulary = reference.load_vocabulary()
        turns = [turn for prompts in self.pipeline.study.sets.values() for item in prompts.items for turn in item.turns]
        texts = [*self.documents, *(turn.message for turn in turns)]
        for arm, model in self.models.items():
            if arm == self.reference:
                continue
            try:
                other = _local(model).load_vocabulary()
            except InputError as error:
                yield arm, (str(error), None)
                continue
            formats = reference.chat_format(vocabulary), _local(model).chat_format(other)
            yield arm, (tokenizer_mismatch(vocabulary, other, texts), template_mismatch(*formats))

    def _corpora(self) -> dict[str, list[Trace]]:
        reference = self.models[self.reference].id
        corpora = {
            language_name(lang): [
                Trace((Message("user", transcript.item.turns[0].message),), transcript.replies[0].text, reference)
                for transcript in by_arm[self.reference].values()
                if transcript.replies and transcript.replies[0].text.strip()
            ]
            for lang, by_arm in self.pipeline.generation.transcripts.items()
        }
        if not self.documents:
            return corpora
        target = language_name(self.lang)
        rest = {name: traces for name, traces in corpora.items() if name != target}
        return {target: [Trace("", document, reference) for document in dict.fromkeys(self.documents)], **rest}

    def _traces(self, arm: str, corpora: dict[str, list[Trace]], readers: list[str]) -> Iterator[Task]:
        runner = self.pipeline.runner

        def side_file_needed(request: Request, stored: Result) -> bool:
            assert isinstance(request, Trace)
            unread = any(self.models[reader].key(request) not in runner.store.results for reader in readers)
            return unread and not side_file(runner.workspace.scratch, request).exists()

        def keep(keys: Keys, index: int, done: Done) -> None:
            keys[index] = done.key

        for name, traces in corpora.items():
            keys = self._keys[arm][name] = [""] * len(traces)
            jobs = [once(trace, partial(keep, keys, index)) for index, trace in enumerate(traces)]
            yield Task("divergence", f"{arm} on {name}", self.models[arm], jobs, len(jobs), side_file_needed)

    def _take_broken(self, arms: list[str]) -> dict[str, str]:
        """A local model's failure is no accident that another run would mend: it is the finding."""
        failures = self.pipeline.runner.failures
        broken = {
            arm: failures[key].message
            for arm in arms
            for keys in self._keys[arm].values()
            for key in keys
            if key in failures
        }
        for key in [key for key, failure in failures.items() if failure.message in broken.values()]:
            del failures[key]
        return broken

    def _describe(self, arm: str, files: tuple[int, dict[str, str]], mismatches: list[str | None]) -> Candidate:
        size, hashes = files
        return Candidate(bytes=size, files=hashes, mismatches=list(filter(None, mismatches)), traces=self._keys[arm])


def _sizes_and_hashes(files: list[Path]) -> tuple[int, dict[str, str]]:
    return sum(file.stat().st_size for file in files), {file.name: file_hash(file) for file in files}


def _local(model: Model) -> Local:
    assert isinstance(model.backend, Local)
    return model.backend
