"""The prompt sets and rubrics that ship with evalkit."""

from pathlib import Path

from evalkit.disk import from_folder
from evalkit.errors import InputError, suggest
from evalkit.readers.yaml_file import read_yaml

_PACKAGE = Path(__file__).parent.parent
# A wheel carries the checkout's top-level folders inside the package.
_ROOT = _PACKAGE / "builtin" if (_PACKAGE / "builtin").is_dir() else _PACKAGE.parent


def prompt_sets() -> dict[str, Path]:
    return {f"{path.parent.name}/{path.stem}": path for path in sorted((_ROOT / "prompts").glob("*/*.jsonl"))}


def rubrics() -> dict[str, Path]:
    return {path.stem: path for path in sorted((_ROOT / "rubrics").glob("*.yaml"))}


def prompt_set_version(name: str) -> str:
    return str(read_yaml(_ROOT / "prompts" / "versions.yaml").data[name])


def locate(name: str, folder: Path, builtin: dict[str, Path]) -> Path:
    """A built-in name, or a path from the study's folder."""
    if name in builtin:
        return builtin[name]
    path = from_folder(folder, name)
    if not path.is_file():
        hint = "Paths start from the study file's folder." if path.suffix else suggest(name, builtin)
        raise InputError(f"'{name}' is neither a file nor a built-in name. {hint}")
    return path
