"""The plain batched way, for a model that cannot be packed: rows padded on the left, over the model's own cache."""

from typing import Any

import torch

from evalkit.models.hf.torch_runtime import TorchRuntime
from evalkit.models.local.runtime import Chunk, Logits
from evalkit.models.local.vocabulary import Vocabulary

# With these many tokens to read, a batch takes no more sequences.
_BATCH_TOKENS = 8192


class PaddedRuntime(TorchRuntime):
    static = True

    def __init__(self, model: Any, vocabulary: Vocabulary, context: int | None, slots: int) -> None:
        super().__init__(model, vocabulary, context, slots)
        self.step_tokens = _BATCH_TOKENS
        names = ("cache", "cache_params", "past_key_values")
        self._cache_name = next((name for name in names if name in self._accepted), "cache")
        self._cache: Any = None
        # The slot in each row of the batch, and which of the rows' places hold a token.
        self._rows: list[int] = []
        self._mask = self.tensor([])
        # Each slot's tokens, for a model that gives no cache back and so must read them all again.
        self._tokens: dict[int, list[int]] = {}

    def forward(self, chunks: list[Chunk]) -> Logits:
        for chunk in chunks:
            self._tokens[chunk.slot] = self._tokens.get(chunk.slot, [])[: chunk.start] + chunk.tokens
        slots = [chunk.slot for chunk in chunks]
        cache = self._cache if all(chunk.start for chunk in chunks) else None
        # A pass that fails leaves it half changed.
        self._cache = None
        with self.running():
            if cache is not None:
                if slots != self._rows:
                    kept = self.tensor([self._rows.index(slot) for slot in slots])
                    cache.reorder_cache(kept)
                    self._mask = self._mask[kept]
                tokens = self.tensor([chunk.tokens for chunk in chunks])
                self._mask = torch.cat([self._mask, torch.ones_like(tokens)], dim=1)
            else:
                rows = [self._tokens[slot] for slot in slots]
                longest = max(map(len, rows))
                tokens = self.tensor([[0] * (longest - len(row)) + row for row in rows])
                self._mask = self.tensor([[0] * (longest - len(row)) + [1] * len(row) for row in rows])
            width = tokens.shape[1]
            positions = (self._mask.cumsum(1) - 1).clamp(min=0)[:, -width:]
            wanted = [(row, place) for row, chunk in enumerate(chunks) for place in range(width - chunk.outputs, width)]
            inputs = {"input_ids": tokens, "attention_mask": self._mask, "use_cache": True, self._cache_name: cache}
            logits, output = self.call_model(wanted, positions, **inputs)
        self._cache, self._rows = output.get(self._cache_name), slots
        return logits

    def rewind(self, slot: int, length: int) -> int:
        return 0

    def copy(self, source: int, target: int, length: int) -> int:
        return 0
