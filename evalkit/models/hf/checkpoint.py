"""The folders that make up a model: base weights, adapters and tokenizer."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evalkit.disk import read_text
from evalkit.errors import InputError, some
from evalkit.models.base import Workspace
from evalkit.models.hf import Spec
from evalkit.models.local.weights import download, file_hash, is_hub_id
from evalkit.readers.rows import parse_json
from evalkit.text import digest

_SETTINGS = ["*.json", "*.jinja", "*.model", "*.tiktoken", "merges.txt", "vocab.txt", "*.py"]
_WEIGHTS = (["model*.safetensors", "adapter_model.safetensors"], ["pytorch_model*.bin", "adapter_model.bin"])
# What transformers and PEFT read. Trainers leave other files beside these, such as metrics, which change no answer.
_READ_BY_TRANSFORMERS = re.compile(
    r"(|generation_|adapter_|tokenizer_|(hf_)?quant\w*_|\w*processor_)config\.json|tokenizer(\.[\d.]+)?\.json"
    r"|(special_tokens_map|added_tokens|vocab|tekken|emoji|chat_template|.*\.index)\.json"
    r"|chat_template\.jinja|.*\.model|.*\.tiktoken|merges\.txt|vocab\.txt"
)
_LARGEST_HEADER = 100_000_000
_NEVER_READ = {
    *("trainer_state.json", "all_results.json", "train_results.json", "eval_results.json"),
    *("MANIFEST.json", "summary.json"),
}


@dataclass(frozen=True)
class Checkpoint:
    base: Path
    adapters: tuple[Path, ...]
    tokenizer: Path

    def hashes(self, own_code: bool) -> dict[str, Any]:
        """A model that runs its `own_code` may read any file of settings in its folder."""

        def folder_hash(folder: Path, weights: list[Path]) -> str:
            return digest({path.name: file_hash(path) for path in _setting_files(folder, own_code) + weights})

        return {
            "weights": folder_hash(self.base, weights_in(self.base)),
            "adapters": [folder_hash(adapter, weights_in(adapter)) for adapter in self.adapters],
            "tokenizer": folder_hash(self.tokenizer, []),
        }

    def setting_files(self, own_code: bool) -> list[Path]:
        folders = {self.base, *self.adapters, self.tokenizer}
        return [path for folder in folders for path in _setting_files(folder, own_code)]

    @property
    def _config(self) -> dict[str, Any]:
        return read_settings(self.base / "config.json")

    @property
    def _text_config(self) -> dict[str, Any]:
        return self._config.get("text_config") or {}

    @property
    def dtype(self) -> str | None:
        return self._config.get("dtype") or self._config.get("torch_dtype")

    @property
    def model_types(self) -> set[str]:
        """The model's own, and that of the text model within it."""
        return {config["model_type"] for config in (self._config, self._text_config) if "model_type" in config}

    def setting(self, name: str) -> Any:
        """Of the text model."""
        return self._text_config.get(name) or self._config.get(name)

    @property
    def ties_embeddings(self) -> bool:
        # transformers 4 left the setting out where it was true.
        name = "tie_word_embeddings"
        said = [config[name] for config in (self._config, self._text_config) if name in config]
        return any(said) or not said

    @property
    def quantization_settings(self) -> dict[str, Any]:
        return self._config.get("quantization_config") or self._text_config.get("quantization_config") or {}

    @property
    def quantization(self) -> str | None:
        """How the weights were quantised before they were saved, if they were."""
        settings = self.quantization_settings
        if settings.get("load_in_4bit"):
            return str(settings.get("bnb_4bit_quant_type", "fp4"))
        return "int8" if settings.get("load_in_8bit") else settings.get("quant_method")

    @property
    def weight_files(self) -> list[Path]:
        return [path for folder in (self.base, *self.adapters) for path in weights_in(folder)]

    @property
    def stop_ids(self) -> frozenset[int]:
        """The ids that end a reply: the only thing that is taken from a model's own generation config."""
        stops: set[int] = set()
        for folder in (self.base, *self.adapters):
            for name in ("config.json", "generation_config.json"):
                ids = read_settings(folder / name).get("eos_token_id")
                stops.update(ids if isinstance(ids, list) else [] if ids is None else [ids])
        return frozenset(stops)


