"""What a run keeps in the store: its resolved study, and which results it used. A report needs nothing else."""

from typing import Any, Self

from evalkit.calls import Usage
from evalkit.checkpoints.record import CheckpointsRecord
from evalkit.errors import InputError, suggest
from evalkit.frozen import Frozen
from evalkit.gating.record import GateRecord
from evalkit.judge.record import ControlRecord, JudgeRecord
from evalkit.privacy import public_message
from evalkit.references.record import ReferencesRecord
from evalkit.replies.record import RepliesRecord
from evalkit.runner.identity import public_fingerprint
from evalkit.runs import version_1
from evalkit.store import Store
from evalkit.study.spec import Study
from evalkit.suites.record import SuiteRecord
from evalkit.text import digest


class SetRecord(JudgeRecord, ReferencesRecord, RepliesRecord):
    """Each feature's record of one set."""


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
    checkpoints: CheckpointsRecord | None = None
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
        spec, written = self.study.spec, self.study.written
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
                "study": self.study.model_copy(update={"spec": spec.public(), "written": written and written.public()}),
                "arms": {arm: public_fingerprint(fingerprint) for arm, fingerprint in self.arms.items()},
                "judges": list(map(public_fingerprint, self.judges)),
                "gate": gate,
                "spending": [spent.model_copy(update={"model": cleaned([spent.model])[0]}) for spent in self.spending],
                "problems": cleaned(self.problems),
                "locations": digest((written or spec).private_locations()),
            }
        )

    def save(self, store: Store) -> None:
        # With every default, so that a later change of one cannot rewrite this run.
        store.put("run", self.study.spec.name, self.model_dump(mode="json"))

    @classmethod
    def load(cls, store: Store, name: str) -> Run:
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
