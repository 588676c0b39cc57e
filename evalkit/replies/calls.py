"""Replies from every arm, each with its own history."""

from collections.abc import Iterator, Mapping, Sequence

from evalkit.calls import Generate, Message, Recorded, Sampling
from evalkit.models.file.backend import File
from evalkit.replies.transcript import Transcript, Transcripts, shared_system
from evalkit.runner.jobs import Again, Job, Model, Task
from evalkit.study.spec import Study


class Generation:
    def __init__(self, study: Study) -> None:
        self.study = study
        self.transcripts: Transcripts = {
            name: {arm: {item.id: Transcript(item) for item in prompts.items} for arm in study.arms_of(name)}
            for name, prompts in study.sets.items()
        }

    def tasks(self, arm: str, model: Model) -> Iterator[Task]:
        for name, by_arm in self.transcripts.items():
            if arm not in by_arm:
                continue
            items = self.study.sets[name].items
            if isinstance(model.backend, File):
                jobs = _recorded(by_arm[arm], model.backend.replies(name, items))
            else:
                jobs = self._conversations(name, arm)
            yield Task("generate", f"{arm} on {name}", model, jobs, sum(len(item.turns) for item in items))

    def unmatched(self, models: Mapping[str, Model]) -> dict[str, dict[str, list[str]]]:
        """By set and arm, the settings that are known beforehand not to apply."""
        gaps = {
            name: {
                arm: found
                for arm in by_arm
                if (found := models[arm].backend.unmatched(self.study.spec.sets[name].settings.sampling))
            }
            for name, by_arm in self.transcripts.items()
        }
        return {name: by_arm for name, by_arm in gaps.items() if by_arm}

    def _conversations(self, name: str, arm: str) -> Iterator[Job]:
        spec = self.study.spec
        sampling = spec.sets[name].settings.sampling
        for transcript in self.transcripts[name][arm].values():
            systems = [shared_system(self.study, name, transcript.item), spec.arms[arm].system]
            yield _converse(transcript, "\n\n".join(filter(None, systems)), sampling)


def _converse(transcript: Transcript, system: str, sampling: Sampling) -> Job:
    history = [Message("system", system)] if system else []
    for turn in transcript.item.turns:
        history.append(Message("user", turn.message))
        request = Generate(tuple(history), sampling)
        key, result = yield request
        if transcript.lacks_history(result):
            key, result = yield Again(request)
        if not transcript.add(key, result):
            return
        history.append(Message("assistant", transcript.replies[-1].text))


def _recorded(transcripts: Mapping[str, Transcript], replies: Mapping[str, Sequence[Recorded]]) -> Iterator[Job]:
    def replay(item_id: str) -> Job:
        for reply in replies[item_id]:
            if not transcripts[item_id].add(*(yield reply)):
                return

    return map(replay, transcripts)
