"""Asking each arm that has logits how likely it finds the references."""

from collections.abc import Sequence

from evalkit.calls import Message, Score
from evalkit.runner.jobs import Job, Keys, Model, Outcomes, Task
from evalkit.study.prompts import Item
from evalkit.study.spec import Study

# By set and arm. Each task's jobs are by item.
ReferenceTasks = dict[tuple[str, str], Task[str, Keys]]
# By set, arm and item.
ReferenceKeys = dict[str, dict[str, dict[str, Keys]]]


def reference_tasks(study: Study, arm: str, model: Model) -> ReferenceTasks:
    tasks = {}
    for name, prompts in study.sets.items():
        if model.spec.can.logits and arm in study.arms_of(name):
            arms_system = study.spec.arms[arm].system
            asked = {item.id: _requests(item, [study.shared_system(name, item), arms_system]) for item in prompts.items}
            if jobs := {item_id: _ask(requests) for item_id, requests in asked.items() if requests}:
                tasks[name, arm] = Task("references", f"{arm} on {name}", model, jobs, sum(map(len, asked.values())))
    return tasks


def _requests(item: Item, systems: Sequence[str | None]) -> list[Score]:
    """The references stand as the history, so that all arms are scored after the same text. It ends where they do."""
    system = "\n\n".join(filter(None, systems))
    history: tuple[Message, ...] = (Message("system", system),) if system else ()
    requests = []
    for turn in item.turns:
        if not turn.reference:
            break
        history += (Message("user", turn.message),)
        requests.append(Score(history, (turn.reference,)))
        history += (Message("assistant", turn.reference),)
    return requests


def _ask(requests: Sequence[Score]) -> Job[Keys]:
    keys = []
    for request in requests:
        keys.append((yield request).key)
    return keys


def reference_keys(tasks: ReferenceTasks, outcomes: Outcomes) -> ReferenceKeys:
    keys: ReferenceKeys = {}
    for (name, arm), task in tasks.items():
        keys.setdefault(name, {})[arm] = outcomes[task]
    return keys
