"""Asking every arm for its replies, each with its own history."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain

from evalkit.calls import Failure, Generate, Message, Recorded, Sampling
from evalkit.models.file.backend import File
from evalkit.models.file.published import packed
from evalkit.replies.lessons import study_lessons
from evalkit.replies.matching import published_gaps
from evalkit.replies.recorded import published_replies, recorded_replies
from evalkit.replies.transcript import ArmTranscripts, Transcript, Transcripts, with_stock_replies
from evalkit.runner.jobs import Again, Job, Model, Task
from evalkit.runner.runner import Runner
from evalkit.store import Store
from evalkit.study.spec import Study

# By set and arm. Each task's jobs are by item.
ReplyTasks = dict[tuple[str, str], Task[str, Transcript]]


def reply_tasks(study: Study, arm: str, model: Model) -> ReplyTasks:
    tasks = {}
    lessons = study_lessons(study)
    for name, prompts in study.sets.items():
        if arm not in study.arms_of(name):
            continue
        if isinstance(model.backend, File):
            if published := model.backend.published:
                by_item = published_replies(published, study, name)
                recorded = {item_id: list(map(packed, replies)) for item_id, replies in by_item.items()}
            else:
                recorded = recorded_replies(model.backend, name, prompts.items)
            jobs = {item.id: _replay(Transcript(item, lessons=lessons), recorded[item.id]) for item in prompts.items}
        else:
            sampling, arms_system = study.spec.sets[name].settings.sampling, study.spec.arms[arm].system
            jobs = {
                item.id: _converse(
                    Transcript(item, lessons=lessons), [study.shared_system(name, item), arms_system], sampling
                )
                for item in prompts.items
            }
        turns = sum(len(item.turns) for item in prompts.items)
        tasks[name, arm] = Task("generate", f"{arm} on {name}", model, jobs, turns)
    return tasks


def _converse(transcript: Transcript, systems: Sequence[str | None], sampling: Sampling) -> Job[Transcript]:
    system = "\n\n".join(filter(None, systems))
    history = [Message("system", system)] if system else []
    for turn in transcript.item.turns:
        history.append(Message("user", turn.message))
        request = Generate(tuple(history), sampling)
        key, result = yield request
        if transcript.lacks_history(result):
            key, result = yield Again(request)
        transcript = transcript.then(key, result)
        if transcript.stopped_by:
            break
        history.append(Message("assistant", transcript.replies[-1].text))
    return transcript


def _replay(transcript: Transcript, replies: Sequence[Recorded]) -> Job[Transcript]:
    for reply in replies:
        transcript = transcript.then(*(yield reply))
        if transcript.stopped_by:
            break
    return transcript


def by_set(study: Study, answered: Mapping[tuple[str, str], ArmTranscripts]) -> Transcripts:
    """An arm that was not asked has transcripts with no reply."""
    return {
        name: {
            arm: with_stock_replies(answered.get((name, arm), {}))
            or {item.id: Transcript(item) for item in prompts.items}
            for arm in study.arms_of(name)
        }
        for name, prompts in study.sets.items()
    }


def known_gaps(study: Study, runner: Runner) -> dict[str, dict[str, list[str]]]:
    """By set and arm, the settings that are known beforehand not to apply."""
    gaps: dict[str, dict[str, list[str]]] = {}
    for name, entry in study.spec.sets.items():
        for arm in study.arms_of(name):
            spec = study.spec.arms[arm]
            # evalkit applies every setting itself to a model that it loads.
            if spec.can.verified:
                continue
            backend = runner.open(spec, True).backend
            if isinstance(backend, File) and backend.published:
                replies = list(chain.from_iterable(published_replies(backend.published, study, name).values()))
                found = [*sorted({gap for one in replies for gap in one.unmatched}), *published_gaps(replies, entry)]
            else:
                found = backend.unmatched(entry.settings.sampling)
            if found:
                gaps.setdefault(name, {})[arm] = found
    return gaps


def overflows(study: Study, transcripts: Transcripts, store: Store) -> Iterator[str]:
    """The first on each set for each local arm. They are stored, so the runner does not count them as failures."""
    for name, by_arm in transcripts.items():
        for arm, by_item in by_arm.items():
            if not study.spec.arms[arm].can.verified:
                continue
            for transcript in by_item.values():
                if transcript.stopped_by and isinstance(failure := store.results.get(transcript.keys[-1]), Failure):
                    place = f"'{transcript.item.id}' of {name}, turn {len(transcript.keys)}"
                    yield f"{arm} cannot answer {place}: {failure.message}. Raise the context or cut 'max_tokens'."
                    break
