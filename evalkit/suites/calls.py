"""lm-eval tasks, and bits per byte on the user's text, for every local arm."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Protocol

from evalkit.calls import Failure, Likelihoods, Request, Result, ScoreText
from evalkit.disk import from_folder
from evalkit.errors import InputError
from evalkit.models.spec import ModelSpec
from evalkit.readers.texts import read_texts
from evalkit.runner.jobs import Done, Model, Outcomes, Task, once
from evalkit.study.spec import StudySpec
from evalkit.suites import lm_eval_tasks
from evalkit.suites.auto import named_tasks
from evalkit.suites.record import GroupRecord, Metric, SuiteRecord, TaskRecord

# By task and arm. Each task's jobs are by the number of their request.
SuiteTasks = dict[tuple[str, str], Task[int, Done]]


class Measured(Protocol):
    name: str
    requests: list[Request]
    num_fewshot: int
    lower_is_better: list[str]

    def measure(self, results: Sequence[Result | None]) -> dict[str, Metric]: ...


class _Text:
    """Bits for each byte or character compare across tokenizers, as perplexity does not."""

    def __init__(self, name: str, documents: list[str]) -> None:
        self.name, self.num_fewshot = name, 0
        # Copies of a document weigh as much as they are many, but are one unit.
        copies = Counter(documents)
        self._copies = list(copies.values())
        self.requests: list[Request] = [ScoreText(document) for document in copies]
        self._sizes = {
            "bits_per_byte": [float(n * len(document.encode())) for document, n in copies.items()],
            "bits_per_character": [float(n * len(document)) for document, n in copies.items()],
        }
        self.lower_is_better = list(self._sizes)

    def measure(self, results: Sequence[Result | None]) -> dict[str, Metric]:
        nats = [-result.logprobs[0] for result in results if isinstance(result, Likelihoods)]
        bits = [n * cost / math.log(2) for n, cost in zip(self._copies, nats, strict=True)]
        return {
            name: Metric(value=sum(bits) / sum(sizes), n=len(bits), values=bits, weights=sizes)
            for name, sizes in self._sizes.items()
        }


class Suite:
    def __init__(self, spec: StudySpec, folder: Path) -> None:
        self.spec = spec
        self._measured: dict[str, Measured] = {}
        self._groups: dict[str, GroupRecord] = {}
        self._members: list[str] = []
        suites = spec.suites
        if (suites.tasks or suites.texts) and not any(arm.can.logits for arm in spec.arms.values()):
            raise InputError("suites need log-probabilities, which only hf: and gguf: arms give. Add one.")
        for name, file in suites.texts.items():
            self._add(_Text(name, read_texts(from_folder(folder, file))[: suites.limit]))
        for written in named_tasks(suites):
            self._load(written, folder)

    def _load(self, written: str, folder: Path) -> None:
        loaded, suites = lm_eval_tasks.load(written, folder), self.spec.suites
        for task in loaded["tasks"].values():
            self._add(lm_eval_tasks.LmEvalTask(task, suites.num_fewshot, suites.limit, suites.chat_template))
        for name, group in loaded["groups"].items():
            by_size = all(entry.weight_by_size for entry in group.aggregate_metric_list or ())
            self._groups[name] = GroupRecord(tasks=[task.task_name for task in group.get_all_tasks()], by_size=by_size)
        self._members += list(loaded["groups"])[:1] or list(loaded["tasks"])

    def _add(self, measured: Measured) -> None:
        if measured.name in self._measured:
            raise InputError(f"'{measured.name}' is in the suites twice. Remove or rename one.")
        self._measured[measured.name] = measured

    def __bool__(self) -> bool:
        return bool(self._measured)

    def tasks(self, arm: str, model: Model) -> SuiteTasks:
        if not model.spec.can.logits:
            return {}
        tasks = {}
        for name, measured in self._measured.items():
            jobs = {number: once(request) for number, request in enumerate(measured.requests)}
            tasks[name, arm] = Task("suites", f"{arm} on {name}", model, jobs, len(jobs))
        return tasks

    def record(self, asked: SuiteTasks, outcomes: Outcomes, arms: Mapping[str, ModelSpec]) -> SuiteRecord:
        results = {place: [done.result for done in outcomes[task].values()] for place, task in asked.items()}
        tasks = {}
        for name, measured in self._measured.items():
            unscored = {arm: why for arm, spec in arms.items() if (why := _why_not(spec, results.get((name, arm))))}
            tasks[name] = TaskRecord(
                metrics={arm: measured.measure(results[name, arm]) for arm in arms if arm not in unscored},
                unscored=unscored,
                lower_is_better=measured.lower_is_better,
                num_fewshot=measured.num_fewshot,
            )
        used = f"lm-eval {version('lm-eval')}" if self.spec.suites.tasks else ""
        return SuiteRecord(tasks=tasks, groups=self._groups, members=self._members, harness=used)


def _why_not(spec: ModelSpec, results: Sequence[Result | None] | None) -> str | None:
    if results is None:
        return f"{spec.engine}: models give no log-probabilities for a given text"
    # A figure over the items that happened to finish would not compare with the other arms'.
    if lacking := [result for result in results if result is None or isinstance(result, Failure)]:
        cause = next((result.message for result in lacking if result), "the run stopped")
        return f"{len(lacking)} of {len(results)} requests have no result ({cause})"
    return None


def unfinished(record: SuiteRecord, spec: StudySpec) -> Iterator[str]:
    for name, task in record.tasks.items():
        for arm, why in task.unscored.items():
            if spec.arms[arm].can.logits:
                yield f"{arm} on {name}: {why}."
