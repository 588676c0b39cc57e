"""What the models of one run have in common, so that it is loaded once."""

import gc
import sys
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any

# The base's, its adapters' and a judge's.
_TOKENIZERS = 3


class Shared:
    """At most one base model's weights, and the tokenizers that were used last."""

    def __init__(self) -> None:
        self.keeps_weights = False
        self.base_key: Hashable = None
        self.base: Any = None
        self._tokenizers: dict[Hashable, Any] = {}

    def __reduce__(self) -> tuple[type[Shared], tuple[()]]:
        """Another process starts with nothing."""
        return Shared, ()

    @contextmanager
    def keeping_weights(self) -> Iterator[None]:
        self.keeps_weights = True
        try:
            yield
        finally:
            self.keeps_weights = False
            self._tokenizers.clear()
            self.free_base()

    def make_room_for(self, base_key: Hashable) -> None:
        if base_key != self.base_key:
            self.free_base()

    def free_base(self) -> None:
        if self.base is not None:
            self.base = self.base_key = None
            free_unused_weights()

    def tokenizer(self, key: Hashable, load: Callable[[], Any]) -> Any:
        found = self._tokenizers[key] = self._tokenizers.pop(key, None) or load()
        if len(self._tokenizers) > _TOKENIZERS:
            del self._tokenizers[next(iter(self._tokenizers))]
        return found


def free_unused_weights() -> None:
    gc.collect()
    if torch := sys.modules.get("torch"):
        torch.cuda.empty_cache()
