"""Prompts from a data set on the Hugging Face hub: `hf:OWNER/DATASET[/FOLDER or FILE][@REVISION]`."""

import json
import logging
import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from evalkit.disk import read_text
from evalkit.errors import InputError, require, some
from evalkit.language.codes import language_name
from evalkit.render.numbers import plural
from evalkit.study.naming import codes_of, names_for
from evalkit.study.prompts import Item, read_prompts
from evalkit.study.public import AYA, PUBLIC_SETS, public_set

if TYPE_CHECKING:
    from pandas import DataFrame

_SOURCE = re.compile(r"hf:(\w[\w.-]*/\w[\w.-]*)((?:/\w[\w.=-]*)*)/?(?:@([\w./-]+))?")
# In order of choice. A training split is read only if it is named, since a model may have seen it.
_SPLITS = ("test", "validation", "valid", "val", "dev", "eval")
_SUFFIXES = (".parquet", ".jsonl", ".json", ".csv", ".tsv")
_LANGUAGE_COLUMNS = ("language_code", "lang", "language")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class HubPrompts:
    items: tuple[Item, ...]
    written_by: str


@dataclass(frozen=True)
class _Source:
    repo: str
    part: str
    revision: str | None


def is_on_hub(written: str) -> bool:
    return written.startswith("hf:")


def read_hub_prompts(written: str, lang: str | None) -> HubPrompts:
    if not (found := _SOURCE.fullmatch(written)):
        raise InputError(f"write a data set as hf:OWNER/DATASET, or hf:OWNER/DATASET/FOLDER@REVISION, not '{written}'.")
    source = _Source(found[1], found[2].strip("/"), found[3])
    if source.repo == AYA and not source.part and lang and (best := public_set(lang)):
        source = replace(source, part=best.folder)
    snapshot, files = _held_out_files(source)
    chosen = [snapshot / file for file in _one_part(source, files, lang)]
    with tempfile.TemporaryDirectory() as folder:
        # Filtered before it is read, since other languages' rows can repeat its ids.
        path = Path(folder) / f"{source.repo.partition('/')[2]}.jsonl"
        _in_language(_table(chosen), source, lang).to_json(path, orient="records", lines=True, date_format="iso")
        try:
            items = read_prompts(path, lang)
        except InputError as error:
            raise InputError(error.message.replace(str(path), written)) from None
    known = {(AYA, one.folder): one.written_by for one in PUBLIC_SETS}
    who = known.get((source.repo, source.part), "see its card for who wrote them")
    return HubPrompts(items, f"from {source.repo} at {snapshot.name[:8]}: {who}")


def _held_out_files(source: _Source) -> tuple[Path, list[PurePosixPath]]:
    under = f"{source.part}/" if source.part else ""
    choices = [
        [f"{under}{before}{split}{after}{suffix}" for before in ("", "*[-_/.]") for after in ("", "[-_/.]*")]
        for split in _SPLITS
        for suffix in _SUFFIXES
    ]
    if source.part.endswith(_SUFFIXES):
        choices = [[source.part]]
    snapshot = _download(source, [pattern for patterns in choices for pattern in patterns])
    present = sorted(path.relative_to(snapshot).as_posix() for path in snapshot.rglob("*") if path.is_file())
    for patterns in choices:
        if files := [PurePosixPath(name) for name in present if any(fnmatchcase(name, one) for one in patterns)]:
            return snapshot, files
    raise InputError(
        f"{source.repo} has no test or validation file{f' at {source.part}' if source.part else ''}. "
        f"Name the file to read, as in hf:{source.repo}/data/prompts.jsonl."
    )


def _download(source: _Source, patterns: list[str]) -> Path:
    require("hf", "huggingface_hub")
    import httpx2
    from huggingface_hub import snapshot_download

    try:
        return Path(
            snapshot_download(source.repo, repo_type="dataset", revision=source.revision, allow_patterns=patterns)
        )
    except (OSError, ValueError, httpx2.HTTPError) as error:
        raise InputError(
            f"the hub did not give the data set {source.repo} ({type(error).__name__}). Check its name and your "
            "connection; a private or gated one needs HF_TOKEN. A file of your own, or one that 'evalkit prompts' "
            "writes, needs no hub."
        ) from None


def _one_part(source: _Source, files: list[PurePosixPath], lang: str | None) -> list[PurePosixPath]:
    """Each folder is a set of its own, often for one language. Two are never mixed on a guess."""
    folders = sorted({file.parent for file in files})
    if len(folders) > 1 and lang:
        names = names_for(lang, {name for folder in folders for name in folder.parts if name not in _SPLITS})
        folders = [folder for folder in folders if set(folder.parts) & set(names)] or folders
    if len(folders) > 1:
        raise InputError(f"{source.repo} has the parts {some(folders)}. Name one: hf:{source.repo}/{folders[0]}")
    return [file for file in files if file.parent == folders[0]]


def _table(files: Sequence[Path]) -> DataFrame:
    import pandas as pd

    tables = []
    for file in files:
        try:
            if file.suffix == ".parquet":
                require("parquet", "pyarrow")
                tables.append(pd.read_parquet(file))
            elif file.suffix in (".csv", ".tsv"):
                separator = "," if file.suffix == ".csv" else "\t"
                tables.append(pd.read_csv(file, sep=separator, dtype=str, keep_default_na=False))
            else:
                # Many a .json file on the hub has a row on each line.
                text = read_text(file).strip()
                lines = filter(str.strip, text.split("\n"))
                rows = json.loads(text) if text.startswith("[") else list(map(json.loads, lines))
                tables.append(pd.DataFrame(rows, dtype=object))
        except ValueError as error:
            raise InputError(f"the data set's {file.name} cannot be read: {str(error).splitlines()[0]}") from None
    return pd.concat(tables, ignore_index=True)


def _in_language(table: DataFrame, source: _Source, lang: str | None) -> DataFrame:
    columns = [name for name in _LANGUAGE_COLUMNS if name in table]
    if not (columns and lang):
        return table
    names = table[columns[0]].fillna("").astype(str)
    if "script" in table:
        names = (names + "_" + table["script"].fillna("").astype(str)).str.rstrip("_")
    if not (wanted := names_for(lang, names.unique())):
        raise InputError(f"{source.repo} has no prompts in {language_name(lang)}. It has {some(names.unique())}.")
    if len(unknown := names[~names.isin(codes_of(names.unique()))]):
        written = some(f"'{name}'" for name in unknown.unique())
        log.warning(f"Left out of {source.repo}, as naming no language: {plural(len(unknown), 'row')} ({written}).")
    return table[names.isin(wanted)].drop(columns=[*columns, "script"], errors="ignore")
