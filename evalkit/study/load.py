"""Reading a study file and all that it points to. A mistake gets one message, with its place and its fix."""

import os
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from evalkit.disk import from_folder
from evalkit.errors import InputError, suggest
from evalkit.models.registry import ALL_OPTIONS
from evalkit.models.spec import LOGISTICS
from evalkit.readers.minimal_pairs import read_minimal_pairs
from evalkit.readers.samples import read_sample
from evalkit.readers.yaml_file import Document, Location, read_yaml
from evalkit.study import authors, builtin
from evalkit.study.hub import is_on_hub, read_hub_prompts
from evalkit.study.prompts import balanced, has_kinds, read_prompts, without_kinds
from evalkit.study.review_words import ReviewWords
from evalkit.study.rubric import Criterion, Rubric
from evalkit.study.spec import AUTO, Pairs, PromptSet, SetSpec, Settings, Study, StudySpec, Suites
from evalkit.text import digest

# A study file, or the same as a dict, whose paths then start from the working directory.
StudyLike = str | os.PathLike[str] | Mapping[str, Any]


def study_document(study: StudyLike) -> Document:
    return Document(Path("study"), dict(study), {}) if isinstance(study, Mapping) else read_yaml(Path(study))


def document_or_name(study: StudyLike) -> Document | str:
    """What is no file, and is not named like one, is the name of a stored run."""
    if isinstance(study, Mapping) or Path(study).is_file() or Path(study).suffix in (".yaml", ".yml"):
        return study_document(study)
    return str(study)


def study_name(document: Document) -> str:
    if not isinstance(document.data, dict):
        raise InputError(f"{document.path} is not a study. 'evalkit init' writes one to start from.")
    return str(document.data.get("name") or document.path.stem)


def _spec(document: Document) -> StudySpec:
    return validate(
        StudySpec.model_validate, replace(document, data={"name": study_name(document)} | _stated(document.data))
    )


def review_words(document: Document) -> dict[str, ReviewWords]:
    return _spec(document).review_words


def changes(document: Document, recorded: Study, locations: str) -> list[str]:
    """The keys in which a study file is not the study that was run. The files that it names may be gone by now."""
    ignored: Any = {"batch_size": True, "arms": {"__all__": LOGISTICS}, "judge": {"__all__": LOGISTICS}}
    spec = _with_suite_language(_spec(document), recorded.sets)
    now, then = (
        spec.public().model_dump(exclude=ignored),
        (recorded.written or recorded.spec).model_dump(exclude=ignored),
    )
    if changed := [key for key in now if now[key] != then[key]]:
        return changed
    if digest(spec.private_locations()) != locations:
        return ["paths or addresses"]
    with suppress(InputError):
        for name, prompts in recorded.sets.items():
            is_file = not (prompts.version or is_on_hub(spec.sets[name].prompts))
            items = _prompt_set(document, name, spec.sets[name]).items if is_file else prompts.items
            # A run from before kinds were read has none, whatever its file held.
            if has_kinds(items) and not has_kinds(prompts.items):
                items = without_kinds(items)
            if tuple(item for item in items if item not in recorded.set_aside) != prompts.items:
                return ["prompts"]
    return []


def load_study(document: Document) -> Study:
    spec = _spec(document)
    _check_arms_named(document, spec)
    for index, judge in enumerate(spec.judge):
        with located(document, ("judge", index)):
            if not judge.can.judge or judge.system:
                raise InputError("a judge is a model with no 'system' of its own. Put your instructions in a rubric.")
            if judge in spec.judge[:index]:
                raise InputError(f"{judge.model} is on the panel twice.")
    with located(document, ("samples",)):
        folder = document.path.parent
        samples = {lang: read_sample(from_folder(folder, file), lang)[lang] for lang, file in spec.samples.items()}
    with located(document, ("minimal_pairs",)):
        pairs = {lang: read_minimal_pairs(from_folder(folder, file)) for lang, file in spec.minimal_pairs.items()}
    sets = {name: _prompt_set(document, name, entry) for name, entry in spec.sets.items()}
    return Study(spec=_with_suite_language(spec, sets), sets=sets, samples=samples, minimal_pairs=pairs)


def _check_arms_named(document: Document, spec: StudySpec) -> None:
    def check(location: Location, names: Iterable[str | None], known: Collection[str]) -> None:
        for arm in names:
            if arm is not None and arm not in known:
                with located(document, location):
                    where = " in this set" if arm in spec.arms else ""
                    raise InputError(f"there is no arm '{arm}'{where}. {suggest(arm, known)}")

    def check_pairs(location: Location, pairs: Pairs, known: Collection[str]) -> None:
        check(location, chain(*pairs), known)
        if len(set(map(frozenset, pairs))) < len(pairs):
            with located(document, location):
                raise InputError("a pair is there twice. Its order only says from whose side it is shown.")

    check(("baseline",), [spec.baseline], spec.arms)
    check_pairs(("pairs",), spec.pairs, spec.arms)
    for name, entry in spec.sets.items():
        check(("sets", name, "arms"), entry.arms, spec.arms)
        check_pairs(("sets", name, "pairs"), entry.pairs, entry.arms or spec.arms)


