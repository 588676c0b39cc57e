"""Running a transformers model: packed where its attention allows that, and otherwise one sequence at a time."""

import inspect
import logging
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import torch
import transformers
from torch.nn.attention import SDPBackend, sdpa_kernel

from evalkit.models.hf.attention import NAME, KvCache, Step, Unsupported, packed_attention
from evalkit.models.local.machine import release_freed_memory
from evalkit.models.local.runtime import Chunk, Floats, Logits, Runtime
from evalkit.models.local.vocabulary import Vocabulary

SLOTS = 64
# cuDNN's attention builds a plan for each new shape, and here every pass has a new shape.
_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]

log = logging.getLogger(__name__)
transformers.AttentionInterface.register(NAME, packed_attention)


def choose_runtime(model: Any, vocabulary: Vocabulary, context: int | None, batch_size: int | None) -> Runtime:
    plain = PlainRuntime(model, vocabulary, context)
    if not _can_pack(model, plain):
        log.info(f"{type(model).__name__} has layers that cannot be packed, so it runs one sequence at a time.")
        return plain
    if model.device.type == "cpu" and model.dtype == torch.float32 and platform.machine() in ("x86_64", "AMD64"):
        _use_onednn(model)
    return PackedRuntime(model, vocabulary, context, batch_size or SLOTS)


class _TorchRuntime(Runtime):
    def __init__(self, model: Any, vocabulary: Vocabulary, context: int | None, slots: int = 1) -> None:
        self.model = model
        self.vocabulary = vocabulary
        self.context = context or getattr(model.config.get_text_config(), "max_position_embeddings", None) or 2048
        self.slots = self.batch_size = slots
        self.step_tokens = 512 if model.device.type == "cpu" else 4096

    @contextmanager
    def _running(self) -> Iterator[None]:
        try:
            with torch.inference_mode(), sdpa_kernel(_KERNELS):
                yield
        except RuntimeError as error:
            if isinstance(error, torch.OutOfMemoryError) or "allocate memory" in str(error):
                raise MemoryError from None
            raise

    def _tensor(self, values: list[Any]) -> torch.Tensor:
        return torch.tensor(values, dtype=torch.long, device=self.model.device)

    def close(self) -> None:
        vars(self).clear()


class PackedRuntime(_TorchRuntime):
    @cached_property
    def cache(self) -> KvCache:
        return KvCache()

    def forward(self, chunks: list[Chunk]) -> Logits:
        wanted: list[int] = []
        tokens: list[int] = []
        for chunk in chunks:
            tokens += chunk.tokens
            wanted += range(len(tokens) - chunk.outputs, len(tokens))
        with self._running():
            self.cache.reserve(chunks[-1].slot + 1, max(c.start + len(c.tokens) for c in chunks), self.slots)
            step = Step(chunks, self.cache, self.model.device)
            output = self.model(
                input_ids=self._tensor([tokens]),
                position_ids=step.positions[None],
                use_cache=False,
                logits_to_keep=self._tensor(wanted or [0]),
                evalkit_step=step,
            )
            return _logits(output.logits[0])

    def rewind(self, slot: int, length: int) -> int:
        return length

    def copy(self, source: int, target: int, length: int) -> int:
        try:
            with self._running():
                self.cache.reserve(target + 1, length, self.slots)
        except MemoryError:
            return 0
        self.cache.copy(source, target, length)
        return length


