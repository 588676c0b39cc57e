"""Screening a training folder: a few prompts for every checkpoint, and more for those that stay in the race."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from evalkit.checkpoints.arms import BASE, Training, choosing_set, split, with_checkpoints, with_finalists
from evalkit.checkpoints.race import ROUNDS
from evalkit.checkpoints.record import CHOOSING, ENGLISH, CheckpointsRecord, Screened, Screening, screening_study
from evalkit.models.local.work import NOT_FINITE
from evalkit.references.calls import reference_tasks
from evalkit.replies.calls import reply_tasks
from evalkit.replies.transcript import Transcript
from evalkit.runner.jobs import Keys, Model, Task
from evalkit.runner.missing import UsedResults
from evalkit.runner.runner import Runner
from evalkit.study import builtin
from evalkit.study.prompts import Item, balanced, read_prompts
from evalkit.study.spec import Study

# With a judge, which may tell apart what the references cannot. Without one, only the leader goes on.
FINALISTS = 3
_ENGLISH_PROMPTS = 12


@dataclass(frozen=True)
class Earlier:
    """The same study's last run."""

    study: Study
    record: CheckpointsRecord
    fingerprints: Mapping[str, dict[str, Any]]
    used: Mapping[str, str]


@dataclass(frozen=True)
class Choice:
    study: Study
    record: CheckpointsRecord | None
    # Of the arms that were screened.
    fingerprints: dict[str, dict[str, Any]]


def choose(runner: Runner, study: Study, training: Training, earlier: Earlier | None) -> Choice:
    folder, workspace = training.folder, runner.workspace
    if (name := choosing_set(study, training.name)) is None:
        # With no prompts to choose on, as in a study of suites alone, the latest stands for the folder.
        study = with_checkpoints(study, training, list(folder.steps), workspace)
        return Choice(with_finalists(study, training, list(folder.steps)[-1:], None), None, {})
    study = with_checkpoints(split(study, name), training, list(folder.steps), workspace)
    arms = {BASE: Screened(step=0)} if BASE in study.spec.arms else {}
    arms |= {arm: Screened(step=step, history=folder.history(step)) for arm, step in folder.steps.items()}
    models = {arm: runner.open(study.spec.arms[arm], chat=True) for arm in arms}
    fingerprints = {arm: model.identity for arm, model in models.items()}
    record = CheckpointsRecord(
        set=name, base=BASE if BASE in arms else None, arms=arms, english=_english(), being_written=folder.being_written
    )
    if earlier and (deleted := _deleted(earlier, study, record, training, fingerprints)):
        runner.used |= {
            key: earlier.used[key] for arm in deleted.values() for key in arm.all_keys() if key in earlier.used
        }
        fingerprints |= {arm: earlier.fingerprints[arm] for arm in deleted}
        arms = dict(sorted((arms | deleted).items(), key=lambda entry: entry[1].step))
        specs = {arm: study.spec.arms.get(arm) or training.checkpoint(arm) for arm in arms} | study.spec.arms
        study = study.model_copy(update={"spec": study.spec.model_copy(update={"arms": specs})})
        record = record.model_copy(update={"arms": arms})
    screening = _screen(runner, study, record, models)
    finalists = screening.race.as_good[: FINALISTS if study.spec.judge else 1]
    record = screening.record.model_copy(update={"finalists": finalists})
    return Choice(with_finalists(study, training, finalists, name), record, fingerprints)


def _english() -> tuple[Item, ...]:
    items = read_prompts(builtin.prompt_sets()["en/single"])
    # The likelihood of a word or two says little.
    fit = [item for item in items if item.turns[0].lang == "en" and 100 <= len(item.turns[0].reference or "") <= 300]
    return balanced(fit, _ENGLISH_PROMPTS)


def _deleted(
    earlier: Earlier, study: Study, record: CheckpointsRecord, training: Training, now: Mapping[str, dict[str, Any]]
) -> dict[str, Screened]:
    """Those that the trainer has removed since, if it is the same training and they were asked the same."""
    asked, was_asked = (
        (
            one.spec.sets[CHOOSING].model_dump(include={"settings", "system"}),
            one.sets[CHOOSING].items,
            one.sets[ENGLISH].items,
        )
        for one in (screening_study(study, record), screening_study(earlier.study, earlier.record))
    )
    assert study.written and earlier.study.written
    same_arm = earlier.study.written.arms.get(training.name) == training.spec.public()
    kept = [arm for arm in earlier.record.arms if arm in now]
    if asked != was_asked or not same_arm or any(earlier.fingerprints[arm]["id"] != now[arm]["id"] for arm in kept):
        return {}
    # A training that began again has other losses, or has not come as far.
    goes_on, latest = set(kept) - {BASE}, max(training.folder.steps.values())
    return {
        name: arm.model_copy(update={"deleted": True})
        for name, arm in earlier.record.arms.items()
        if name not in (*now, BASE)
        and arm.step <= latest
        and (goes_on or arm.history == training.folder.history(arm.step))
    }


def _screen(runner: Runner, study: Study, record: CheckpointsRecord, models: Mapping[str, Model]) -> Screening:
    """Asks for what the race wants next, until it wants nothing new."""
    # By arm: on how many prompts.
    losses, replies = dict.fromkeys(models, ROUNDS[0]), dict.fromkeys(models, ROUNDS[0])
    most = len(study.set_aside)

    def is_new(wanted: Mapping[str, int], asked: Mapping[str, int]) -> bool:
        return any(min(size, most) > asked[arm] for arm, size in wanted.items())

    while True:
        record = _ask(runner, study, record, models, losses, replies)
        screening = Screening(study, record, UsedResults(runner.store, runner.used, {}))
        race = screening.race
        if wanted := next((one for one in race.losses_wanted() if is_new(one, losses)), None):
            losses |= {arm: max(size, losses[arm]) for arm, size in wanted.items()}
        elif is_new(race.replies_wanted(), replies):
            replies |= race.replies_wanted()
        else:
            return screening


def _ask(
    runner: Runner,
    study: Study,
    record: CheckpointsRecord,
    models: Mapping[str, Model],
    losses: Mapping[str, int],
    replies: Mapping[str, int],
) -> CheckpointsRecord:
    screening = screening_study(study, record)
    first_turns = [replace(item, turns=item.turns[:1]) for item in study.set_aside]
    tasks: dict[tuple[str, str], Task[str, Any]] = {}
    for arm, model in models.items():
        tasks[arm, "replies"] = reply_tasks(_only(screening, first_turns[: replies[arm]]), arm, model)[CHOOSING, arm]
        for (name, _), task in reference_tasks(_only(screening, study.set_aside[: losses[arm]]), arm, model).items():
            tasks[arm, "references" if name == CHOOSING else "english"] = task
    outcomes = runner.run(list(tasks.values()))
    # A training that diverged is a finding.
    for failure in [failure for failure in runner.failures.values() if failure.message.endswith(NOT_FINITE.message)]:
        runner.excuse(failure)
    arms = dict(record.arms)
    for (arm, part), task in tasks.items():
        keys = {item_id: _keys(found) for item_id, found in outcomes[task].items()}
        arms[arm] = arms[arm].model_copy(update={part: keys})
    return record.model_copy(update={"arms": arms})


def _keys(found: Transcript | Keys) -> Keys:
    return list(found.keys) if isinstance(found, Transcript) else found


def _only(screening: Study, items: Sequence[Item]) -> Study:
    fewer = screening.sets[CHOOSING].model_copy(update={"items": tuple(items)})
    return screening.model_copy(update={"sets": screening.sets | {CHOOSING: fewer}})
