"""The folders that make up a model: base weights, adapters and tokenizer."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evalkit.backends.base import Workspace
from evalkit.backends.local.weights import download, file_hash, is_hub_id
from evalkit.errors import InputError
from evalkit.files.io import read_text
from evalkit.files.rows import parse_json
from evalkit.study.models import ModelSpec
from evalkit.text import digest

_SETTINGS = ["*.json", "*.jinja", "*.model", "*.tiktoken", "merges.txt", "vocab.txt", "*.py"]
_WEIGHTS = (["model*.safetensors", "adapter_model.safetensors"], ["pytorch_model*.bin", "adapter_model.bin"])
_TRAINING_STATE = {"trainer_state.json", "all_results.json", "train_results.json", "eval_results.json"}
_OTHER_FILES = {"MANIFEST.json", "summary.json"}


@dataclass(frozen=True)
class Checkpoint:
    base: Path
    adapters: tuple[Path, ...]
    tokenizer: Path

    def hashes(self) -> dict[str, Any]:
        return {
            "weights": _folder_hash(self.base),
            "adapters": [_folder_hash(adapter) for adapter in self.adapters],
            "tokenizer": _folder_hash(self.tokenizer, weights=False),
        }

    @property
    def dtype(self) -> str | None:
        config = _settings(self.base / "config.json")
        return config.get("dtype") or config.get("torch_dtype")

    @property
    def weight_files(self) -> list[Path]:
        return [path for folder in (self.base, *self.adapters) for path in _weight_files(folder)]

    @property
    def stop_ids(self) -> frozenset[int]:
        """The ids that end a reply: the only thing that is taken from a model's own generation config."""
        stops: set[int] = set()
        for folder in (self.base, *self.adapters):
            for name in ("config.json", "generation_config.json"):
                ids = _settings(folder / name).get("eos_token_id")
                stops.update(ids if isinstance(ids, list) else [] if ids is None else [ids])
        return frozenset(stops)


def find_checkpoint(spec: ModelSpec, workspace: Workspace, weights: bool = True) -> Checkpoint:
    base = _folder(spec.target, spec.revision, workspace, weights)
    adapters = [_folder(adapter, None, workspace, weights) for adapter in spec.adapters]
    if not (base / "config.json").exists() and (adapter := _settings(base / "adapter_config.json")):
        adapters.insert(0, base)
        base = _folder(str(adapter.get("base_model_name_or_path")), adapter.get("revision"), workspace, weights)
    if weights and not spec.loader and not ((base / "config.json").exists() and _weight_files(base)):
        raise InputError(f"{spec.target} has no config.json with model weights. For a GGUF file, write gguf:.")
    for adapter_folder in adapters:
        if not (adapter_folder / "adapter_config.json").exists():
            raise InputError(f"{adapter_folder} is not a PEFT adapter: it has no adapter_config.json.")
    if spec.tokenizer:
        tokenizer = _folder(spec.tokenizer, None, workspace, weights=False)
    else:
        tokenizer = next((path for path in reversed(adapters) if (path / "tokenizer_config.json").exists()), base)
    return Checkpoint(base, tuple(adapters), tokenizer)


def _folder(written: str, revision: str | None, workspace: Workspace, weights: bool) -> Path:
    path = workspace.path(written)
    if path.is_dir():
        return path
    if path.exists() or not is_hub_id(written):
        raise InputError(f"{path} is not a folder. hf: takes a model's folder or its hub id, and gguf: a GGUF file.")
    for patterns in _WEIGHTS if weights else [[]]:
        path = download(written, revision, _SETTINGS + patterns, workspace)
        if _weight_files(path):
            break
    return path


def _weight_files(folder: Path) -> list[Path]:
    kinds = (sorted(path for pattern in patterns for path in folder.glob(pattern)) for patterns in _WEIGHTS)
    return next(filter(None, kinds), sorted(folder.glob("*.safetensors")))


def _folder_hash(folder: Path, weights: bool = True) -> str:
    ignored = _TRAINING_STATE | _OTHER_FILES
    files = [path for pattern in _SETTINGS for path in folder.glob(pattern) if path.name not in ignored]
    return digest({path.name: file_hash(path) for path in files + (_weight_files(folder) if weights else [])})


def _settings(path: Path) -> dict[str, Any]:
    return dict(parse_json(read_text(path), path)) if path.exists() else {}