def find_checkpoint(spec: Spec, workspace: Workspace, weights: bool = True) -> Checkpoint:
    base = _folder(spec.target, spec.revision, workspace, weights)
    adapters = [_folder(adapter, None, workspace, weights) for adapter in spec.adapters]
    if _is_adapter(base, spec, weights):
        adapters.insert(0, base)
        base = _base_of(base, spec, workspace, weights)
    if weights and not spec.loader and not ((base / "config.json").exists() and weights_in(base)):
        if steps := checkpoint_steps(base):
            raise InputError(f"{spec.target} is a training folder. Name one of its checkpoints here: {some(steps)}.")
        raise InputError(f"{spec.target} has no config.json with model weights. For a GGUF file, write gguf:.")
    if weights and not spec.loader and read_settings(base / "config.json").get("is_encoder_decoder"):
        raise InputError(
            f"{spec.target} is an encoder-decoder model, and hf: runs only decoder-only ones. "
            "Generate its replies yourself, and name that file as the arm, with file:."
        )
    for adapter_folder in adapters:
        if not (adapter_folder / "adapter_config.json").exists():
            raise InputError(f"{adapter_folder} is not a PEFT adapter: it has no adapter_config.json.")
    if spec.tokenizer:
        tokenizer = _folder(spec.tokenizer, None, workspace, weights=False)
    else:
        tokenizer = next((path for path in reversed(adapters) if (path / "tokenizer_config.json").exists()), base)
    return Checkpoint(base, tuple(adapters), tokenizer)


def checkpoint_steps(folder: Path) -> dict[str, int]:
    """A training folder's checkpoints, the earliest first."""
    found = (re.fullmatch(r"checkpoint-([0-9]+)", path.name) for path in folder.glob("checkpoint-*/"))
    return dict(sorted(((match[0], int(match[1])) for match in found if match), key=lambda entry: entry[1]))


def adapter_settings(folder: Path) -> dict[str, Any]:
    return read_settings(folder / "adapter_config.json")


def tensor_headers(path: Path) -> dict[str, Any]:
    """Each tensor's dtype and shape, by its name. Empty for anything but a sound safetensors file."""
    try:
        with path.open("rb") as file:
            length = int.from_bytes(file.read(8), "little")
            headers = json.loads(file.read(length)) if length < min(path.stat().st_size, _LARGEST_HEADER) else {}
    except OSError, ValueError:
        return {}
    return {name: header for name, header in headers.items() if name != "__metadata__"}


def _is_adapter(folder: Path, spec: Spec, weights: bool) -> bool:
    """Some trainers save the base model's config.json beside an adapter, without the base model's weights."""
    if not adapter_settings(folder):
        return False
    if not (folder / "config.json").exists():
        return True
    files = [*folder.glob("*.safetensors"), *folder.glob("pytorch_model*.bin"), *folder.glob("adapter_model.bin")]
    if not weights and not files:
        # The weights were not downloaded, and only a tokenizer is wanted.
        return not (folder / "tokenizer_config.json").exists()
    # A loader is given such a folder itself.
    return not spec.loader and all(file.name.startswith("adapter_model") for file in files)


def _base_of(adapter: Path, spec: Spec, workspace: Workspace, weights: bool) -> Path:
    settings = adapter_settings(adapter)
    remedy = f"Name the base yourself: {{model: hf:BASE, adapters: [{spec.target}]}}."
    if not (written := settings.get("base_model_name_or_path")):
        raise InputError(f"{spec.target} is an adapter that does not name its base model. {remedy}")
    try:
        return _folder(as_seen_from(adapter, str(written), workspace), settings.get("revision"), workspace, weights)
    except InputError as error:
        cause = f" {error.message}" if is_hub_id(str(written)) else ""
        raise InputError(f"{spec.target} is an adapter for {written}, which was not found.{cause} {remedy}") from None


def as_seen_from(saved_in: Path, written: str, workspace: Workspace) -> str:
    """A trainer records a base's path from where it was started, which is a folder above what it saved."""
    if workspace.path(written).is_dir():
        return written
    above = (folder / written for folder in saved_in.resolve().parents)
    return next((str(path) for path in above if (path / "config.json").is_file()), written)


def _folder(written: str, revision: str | None, workspace: Workspace, weights: bool) -> Path:
    path = workspace.path(written)
    if path.is_dir():
        return path
    if path.exists() or not is_hub_id(written):
        raise InputError(f"{path} is not a folder. hf: takes a model's folder or its hub id, and gguf: a GGUF file.")
    for patterns in _WEIGHTS if weights else [[]]:
        path = download(written, revision, _SETTINGS + patterns, workspace)
        if weights_in(path):
            break
    return path


def weights_in(folder: Path) -> list[Path]:
    kinds = (sorted(path for pattern in patterns for path in folder.glob(pattern)) for patterns in _WEIGHTS)
    return next(filter(None, kinds), sorted(folder.glob("*.safetensors")))


def _setting_files(folder: Path, own_code: bool) -> list[Path]:
    if not own_code:
        return [path for path in folder.iterdir() if _READ_BY_TRANSFORMERS.fullmatch(path.name)]
    return [path for pattern in _SETTINGS for path in folder.glob(pattern) if path.name not in _NEVER_READ]


def read_settings(path: Path) -> dict[str, Any]:
    return dict(parse_json(read_text(path), path)) if path.exists() else {}