def _with_suite_language(spec: StudySpec, sets: Mapping[str, PromptSet]) -> StudySpec:
    """For `tasks: auto`, it is the one that a set mostly asks for, and English only if no set asks for another."""
    if AUTO not in spec.suites.tasks or spec.suites.lang:
        return spec
    asked = [Counter(turn.lang for item in prompts.items for turn in item.turns) for prompts in sets.values()]
    found = [lang for counts in asked for lang, _ in counts.most_common(1) if lang]
    lang = min(found, key=lambda lang: lang == "en", default=None)
    return spec.model_copy(update={"suites": spec.suites.model_copy(update={"lang": lang})})


def on_command_line(written: Any) -> Document:
    """What a command's flags say, to be checked as the same lines in a file would be."""
    return Document(Path("command line"), written, {})


@contextmanager
def located(document: Document, location: Location) -> Iterator[None]:
    """Put the study's line and key in front of a message."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{_place(document, location)}: {error.message}", error.server_said) from None


def _place(document: Document, location: Location) -> str:
    keys = ".".join(part for part in location if isinstance(part, str) and part != "[key]")
    return f"{document.where(location)} ({keys})" if keys else document.where(location)


def _prompt_set(document: Document, name: str, entry: SetSpec) -> PromptSet:
    folder, sets = document.path.parent, builtin.prompt_sets()
    if is_on_hub(entry.prompts):
        with located(document, ("sets", name, "prompts")):
            found = read_hub_prompts(entry.prompts, entry.lang)
        items, written_by = found.items, found.written_by
    else:
        with located(document, ("sets", name, "prompts")):
            path = builtin.locate(entry.prompts, folder, sets)
        items = read_prompts(path, entry.lang)
        written_by = authors.BUILT_IN if entry.prompts in sets else authors.of_file(path)
    if entry.only_lang:
        items = tuple(item for item in items if all(turn.lang == entry.lang for turn in item.turns))
        if not (entry.lang and items):
            with located(document, ("sets", name, "only_lang")):
                raise InputError("give the set a 'lang' that some of its prompts ask for.")
    items = balanced(items, entry.limit)
    usual = "chat" if any(len(item.turns) > 1 for item in items) else "single"
    with located(document, ("sets", name, "rubric")):
        path = builtin.locate(entry.rubric or usual, folder, builtin.rubrics())
    version = builtin.prompt_set_version(entry.prompts) if entry.prompts in sets else None
    return PromptSet.model_construct(items=items, rubric=read_rubric(path), version=version, written_by=written_by)


def read_rubric(path: Path) -> Rubric:
    document = read_yaml(path)
    criteria = document.data.get("criteria") if isinstance(document.data, dict) else None
    for name, borrowed in criteria.items() if isinstance(criteria, dict) else ():
        if isinstance(borrowed, str):
            source, _, criterion = borrowed.partition(".")
            known = read_rubric(builtin.rubrics()[source]).criteria if source in builtin.rubrics() else {}
            if criterion not in known:
                with located(document, ("criteria", name)):
                    raise InputError("give it a 'question' and 'levels', or name a built-in one such as single.task.")
            document.data["criteria"][name] = known[criterion]
    return validate(Rubric.model_validate, document)


def _stated(value: Any) -> Any:
    """A key with nothing after it is as good as left out, unless it names an arm or a set."""
    if isinstance(value, dict):
        return {
            key: {name: _stated(entry) for name, entry in child.items()}
            if key in ("arms", "sets") and isinstance(child, dict)
            else _stated(child)
            for key, child in value.items()
            if child is not None
        }
    return value


def validate[Valid](check: Callable[[Any], Valid], document: Document) -> Valid:
    try:
        return check(document.data)
    except ValidationError as invalid:
        # A misspelt key also makes the right one missing; the misspelling is the cause.
        error = min(invalid.errors(), key=lambda error: error["type"] != "extra_forbidden")
    location = error["loc"]
    match error["type"]:
        case "extra_forbidden":
            problem = _unknown_key(location)
        case "missing":
            problem = f"add '{location[-1]}'."
        case "value_error":
            problem = f"{error['ctx']['error']}."
        case "model_type" | "dict_type":
            problem = "expected lines of the form 'key: value' under it."
        case "too_short":
            problem = "it is empty. Add an entry."
        case _:
            problem = f"{error['msg'].replace('Input should', 'must')}, not {error['input']!r}."
    raise InputError(f"{_place(document, location)}: {problem}")


def _unknown_key(location: Location) -> str:
    key = str(location[-1])
    match location[:-1]:
        case ("sets", _, "settings"):
            known = list(Settings.model_fields)
        case ("sets", _):
            known = list(SetSpec.model_fields)
        case ("arms" | "judge", _):
            known = ALL_OPTIONS
        case ("suites",):
            known = list(Suites.model_fields)
        case ("review_words", _):
            known = list(ReviewWords.model_fields)
        case ("criteria", _):
            known = list(Criterion.model_fields)
        case _:
            return f"unknown key. {suggest(key, [*StudySpec.model_fields, *Rubric.model_fields])}"
    if key in Settings.model_fields or key == "settings":
        return "unknown key here. Settings are the same for every arm: put them under a set's 'settings'."
    return f"unknown key. {suggest(key, known)}"
