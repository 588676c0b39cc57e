"""Serving calls from the user's own model, through a twin that the runtime is free to change."""

import copy
import logging
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
import transformers

from evalkit.errors import InputError, Stopped, suggest
from evalkit.models.hf.loading import check_embeddings, explained
from evalkit.models.hf.runtimes import choose_runtime
from evalkit.models.hf.vocabulary import TokenizerVocabulary
from evalkit.models.local.backend import Local
from evalkit.models.local.runtime import Runtime
from evalkit.models.local.vocabulary import Vocabulary
from evalkit.models.memory import Spec
from evalkit.models.memory.hashing import model_hash, tokenizer_hash
from evalkit.models.memory.twin import has_users_code, twin_of

log = logging.getLogger(__name__)


class InMemory(Local):
    spec: Spec

    @property
    def files(self) -> list[Path]:
        return []

    @cached_property
    def _model(self) -> Any:
        """Without the wrappers of PEFT, `compile` or DDP. PEFT's adapters are in the layers themselves."""
        given, name = self.spec.held[0], self.spec.model
        for module in given.modules() if isinstance(given, torch.nn.Module) else ():
            configs = getattr(module, "peft_config", {}).values()
            if any(map(_needs_wrapper, configs)):
                raise InputError(f"{name} has a kind of adapter that evalkit cannot run. Pass a function instead.")
            if isinstance(module, transformers.PreTrainedModel) and module.can_generate():
                if module.config.is_encoder_decoder:
                    raise InputError(f"{name} is an encoder-decoder model. Pass a function that generates with it.")
                if any(weight.is_meta for weight in module.parameters()):
                    raise InputError(f"{name} has weights that are offloaded. Save it, and name its folder with hf:.")
                return module
        raise InputError(f"{name} must be (model, tokenizer), with a transformers model that generates text.")

    @cached_property
    def _tokenizer(self) -> Any:
        """A copy, because encoding resets a tokenizer's padding and truncation."""
        given = self.spec.held[1]
        # A multimodal model's processor holds its tokenizer, and perhaps the only template.
        tokenizer = given.tokenizer if isinstance(given, transformers.ProcessorMixin) else given
        if not isinstance(tokenizer, transformers.PreTrainedTokenizerBase):
            raise InputError(f"{self.spec.model} must be (model, tokenizer), not (model, {type(given).__name__}).")
        tokenizer = copy.deepcopy(tokenizer)
        tokenizer.chat_template = tokenizer.chat_template or given.chat_template
        return tokenizer

    def _twin(self) -> Any:
        twin = twin_of(self._model)
        layers = [module for module in twin.modules() if hasattr(type(module), "disable_adapters")]
        layers = [layer for layer in layers if not isinstance(layer, transformers.PreTrainedModel)]
        if self.spec.adapters is not None:
            _choose_adapters(layers, self.spec.adapters, list(getattr(twin, "peft_config", ())))
        chosen = self.spec.adapters is not None
        # PEFT would unmerge them, in the weights that the twin shares.
        if any(getattr(layer, "merged", False) and (chosen or layer.disable_adapters) for layer in layers):
            raise InputError(f"{self.spec.model} has an adapter merged into its weights. Call unmerge_adapter() first.")
        return twin

    def _state(self, twin: Any) -> dict[str, Any]:
        return {"weights": model_hash(twin), "stop_ids": sorted(_stop_ids(twin))}

    def identify(self) -> dict[str, Any]:
        if has_users_code(model := self._model):
            log.warning(
                f"{self.spec.model} runs without the hooks or the 'forward' that were added to it. "
                "If they change its replies, pass a function instead."
            )
        quantization = getattr(model.config, "quantization_config", None)
        method = getattr(quantization, "quantization_method", None)
        return self._state(self._twin()) | {
            "engine": f"transformers {version('transformers')}",
            "tokenizer": tokenizer_hash(self._tokenizer),
            "dtype": str(model.dtype).removeprefix("torch."),
            "quantization": method and method().removeprefix("llm_"),
        }

    def load_vocabulary(self) -> Vocabulary:
        return TokenizerVocabulary(self._tokenizer, _stop_ids(self._model))

    def load_runtime(self) -> Runtime:
        twin, vocabulary = self._twin(), self.load_vocabulary()
        # A function among the arms has had its turn since the model was hashed.
        if not self._state(twin).items() <= self.fingerprint().items():
            raise Stopped(f"{self.spec.model} changed during the run, so nothing was asked of it.")
        check_embeddings(twin, vocabulary)
        with explained(self.spec.model):
            return choose_runtime(twin, vocabulary, self.spec.context, self.workspace.batch_size)

    def close(self) -> None:
        super().close()
        torch.cuda.empty_cache()


def _needs_wrapper(config: Any) -> bool:
    """These adapters do part of their work in PeftModel's own `forward`."""
    by_tokens = getattr(config, "alora_invocation_tokens", None)
    return bool(config.is_prompt_learning or by_tokens or config.peft_type in ("XLORA", "POLY"))


def _choose_adapters(layers: list[Any], wanted: tuple[str, ...], known: list[str]) -> None:
    if not known:
        raise InputError("'adapters' chooses among a PEFT model's adapters, and this model has none. Remove it.")
    for name in wanted:
        if name not in known:
            raise InputError(f"the model has no adapter '{name}'. {suggest(name, known)}")
    for layer in layers:
        layer.enable_adapters(bool(wanted))
        if wanted:
            # A layer that is saved whole accepts only the adapters that it has.
            layer.set_adapter([name for name in wanted if name in getattr(layer, "_adapters", wanted)])


def _stop_ids(model: Any) -> frozenset[int]:
    stops: set[int] = set()
    for settings in (model.config, model.generation_config):
        ids = getattr(settings, "eos_token_id", None)
        stops.update(ids if isinstance(ids, list | tuple) else [] if ids is None else [ids])
    return frozenset(stops)
