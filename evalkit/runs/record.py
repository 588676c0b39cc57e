"""What a run keeps in the store: its resolved study, and which results it used. A report needs nothing else."""

from typing import Any, Self

from evalkit.calls import Usage
from evalkit.errors import InputError, suggest
from evalkit.frozen import Frozen
from evalkit.privacy import public_message
from evalkit.runner.identity import public_fingerprint
from evalkit.runs import version_1
from evalkit.store import Store
from evalkit.study.spec import Study
from evalkit.text import digest

Keys = list[str]


class Comparison(Frozen):
    a: str
    b: str
    id: str
    # The turns whose answers differ. The others tie.
    differing: tuple[int, ...]
    # For each judge: the keys with a shown first, and with b shown first.
    keys: list[tuple[Keys, Keys]]


class ControlRecord(Frozen):
    kind: str
    lang: str | None
    # As in a comparison of the sound answer with the damaged one.
    keys: list[tuple[Keys, Keys]]


class SetRecord(Frozen):
    # By arm and item: a key for each turn that was reached.
    replies: dict[str, dict[str, Keys]] = {}
    # By arm and item: each judge's keys.
    scores: dict[str, dict[str, list[Keys]]] = {}
    comparisons: list[Comparison] = []
    # By arm: how many replies had a name masked.
    masked: dict[str, int] = {}


class Metric(Frozen):
    """One arm's figure, with what its interval needs: a value for each document, or else bootstrap replicates."""

    value: float
    n: int
    values: list[float] = []
    # Set where the figure is the total of the values over the total of these.
    weights: list[float] = []
    replicates: list[float] = []


class TaskRecord(Frozen):
    # By arm and metric.
    metrics: dict[str, dict[str, Metric]] = {}
    # By arm, why it has no figures.
    unscored: dict[str, str] = {}
    lower_is_better: list[str] = []
    num_fewshot: int = 0


class GroupRecord(Frozen):
    tasks: list[str]
    by_size: bool


class SuiteRecord(Frozen):
    tasks: dict[str, TaskRecord] = {}
    groups: dict[str, GroupRecord] = {}
    # The tasks and groups that count once each in the suite's mean.
    members: list[str] = []
    harness: str = ""


class Limits(Frozen):
    kl: float
    margin: float


class Candidate(Frozen):
    bytes: int
    files: dict[str, str]
    mismatches: list[str] = []
    # By corpus: a key for each document.
    traces: dict[str, Keys] = {}


class GateRecord(Frozen):
    limits: Limits
    # By corpus, the target language's first: each document's size in bytes.
    corpora: dict[str, list[int]]
    own_text: bool
    # By arm, the reference first.
    models: dict[str, Candidate]


class Spending(Frozen):
    model: str
    calls: int
    usage: Usage
    usd: float | None


class Run(Frozen):
    version: str
    study: Study
    # Fingerprints, by arm and by judge.
    arms: dict[str, dict[str, Any]]
    judges: list[dict[str, Any]] = []
    sets: dict[str, SetRecord] = {}
    controls: list[ControlRecord] = []
    suites: SuiteRecord = SuiteRecord()
    gate: GateRecord | None = None
    # By language: the replies' words that its dictionary lacks.
    unknown_words: dict[str, list[str]] = {}
    spending: list[Spending] = []
    # Why the run is incomplete, if it is.
    problems: list[str] = []
    # By key: the stamp of the result that the run used, or why the call gave none.
    used: dict[str, str] = {}
    failures: dict[str, str] = {}
    # A hash of the paths and addresses that `public` has shortened, to notice when a study names others.
    locations: str = ""

    def public(self) -> Self:
        """Stores get committed, and all that is published comes from a run's record. So it holds nothing private."""
        spec = self.study.spec
        private = spec.private_locations()

        def cleaned(messages: list[str]) -> list[str]:
            return [public_message(message, private) for message in messages]

        gate = self.gate
        if gate:
            models = {
                arm: model.model_copy(update={"mismatches": cleaned(model.mismatches)})
                for arm, model in gate.models.items()
            }
            gate = gate.model_copy(update={"models": models})
        return self.model_copy(
            update={
                "study": self.study.model_copy(update={"spec": spec.public()}),
                "arms": {arm: public_fingerprint(fingerprint) for arm, fingerprint in self.arms.items()},
                "judges": list(map(public_fingerprint, self.judges)),
                "gate": gate,
                "spending": [spent.model_copy(update={"model": cleaned([spent.model])[0]}) for spent in self.spending],
                "problems": cleaned(self.problems),
                "locations": digest(private),
            }
        )

    def save(self, store: Store) -> None:
        record, spec = self.model_dump(mode="json"), self.study.spec
        record["study"]["spec"]["arms"] = {name: arm.recorded() for name, arm in spec.arms.items()}
        record["study"]["spec"]["judge"] = [judge.recorded() for judge in spec.judge]
        store.put("run", spec.name, record)

    @classmethod
    def load(cls, store: Store, name: str) -> "Run":
        if (record := store.get("run", name)) is None:
            known = store.names("run")
            hint = suggest(name, known) if known else "Run it first, or give the --out that the run had."
            raise InputError(f"{store.path} holds no run of '{name}'. {hint}")
        if "used" in record:
            return cls.model_validate(record)
        return cls.model_validate(version_1.upgrade_run(record, store, name)).public()


def last_used(store: Store, name: str) -> dict[str, str]:
    """The stamps of the results that a study's last run used, if it has had one."""
    record = store.get("run", name) or {"used": {}}
    used: dict[str, str] = record["used"] if "used" in record else version_1.results_used(record, store, name)
    return used
