"""A study from start to finish: check everything, generate and score, judge, and record."""

from collections import Counter
from collections.abc import Iterable, Iterator
from importlib.metadata import version

from evalkit.calls import Failure, Usage
from evalkit.errors import InputError
from evalkit.judge.calls import Judging
from evalkit.readers.yaml_file import Document
from evalkit.replies.calls import Generation
from evalkit.replies.spelling import Spelling
from evalkit.runner.jobs import Model, Task
from evalkit.runner.runner import Runner
from evalkit.runs.record import Run, Spending, SuiteRecord, last_used
from evalkit.study.load import located
from evalkit.study.spec import Study
from evalkit.suites.calls import Suite


class Pipeline:
    """Making one checks all that can be checked before a model loads or money is spent."""

    def __init__(self, study: Study, document: Document, runner: Runner) -> None:
        self.study, self.document, self.runner = study, document, runner
        spec, folder = study.spec, runner.workspace.folder
        runner.prefer(last_used(runner.store, spec.name))
        with located(document, ("suites",)):
            self.suite = Suite(spec, folder)
        with located(document, ("dictionaries",)):
            self.spelling = Spelling(spec.dictionaries, folder)
        self.generation = Generation(study)
        self.arms: dict[str, Model] = {}
        self.judges: list[Model] = []

    def open_arm(self, arm: str, chat: bool) -> Model:
        with located(self.document, ("arms", arm)):
            model = self.arms[arm] = self.runner.open(self.study.spec.arms[arm], chat)
        return model

    def open_judges(self) -> None:
        for index, judge in enumerate(self.study.spec.judge if self.study.sets else ()):
            with located(self.document, ("judge", index)):
                self.judges.append(self.runner.open(judge, chat=True))

    def arm_tasks(self, arm: str) -> list[Task]:
        with located(self.document, ("arms", arm)):
            return [*self.generation.tasks(arm, self.arms[arm]), *self.suite.tasks(arm, self.arms[arm])]

    def run(self) -> Run:
        spec = self.study.spec
        if not (spec.sets or self.suite):
            raise InputError(f"{self.document.path} asks for nothing. Add 'sets' or 'suites'.")
        speaking = {arm for name in self.study.sets for arm in self.study.arms_of(name)}
        for arm, model in spec.arms.items():
            if arm in speaking or (self.suite and model.local):
                self.open_arm(arm, chat=arm in speaking or spec.suites.chat_template)
        tasks = [task for arm in self.arms for task in self.arm_tasks(arm)]
        self.open_judges()
        self.runner.run(tasks)
        return self.finish()

    def finish(self) -> Run:
        """Judge what has been generated."""
        transcripts = self.generation.transcripts
        judging = Judging(self.study, transcripts, self.judges)
        self.runner.run(judging.tasks())
        suites = self.suite.record()
        return Run.model_construct(
            version=version("blind-evalkit"),
            study=self.study,
            arms={arm: model.fingerprint | {"id": model.id} for arm, model in self.arms.items()},
            judges=[judge.fingerprint | {"id": judge.id} for judge in self.judges],
            sets=judging.sets,
            controls=judging.controls,
            suites=suites,
            unknown_words=self.spelling.unknown(transcripts),
            spending=[self._spending(model) for model in self.runner.usage if model.backend.spec.remote],
            problems=list(self._problems(suites)),
            used=dict(sorted(self.runner.used.items())),
            failures={key: failure.message for key, failure in sorted(self.runner.failures.items())},
        )

    def _spending(self, model: Model) -> Spending:
        usages = self.runner.usage[model].values()
        total = sum(usages, Usage())
        usd = round(sum(sorted(map(model.price.of, usages))), 6) if model.price else None
        return Spending(model=model.backend.spec.model, calls=len(usages), usage=total, usd=usd)

    def _problems(self, suites: SuiteRecord) -> Iterator[str]:
        if self.runner.stop:
            yield self.runner.stop.message
        yield from _counted(failure.message for failure in self.runner.failures.values())
        for name, by_arm in self.generation.transcripts.items():
            for arm, transcripts in by_arm.items():
                stuck = [t for t in transcripts.values() if not t.complete and t.keys]
                for transcript in stuck:
                    failure = self.runner.store.results.get(transcript.keys[-1])
                    if isinstance(failure, Failure) and self.study.spec.arms[arm].local:
                        place = f"'{transcript.item.id}' of {name}, turn {len(transcript.keys)}"
                        yield f"{arm} cannot answer {place}: {failure.message}. Raise the context or cut 'max_tokens'."
                        break
        for name, task in suites.tasks.items():
            yield from (
                f"{arm} on {name}: {why}." for arm, why in task.unscored.items() if self.study.spec.arms[arm].local
            )


def _counted(messages: Iterable[str]) -> list[str]:
    counts = Counter(sorted(messages))
    rest = counts.total() - sum(count for _, count in counts.most_common(3))
    listed = [f"{count} failed {'call' if count == 1 else 'calls'}: {text}." for text, count in counts.most_common(3)]
    return listed + [f"{rest} more calls failed."] * bool(rest)
