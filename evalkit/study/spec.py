"""The shape of a study file."""

import re
from itertools import combinations
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from evalkit.calls import Sampling
from evalkit.frozen import Count, Frozen, OneOrMore, Strings
from evalkit.language.codes import language_code
from evalkit.models.registry import AnyModel
from evalkit.privacy import is_private_path, is_private_url, public_path
from evalkit.study.prompts import Item
from evalkit.study.review_words import ReviewWords
from evalkit.study.rubric import Rubric


def _file_name(name: str) -> str:
    if not re.fullmatch(r"[^\W_][^/\\:*?\"<>|\x00-\x1f]{0,99}", name):
        raise ValueError(
            'names the result files, so it must start with a letter or digit and hold no / \\ : * ? " < > |'
        )
    return name


Lang = Annotated[str, AfterValidator(language_code)]
Name = Annotated[str, Field(min_length=1)]


def _two_arms(written: Any) -> Any:
    if not (isinstance(written, list | tuple) and len(written) == 2 and written[0] != written[1]):
        raise ValueError("each pair is two different arms in brackets, as in pairs: [[v5, v4], [v5, stock]]")
    return written


Pairs = tuple[Annotated[tuple[Name, Name], BeforeValidator(_two_arms)], ...]


class Settings(Frozen):
    temperature: float = Field(Sampling.temperature, ge=0, le=5)
    top_p: float = Field(Sampling.top_p, gt=0, le=1)
    top_k: int = Field(Sampling.top_k, ge=0, lt=2**63)
    min_p: float = Field(Sampling.min_p, ge=0, le=1)
    repeat_penalty: float = Field(Sampling.repeat_penalty, gt=0)
    max_tokens: int = Field(Sampling.max_tokens, ge=1, le=1_000_000)
    seed: int = Field(Sampling.seed, ge=0, lt=2**31)
    thinking: bool = Sampling.thinking

    @property
    def sampling(self) -> Sampling:
        return Sampling(**self.model_dump())


class SetSpec(Frozen):
    prompts: str
    rubric: str | None = None
    settings: Settings = Settings()
    arms: Strings = ()
    pairs: Pairs = ()
    limit: Count | None = None
    system: str | None = None
    lang: Lang | None = None
    # Leave out the prompts that ask for any language but `lang`.
    only_lang: bool = False

    @model_validator(mode="before")
    @classmethod
    def _short_form(cls, value: Any) -> Any:
        return {"prompts": value} if isinstance(value, str) else value


# Among a suite's tasks, it stands for those in the study's language.
AUTO = "auto"


class Suites(Frozen):
    tasks: Strings = ()
    lang: Lang | None = None
    num_fewshot: int | None = Field(None, ge=0, lt=2**63)
    limit: Count | None = None
    chat_template: bool = False
    # Files of text, by name, for bits per byte and per character.
    texts: dict[Name, str] = {}


class StudySpec(Frozen):
    name: Annotated[str, AfterValidator(_file_name)]
    arms: dict[Name, AnyModel] = Field(min_length=1)
    judge: Annotated[tuple[AnyModel, ...], OneOrMore] = ()
    baseline: str | None = None
    # The only comparisons that are judged and tested, unless a set has its own.
    pairs: Pairs = ()
    sets: dict[Name, SetSpec] = {}
    suites: Suites = Suites()
    dictionaries: dict[Lang, str] = {}
    # Files of text from which the language check learns.
    samples: dict[Lang, str] = {}
    # Files of right and wrong sentences, for the judge's exam.
    minimal_pairs: dict[Lang, str] = {}
    # Names that the arms may call themselves by, beyond the well-known ones.
    mask: Strings = ()
    batch_size: int | None = Field(None, ge=1, le=256)
    skip_unfit_judge: bool = False
    scores: bool = True
    # No part of a run's record, so that translating the review page does not change the study.
    review_words: dict[Lang, ReviewWords] = Field({}, exclude=True)

    def public(self) -> Self:
        """As a run records it: without the machine's paths, or what an address may hide."""
        sets = {
            name: entry.model_copy(
                update={"prompts": public_path(entry.prompts), "rubric": entry.rubric and public_path(entry.rubric)}
            )
            for name, entry in self.sets.items()
        }
        tasks = tuple(map(public_path, self.suites.tasks))
        texts = {name: public_path(path) for name, path in self.suites.texts.items()}
        return self.model_copy(
            update={
                "arms": {name: arm.public() for name, arm in self.arms.items()},
                "judge": tuple(judge.public() for judge in self.judge),
                "sets": sets,
                "suites": self.suites.model_copy(update={"tasks": tasks, "texts": texts}),
                "dictionaries": {lang: public_path(path) for lang, path in self.dictionaries.items()},
                "samples": {lang: public_path(path) for lang, path in self.samples.items()},
                "minimal_pairs": {lang: public_path(path) for lang, path in self.minimal_pairs.items()},
            }
        )

    def private_locations(self) -> list[str]:
        """The paths and addresses that `public` shortens."""
        models = [*(self.arms[name] for name in sorted(self.arms)), *self.judge]
        paths = [location for model in models for location in model.locations()]
        for _, entry in sorted(self.sets.items()):
            paths += [entry.prompts, entry.rubric or ""]
        paths += [*self.suites.tasks, *sorted(self.suites.texts.values()), *sorted(self.dictionaries.values())]
        paths += [*sorted(self.samples.values()), *sorted(self.minimal_pairs.values())]
        return [path for path in paths if is_private_path(path) or is_private_url(path)]


class PromptSet(Frozen):
    items: tuple[Item, ...]
    rubric: Rubric
    # Set for a built-in set.
    version: str | None = None
    # In words. Runs of earlier releases lack it.
    written_by: str | None = None


class Study(Frozen):
    """A study with its prompts and rubrics read in."""

    spec: StudySpec
    sets: dict[str, PromptSet]
    # By language. The text itself, so that a report needs no file.
    samples: dict[str, tuple[str, ...]] = {}
    minimal_pairs: dict[str, tuple[tuple[str, str], ...]] = {}
    # Where a training folder has become several arms: the study as it was written,
    written: StudySpec | None = None
    # and the prompts that were taken out of a set, to choose a checkpoint on.
    set_aside: tuple[Item, ...] = ()

    def arms_of(self, set_name: str) -> list[str]:
        chosen = self.spec.sets[set_name].arms
        return [arm for arm in self.spec.arms if not chosen or arm in chosen]

    def pairs_of(self, set_name: str) -> list[tuple[str, str]]:
        return self.pairs(self.arms_of(set_name), self.spec.sets[set_name].pairs)

    def pairs(self, arms: list[str], chosen: Pairs = ()) -> list[tuple[str, str]]:
        if chosen := chosen or self.spec.pairs:
            return [(a, b) for a, b in chosen if a in arms and b in arms]
        baseline = self.spec.baseline
        if baseline in arms:
            return [(arm, baseline) for arm in arms if arm != baseline]
        return list(combinations(arms, 2))

    def shared_system(self, set_name: str, item: Item) -> str | None:
        """The instructions that every arm is given."""
        return "\n\n".join(filter(None, [self.spec.sets[set_name].system, item.system])) or None
