"""Checking the arguments of Python functions, as click checks a command's."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from evalkit.errors import InputError
from evalkit.language.codes import language_code
from evalkit.readers.lists import as_file
from evalkit.study.load import on_command_line
from evalkit.study.spec import Study
from evalkit.study.written_models import Written

PathLike = str | os.PathLike[str]
# A path, or the rows themselves: a list, a Hugging Face dataset or a DataFrame.
Rows = Any

_GIVEN = "given in Python"


def language(written: str | None) -> str | None:
    try:
        return None if written is None else language_code(str(written))
    except ValueError as error:
        raise InputError(f"lang: {error}.") from None


def check_counts(**counts: int | None) -> None:
    for name, count in counts.items():
        if count is not None and not (type(count) is int and count >= 1):
            raise InputError(f"'{name}' must be a whole number, 1 or more.")


def named_by_text(models: Any, what: str) -> list[Written]:
    """None, one or several models, each a string or a dict with options."""
    listed = [] if models is None else list(models) if isinstance(models, list | tuple) else [models]
    for model in listed:
        if not isinstance(model.get("model") if isinstance(model, dict) else model, str):
            raise InputError(f"{what} must be named, as in 'hf:OWNER/REPO', and cannot be a {type(model).__name__}.")
    return listed


def is_path(rows: Rows) -> bool:
    return isinstance(rows, str | os.PathLike)


@contextmanager
def source_of(rows: Rows, name: str) -> Iterator[str | None]:
    """The rows as a flag would name them."""
    if rows is None or is_path(rows):
        yield rows and os.fspath(rows)
    else:
        with as_file(rows, name) as path:
            yield str(path)


@contextmanager
def in_arguments() -> Iterator[None]:
    """A message that would place a mistake on the command line places it in the call."""
    try:
        yield
    except InputError as error:
        message = error.message.replace(str(on_command_line(None).path), "arguments", 1)
        raise InputError(message, error.server_said) from None


def without_source(study: Study, rows: Rows, source: str | None) -> Study:
    """A run keeps its prompts, so those given as rows need no file."""
    if rows is None or is_path(rows):
        return study
    specs, sets = dict(study.spec.sets), dict(study.sets)
    for name, entry in study.spec.sets.items():
        if entry.prompts == source:
            specs[name] = entry.model_copy(update={"prompts": _GIVEN})
            sets[name] = sets[name].model_copy(update={"written_by": _GIVEN})
    return study.model_copy(update={"spec": study.spec.model_copy(update={"sets": specs}), "sets": sets})
