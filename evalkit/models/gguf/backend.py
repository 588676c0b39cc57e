"""Finding a GGUF's files, and its identity."""

import re
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

from evalkit.errors import InputError, some
from evalkit.models.gguf import Spec
from evalkit.models.local.backend import Local
from evalkit.models.local.runtime import Runtime
from evalkit.models.local.vocabulary import Vocabulary
from evalkit.models.local.weights import download, file_hash, is_hub_id

_SPLIT = re.compile(r"-\d{5}-of-(\d{5})\.gguf$")


class Gguf(Local):
    spec: Spec

    @cached_property
    def files(self) -> list[Path]:
        """The file, or all the parts of a split one."""
        path = self.workspace.path(self.spec.target)
        repo, _, quant = self.spec.target.partition(":")
        if not path.is_file():
            if not (quant and is_hub_id(repo)):
                raise InputError(f"{path} is not a file. For the hub, write gguf:OWNER/REPO:Q4_K_M.")
            path = self._download(repo, quant)
        if not (split := _SPLIT.search(path.name)):
            return [path]
        stem, count = path.name[: split.start()], split[1]
        parts = [path.with_name(f"{stem}-{number:05}-of-{count}.gguf") for number in range(1, int(count) + 1)]
        if lacking := [part.name for part in parts if not part.is_file()]:
            raise InputError(f"{path} is one part of a split model, and {some(lacking)} is not beside it.")
        return parts

    def _download(self, repo: str, quant: str) -> Path:
        any_case = "".join(f"[{letter.lower()}{letter.upper()}]" for letter in quant)
        patterns = [f"*[-._]{any_case}{ending}.gguf" for ending in ("", "-?????-of-?????")]
        folder = download(repo, self.spec.revision, patterns, self.workspace)
        found = {path for pattern in patterns for path in folder.rglob(pattern) if "mmproj" not in path.name}
        models = {_SPLIT.sub("", path.name): path for path in sorted(found)}
        if len(models) != 1:
            have = f"several: {some(models)}" if models else "none"
            raise InputError(f"{repo} must have one GGUF file whose name ends in {quant}, but it has {have}.")
        return models.popitem()[1]

    def identify(self) -> dict[str, Any]:
        weights = [file_hash(path) for path in self.files]
        return {"engine": f"llama-cpp-python {version('llama-cpp-python')}", "weights": weights}

    def load_vocabulary(self) -> Vocabulary:
        from evalkit.models.gguf.model import Model

        return Model(self.files[0], gpu_layers=0, vocabulary_only=True)

    def load_runtime(self) -> Runtime:
        from evalkit.models.gguf.model import Model
        from evalkit.models.gguf.runtime import LlamaRuntime

        return LlamaRuntime(
            Model(self.files[0], self.spec.gpu_layers),
            self.spec.context,
            self.workspace.batch_size,
            self.spec.gpu_layers,
        )