class PlainRuntime(_TorchRuntime):
    """For recurrent layers, attention sinks, custom code and the like: the model keeps its own cache."""

    _cache: Any = None
    _length = 0

    def forward(self, chunks: list[Chunk]) -> Logits:
        (chunk,) = chunks
        accepted = inspect.signature(self.model.forward).parameters
        name = next((name for name in ("cache", "cache_params", "past_key_values") if name in accepted), "cache")
        cache, self._cache, self._length = self._cache, None, 0
        # Some recurrent layers can add only one token at a time to a state.
        one_by_one = cache is not None and getattr(self.model, "_is_stateful", False)
        rows: list[torch.Tensor] = []
        with self._running():
            for tokens in [[token] for token in chunk.tokens] if one_by_one else [chunk.tokens]:
                keep = {"logits_to_keep": max(1, chunk.outputs)} if "logits_to_keep" in accepted else {}
                output = self.model(input_ids=self._tensor([tokens]), use_cache=True, **{name: cache}, **keep)
                cache = getattr(output, name)
                rows = [*rows, output.logits[0]][-max(1, chunk.outputs) :]
            self._cache, self._length = cache, chunk.start + len(chunk.tokens)
            return _logits(torch.cat(rows)[-max(1, chunk.outputs) :])

    def rewind(self, slot: int, length: int) -> int:
        if length != self._length or not length:
            self._cache, self._length = None, 0
        return self._length

    def copy(self, source: int, target: int, length: int) -> int:
        return self.rewind(target, length)


def _can_pack(model: Any, plain: PlainRuntime) -> bool:
    """Switch the model to packed attention if that gives the same logits as its own."""
    config = model.config.get_text_config()
    layers = set(getattr(config, "layer_types", None) or ())
    # These rotate by the longest sequence in the batch.
    by_length = any(kind in str(getattr(config, "rope_parameters", "")) for kind in ("'dynamic'", "'longrope'"))
    if by_length or layers - {"full_attention", "sliding_attention"} or getattr(model, "_is_stateful", False):
        return False
    if not getattr(model, "_supports_attention_backend", False):
        return False
    probe = plain.vocabulary.encode("One, two, three, four, five, six.")[:8]
    expected = plain.forward([Chunk(0, 0, probe, 1)]).row(0).copy()
    plain.rewind(0, 0)
    original = model.config._attn_implementation
    model.set_attn_implementation(NAME)
    packed = PackedRuntime(model, plain.vocabulary, plain.context, 2)
    try:
        packed.forward([Chunk(0, 0, probe[::-1], 0), Chunk(1, 0, probe[:-1], 0)])
        found = packed.forward([Chunk(0, len(probe), probe[:1], 0), Chunk(1, len(probe) - 1, probe[-1:], 1)]).row(0)
        exact = model.dtype == torch.float32 and not getattr(model, "is_quantized", False)
        same = (found - expected).std() <= (1e-3 if exact else 0.25) * expected.std()
        if same and ("sliding_attention" not in layers or any(packed.cache.windows)):
            return True
    except (Unsupported, TypeError):
        pass
    model.set_attn_implementation(original)
    return False


class _OneDnnLinear(torch.nn.Linear):
    """torch's default float32 product runs at under half of oneDNN's speed on AMD processors."""

    repack = True

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        # On first use, so that a weight which the model only ever reads directly stays readable.
        if self.repack:
            packed = torch.ops.mkldnn._reorder_linear_weight(self.weight.detach(), SLOTS)
            self.weight, self.repack = torch.nn.Parameter(packed, requires_grad=False), False
            release_freed_memory()
        output: torch.Tensor = torch.ops.mkldnn._linear_pointwise(input, self.weight, self.bias, "none", [], "")
        return output


def _use_onednn(model: Any) -> None:
    if not hasattr(torch.ops.mkldnn, "_reorder_linear_weight"):
        return
    embeddings = model.get_input_embeddings().weight
    for module in model.modules():
        if type(module) is torch.nn.Linear:
            module.__class__ = _OneDnnLinear
            # A repacked copy of tied embeddings would double them in memory.
            vars(module)["repack"] = module.weight is not embeddings


class _DeviceLogits(Logits):
    @cached_property
    def _on_host(self) -> Any:
        return self.values.cpu().numpy()

    @cached_property
    def _totals(self) -> Any:
        return self.values.logsumexp(-1)

    def row(self, index: int) -> Floats:
        row: Floats = self._on_host[index]
        return row

    def log_probs(self, rows: list[int], tokens: list[int]) -> list[float]:
        values: list[float] = (self.values[rows, tokens] - self._totals[rows]).tolist()
        return values


def _logits(values: torch.Tensor) -> Logits:
    return Logits(values.float().numpy()) if values.device.type == "cpu" else _DeviceLogits(values.float())
