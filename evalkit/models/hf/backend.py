"""A transformers model's identity, device and precision."""

import sys
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

from evalkit.errors import InputError, require
from evalkit.models.hf import Spec
from evalkit.models.hf.checkpoint import Checkpoint, find_checkpoint
from evalkit.models.local.backend import Local
from evalkit.models.local.machine import memory
from evalkit.models.local.runtime import Runtime
from evalkit.models.local.vocabulary import Vocabulary
from evalkit.models.local.weights import file_hash


class Transformers(Local):
    spec: Spec

    _vocabulary: Vocabulary | None = None

    @cached_property
    def checkpoint(self) -> Checkpoint:
        return find_checkpoint(self.spec, self.workspace)

    @property
    def files(self) -> list[Path]:
        return self.checkpoint.weight_files

    @cached_property
    def loader(self) -> tuple[Path, str] | None:
        if self.spec.loader is None:
            return None
        file, _, function = self.spec.loader.rpartition(":")
        if not (function.isidentifier() and self.workspace.path(file).is_file()):
            raise InputError(f"'loader' must be FILE.py:FUNCTION, for a file that exists, not '{self.spec.loader}'.")
        return self.workspace.path(file), function

    @cached_property
    def device(self) -> str:
        import torch

        accelerator = torch.accelerator.current_accelerator(check_available=True)
        device = self.spec.device or (accelerator.type if accelerator else "cpu")
        if device.partition(":")[0] not in ("cpu", accelerator and accelerator.type):
            raise InputError(f"this machine has no device '{device}'. Remove 'device' to use the best one.")
        return device

    @cached_property
    def dtype(self) -> str:
        """On a CPU, float32 where it fits: it is fast there, and its greedy text does not depend on the batch."""
        import torch

        if self.spec.dtype:
            return self.spec.dtype
        stored = self.checkpoint.dtype
        if self.device == "cpu":
            as_float32 = sum(file.stat().st_size for file in self.files) * (1 if stored == "float32" else 2)
            return "float32" if self.spec.quantization or as_float32 < memory() // 2 else "bfloat16"
        if self.device.startswith("cuda") and not torch.cuda.is_bf16_supported(including_emulation=False):
            return "float16"
        return "bfloat16"

    def identify(self) -> dict[str, Any]:
        if self.spec.quantization:
            require("hf", "bitsandbytes")
        if self.checkpoint.adapters:
            require("hf", "peft")
        return self.checkpoint.hashes(self.spec.trust_remote_code) | {
            "engine": f"transformers {version('transformers')}",
            "dtype": self.dtype,
            "quantization": self.spec.quantization,
            "loader": self.loader and [file_hash(self.loader[0]), self.loader[1]],
            "remote_code": self.spec.trust_remote_code,
        }

    def version_1_fingerprint(self) -> dict[str, Any]:
        return self.fingerprint() | self.checkpoint.hashes(own_code=True)

    def identity_files(self) -> list[Path]:
        loader = [self.loader[0]] if self.loader else []
        return [*self.files, *self.checkpoint.setting_files(self.spec.trust_remote_code), *loader]

    def check(self, chat: bool) -> None:
        # A loader may bring its own tokenizer.
        if not self.spec.loader:
            super().check(chat)

    def load_vocabulary(self) -> Vocabulary:
        from evalkit.models.hf.vocabulary import TokenizerVocabulary, load_tokenizer

        if self._vocabulary is None:
            checkpoint = vars(self).get("checkpoint") or find_checkpoint(self.spec, self.workspace, weights=False)
            tokenizer = load_tokenizer(checkpoint.tokenizer, self.spec.trust_remote_code)
            self._vocabulary = TokenizerVocabulary(tokenizer, checkpoint.stop_ids)
        return self._vocabulary

    def load_runtime(self) -> Runtime:
        from evalkit.models.hf.loading import add_adapters, explained, load_model
        from evalkit.models.hf.runtimes import choose_runtime
        from evalkit.models.hf.vocabulary import TokenizerVocabulary

        model, tokenizer = load_model(self.checkpoint.base, self.spec, self.dtype, self.device, self.loader)
        vocabulary = TokenizerVocabulary(tokenizer, self.checkpoint.stop_ids) if tokenizer else self.load_vocabulary()
        model = add_adapters(model, self.checkpoint.adapters, vocabulary)
        # Choosing runs the model for the first time.
        with explained(self.spec.model):
            return choose_runtime(model.eval(), vocabulary, self.spec.context, self.workspace.batch_size)

    def close(self) -> None:
        super().close()
        if torch := sys.modules.get("torch"):
            torch.cuda.empty_cache()
