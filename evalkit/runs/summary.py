"""A stored run, read back: every feature's results, and their figures. summary.json is `Summary`, serialised."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from evalkit.checkpoints.figures import CheckpointFigures, checkpoint_figures
from evalkit.checkpoints.record import Screening
from evalkit.gating.figures import GateFigures, gate_figures
from evalkit.judge.figures import JudgedFigures, judged_figures
from evalkit.judge.judgements import SetJudgements
from evalkit.judge.marking import mark
from evalkit.judge.standing import Standing, standing
from evalkit.references.figures import ReferenceFigures, reference_figures
from evalkit.references.record import SetReferences
from evalkit.replies.cache import NO_CACHE, Cache
from evalkit.replies.figures import ReplyFigures, flag_pairs, reply_figures
from evalkit.replies.record import SetReplies
from evalkit.review.figures import ReviewFigures, review_figures
from evalkit.review.votes import stored_votes
from evalkit.runner.missing import UsedResults
from evalkit.runner.prices import total_cost
from evalkit.runs.record import Run, Spending
from evalkit.runs.standouts import Standout, standouts
from evalkit.serialise import INLINE
from evalkit.stats.figures import Difference
from evalkit.stats.tallies import PairResult
from evalkit.store import Store
from evalkit.suites.figures import SuiteFigures, suite_figures

FORMAT = 1


@dataclass(frozen=True)
class ArmSummary:
    model: str
    options: dict[str, object]
    engine: str
    id: str | None
    verified: bool


@dataclass(frozen=True)
class SetSummary:
    replies: ReplyFigures = field(metadata=INLINE)
    judged: JudgedFigures = field(metadata=INLINE)
    references: ReferenceFigures = field(metadata=INLINE)
    # Both features' differences, pair by pair.
    differences: list[Difference]
    review: ReviewFigures | None = field(metadata={"key": "people"})
    # Which arm has fewer broken replies.
    flag_pairs: list[PairResult]
    signature: str

    @property
    def evidence(self) -> list[PairResult]:
        """The tests that may name a winner, the weightiest first."""
        people = self.review.pairs if self.review else []
        return [*people, *(self.judged.pairs if self.judged.trusted else []), *self.references.pairs]


@dataclass(frozen=True)
class Cost:
    usd: float | None
    models: list[Spending]


@dataclass(frozen=True)
class Summary:
    format: int
    name: str
    version: str
    complete: bool
    problems: list[str]
    baseline: str | None
    arms: dict[str, ArmSummary]
    sets: dict[str, SetSummary]
    suites: SuiteFigures = field(metadata=INLINE)
    judge: Standing
    gate: GateFigures | None
    checkpoints: CheckpointFigures | None
    stands_out: list[Standout]
    cost: Cost


class StoredRun:
    def __init__(self, run: Run, store: Store, cache: Cache = NO_CACHE) -> None:
        self.run, self.study, self.store = run, run.study, store
        self.results = results = UsedResults(store, run.used, run.failures)
        cache = cache.within(self.name)
        self.replies = {name: SetReplies(run.study, name, record, results, cache) for name, record in run.sets.items()}
        self.references = [SetReferences(self.replies[name], record, results) for name, record in run.sets.items()]
        self.judgements = {
            name: SetJudgements(self.replies[name], record, results, len(run.judges))
            for name, record in run.sets.items()
        }
        self.controls = [mark(control, results) for control in run.controls]

    @property
    def name(self) -> str:
        return self.run.study.spec.name

    @cached_property
    def summary(self) -> Summary:
        run, spec, sets = self.run, self.run.study.spec, list(self.judgements.values())
        judge = standing(spec.judge if run.judges else (), self.controls, sets)
        votes = stored_votes(self.store, self.replies.values())
        judged, reviews = judged_figures(sets, judge.exam.languages), review_figures(sets, votes)
        problems = [*run.problems, *self._problems()]
        gate = None
        if run.gate:
            # To find a quant no worse, a judge must have no weakness that could hide its damage.
            trusted = judge.trusted and not judge.can_be_gamed
            gate = gate_figures(run.study, run.gate, self.results, sets, trusted, complete=not problems)
        references, by_flags = reference_figures(self.references), flag_pairs(list(self.replies.values()))
        sets_figures = {
            name: self._set(name, judged[name], references[name], reviews.get(name), by_flags[name])
            for name in run.sets
        }
        return Summary(
            format=FORMAT,
            name=spec.name,
            version=run.version,
            complete=not problems,
            problems=problems,
            baseline=spec.baseline,
            arms={arm: self._arm(arm) for arm in run.arms},
            sets=sets_figures,
            suites=suite_figures(run.study, run.suites),
            judge=judge,
            gate=gate,
            checkpoints=self._checkpoints(sets_figures),
            stands_out=standouts(sets, judged),
            cost=Cost(total_cost(spending.usd for spending in run.spending), run.spending),
        )

    def _checkpoints(self, sets: dict[str, SetSummary]) -> CheckpointFigures | None:
        if not (record := self.run.checkpoints):
            return None
        english = [found for name, found in sets.items() if name != record.set and self.is_english(name)]
        screening = Screening(self.run.study, record, self.results)
        return checkpoint_figures(screening, sets[record.set].evidence, [p for one in english for p in one.evidence])

    def is_english(self, set_name: str) -> bool:
        return all(turn.lang == "en" for item in self.run.study.sets[set_name].items for turn in item.turns)

    def _problems(self) -> Iterator[str]:
        """What the stored results show to be wrong, beyond what the run itself met."""
        if self.results.lost:
            yield f"The store lacks {self.results.lost} of the run's results. Run it again."
        causes = []
        for judged in self.judgements.values():
            causes += [*judged.replies.missing(), *judged.missing_scores(), *judged.missing_verdicts()]
        causes += [control.contest.cause for control in self.controls if control.contest.cause]
        for cause in dict.fromkeys(causes):
            if cause.remedy:
                yield f"Some results are missing, because {cause.text}. {cause.remedy}"

    def _arm(self, arm: str) -> ArmSummary:
        spec, fingerprint = self.run.study.spec.arms[arm], self.run.arms[arm]
        options = {name: value for name, value in spec.options.items() if name not in ("api_key_env", "concurrency")}
        if "{%" in options.get("template", ""):
            options["template"] = "a Jinja template, written out in the study"
        # What really ran, which a checkpoint or the machine may have chosen.
        options |= {name: fingerprint[name] for name in ("dtype", "quantization") if fingerprint.get(name)}
        short_id = None if spec.engine == "file" else fingerprint["id"][:8]
        return ArmSummary(spec.model, options, fingerprint["engine"], short_id, spec.can.verified)

    def _set(
        self,
        name: str,
        judged: JudgedFigures,
        references: ReferenceFigures,
        review: ReviewFigures | None,
        by_flags: list[PairResult],
    ) -> SetSummary:
        figures, pairs = reply_figures(self.replies[name], self.run.unknown_words), self.replies[name].pairs
        differences = sorted(
            judged.differences + figures.differences, key=lambda found: pairs.index((found.a, found.b))
        )
        return SetSummary(figures, judged, references, differences, review, by_flags, self._signature(figures, judged))

    def _signature(self, figures: ReplyFigures, judged: JudgedFigures) -> str:
        prompts, judges = figures.prompts, zip(self.run.study.spec.judge, self.run.judges, strict=False)
        version = f"@{prompts.version}" if prompts.version else ""
        parts = {
            "evalkit": self.run.version,
            "prompts": f"{prompts.source}{version}#{prompts.hash}",
            "n": figures.n,
            **figures.settings.model_dump(),
            "rubric": judged.rubric,
            "judge": "+".join(f"{judge.model}#{fingerprint['id'][:8]}" for judge, fingerprint in judges),
        }
        return "|".join(f"{name}:{value}" for name, value in parts.items() if value not in (None, ""))

    def output_rows(self) -> Iterator[dict[str, object]]:
        for references in self.references:
            yield from references.rows()

    def score_rows(self) -> Iterator[dict[str, object]]:
        for judged in self.judgements.values():
            yield from judged.score_rows()
            yield from judged.verdict_rows()
