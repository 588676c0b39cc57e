"""A transformers model's identity, device and precision."""

from collections.abc import Hashable
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

from evalkit.disk import reading
from evalkit.errors import InputError, require
from evalkit.models.hf import Spec
from evalkit.models.hf.checkpoint import Checkpoint, find_checkpoint
from evalkit.models.hf.fixes import HF_FIXES
from evalkit.models.hf.precision import choose_dtype
from evalkit.models.local.backend import Local
from evalkit.models.local.runtime import Runtime
from evalkit.models.local.vocabulary import Vocabulary
from evalkit.models.local.weights import file_hash
from evalkit.text import digest


class Transformers(Local):
    spec: Spec

    engine_fixes = HF_FIXES
    # While it runs on the weights of a shared base: its own modules.
    _borrowed: Any = None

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

        checkpoint = vars(self).get("checkpoint") or self._without_weights
        folder, stop_ids, own_code = checkpoint.tokenizer, checkpoint.stop_ids, self.spec.trust_remote_code
        vocabulary: Vocabulary = self.workspace.shared.tokenizer(
            (_tokenizer_key(folder, own_code), stop_ids, own_code),
            lambda: TokenizerVocabulary(load_tokenizer(folder, own_code), stop_ids),
        )
        return vocabulary

    @cached_property
    def _without_weights(self) -> Checkpoint:
        return find_checkpoint(self.spec, self.workspace, weights=False)

    def base_key(self) -> Hashable:
        settings = [self.fingerprint()[name] for name in ("weights", "dtype", "loader", "remote_code")]
        # A loader that takes no options is refused for an arm that sets one.
        sets_options = bool(self.loader and (self.spec.dtype or self.spec.device))
        return self.checkpoint.base.resolve(), digest(settings), self.device, self.spec.quantization, sets_options

    def load_runtime(self) -> Runtime:
        from evalkit.models.hf.loading import check_embeddings, explained, import_bitsandbytes
        from evalkit.models.hf.runtimes import choose_runtime
        from evalkit.models.hf.vocabulary import TokenizerVocabulary

        if self.checkpoint.adapters or self.quantization or self.loader:
            with explained(self.spec.model):
                import_bitsandbytes()
        model, tokenizer = self._base_model()
        vocabulary = TokenizerVocabulary(tokenizer, self.checkpoint.stop_ids) if tokenizer else self.load_vocabulary()
        if self.checkpoint.adapters:
            from evalkit.models.hf.adapters import add_adapters

            add_adapters(model, self.checkpoint.adapters, vocabulary.size, self._before_change)
        else:
            self._before_change(set())
        check_embeddings(model, vocabulary)
        # Choosing runs the model for the first time.
        with explained(self.spec.model):
            return choose_runtime(model.eval(), vocabulary, self.spec.context, self.workspace.batch_size)

    def _base_model(self) -> tuple[Any, Any]:
        """With its loader's tokenizer, if any. It borrows the run's copy of the weights where that is exact."""
        from evalkit.models.hf.loading import compute_in, load_model
        from evalkit.models.hf.sharing import borrow, leaves_the_base_alone

        shared = self.workspace.shared
        may_share = shared.keeps_weights and self.quantization in (None, "nf4", "fp4", "int8")
        key = self.base_key() if may_share and all(map(leaves_the_base_alone, self.checkpoint.adapters)) else None
        shared.make_room_for(key)
        model, tokenizer = shared.base or load_model(
            self.checkpoint.base, self.spec, self.dtype, self.device, self.loader
        )
        if self.checkpoint.quantization in ("nf4", "fp4"):
            compute_in(model, self.dtype)
        self._borrowed = borrow(model) if key else None
        if self._borrowed is None:
            shared.free_base()
            return model, tokenizer
        shared.base_key, shared.base = key, (model, tokenizer)
        return self._borrowed, tokenizer

    def _before_change(self, layers: set[Any]) -> None:
        from evalkit.models.hf.sharing import has_room, make_writable

        if self._borrowed is not None:
            if not has_room(self._borrowed, layers):
                # Each weight is then freed as soon as it is copied, and the next arm loads the base again.
                self.workspace.shared.free_base()
            make_writable(layers)

    def free_weights(self) -> None:
        if self._borrowed is not None:
            from evalkit.models.hf.sharing import dismantle

            dismantle(self._borrowed)
            self._borrowed = None
        if self.workspace.shared.base is None:
            super().free_weights()

    def close(self) -> None:
        super().close()
        # An adapter that failed to load leaves a model with no runtime.
        if self._borrowed is not None and not self._scheduler:
            self.workspace.shared.free_base()
            self.free_weights()


def _tokenizer_key(folder: Path, own_code: bool) -> str:
    """Equal for the copies that a trainer saves with every checkpoint."""
    with reading(folder):
        files = Checkpoint(folder, (), folder).setting_files(own_code)
    hashes = {path.name: file_hash(path) for path in files if path.name != "adapter_config.json"}
    # An older kind of tokenizer can keep its vocabulary under any name.
    is_whole = "tokenizer.json" in hashes or "tokenizer.model" in hashes
    return digest(hashes, "" if is_whole else str(folder))
