"""A transformers model's identity, device and precision."""

import sys
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

from evalkit.errors import InputError, require
from evalkit.models.hf import Spec
from evalkit.models.hf.checkpoint import Checkpoint, find_checkpoint
from evalkit.models.hf.fixes import HF_FIXES
from evalkit.models.hf.precision import choose_dtype
from evalkit.models.local.backend import Local
from evalkit.models.local.runtime import Runtime
from evalkit.models.local.vocabulary import Vocabulary
from evalkit.models.local.weights import file_hash


class Transformers(Local):
    spec: Spec

    engine_fixes = HF_FIXES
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
        return self.spec.dtype or choose_dtype(self.checkpoint, self.device, self.spec.quantization)

    @property
    def quantization(self) -> str | None:
        """What really runs: weights that were saved quantised stay as they are."""
        asked, stored = self.spec.quantization, self.checkpoint.quantization
        if asked and stored and asked != stored:
            raise InputError(
                f"{self.spec.model} has weights that are already quantised as {stored}, so it cannot run as {asked}. "
                "Remove 'quantization', or name the unquantised model."
            )
        return stored or asked

    def recall(self, fingerprint: dict[str, Any]) -> None:
        if "dtype" in fingerprint:
            self.dtype = fingerprint["dtype"]

    def identify(self) -> dict[str, Any]:
        if self.quantization in ("nf4", "fp4", "int8"):
            require("hf", "bitsandbytes")
        if self.checkpoint.adapters:
            require("hf", "peft")
        return self.checkpoint.hashes(self.spec.trust_remote_code) | {
            "engine": f"transformers {version('transformers')}",
            "dtype": self.dtype,
            "quantization": self.quantization,
            "loader": self.loader and [file_hash(self.loader[0]), self.loader[1]],
            "remote_code": self.spec.trust_remote_code,
        }

    def version_1_fingerprint(self) -> dict[str, Any]:
        return self.fingerprint() | self.checkpoint.hashes(own_code=True) | {"quantization": self.spec.quantization}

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
        from evalkit.models.hf.loading import check_embeddings, compute_in, explained, load_model
        from evalkit.models.hf.runtimes import choose_runtime
        from evalkit.models.hf.vocabulary import TokenizerVocabulary

        model, tokenizer = load_model(self.checkpoint.base, self.spec, self.dtype, self.device, self.loader)
        vocabulary = TokenizerVocabulary(tokenizer, self.checkpoint.stop_ids) if tokenizer else self.load_vocabulary()
        if self.checkpoint.quantization in ("nf4", "fp4"):
            compute_in(model, self.dtype)
        if self.checkpoint.adapters:
            from evalkit.models.hf.adapters import add_adapters

            add_adapters(model, self.checkpoint.adapters, vocabulary.size)
        check_embeddings(model, vocabulary)
        # Choosing runs the model for the first time.
        with explained(self.spec.model):
            return choose_runtime(model.eval(), vocabulary, self.spec.context, self.workspace.batch_size)

    def close(self) -> None:
        super().close()
        if torch := sys.modules.get("torch"):
            torch.cuda.empty_cache()
