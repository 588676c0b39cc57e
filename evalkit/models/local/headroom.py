"""How much to run at once: less after memory has run out, and more again once it has held for a while."""

import logging

from evalkit.errors import Stopped
from evalkit.models.local.runtime import CacheFull, Chunk, Runtime

_FEWEST_TOKENS = 16
# Passes without a failure before the first try at full size. Each failure doubles the wait.
_FIRST_PATIENCE = 64

log = logging.getLogger(__name__)


class Headroom:
    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self.slots = runtime.batch_size
        self._step_tokens = runtime.step_tokens
        self._patience = _FIRST_PATIENCE
        self._passes = 0

    def shrink(self, error: type[MemoryError], chunks: list[Chunk]) -> None:
        """A pass that reads a lot needs a smaller step. Only a full cache needs fewer sequences."""
        runtime, tokens = self.runtime, sum(len(chunk.tokens) for chunk in chunks)
        self._passes = 0
        if error is not CacheFull and not runtime.static and tokens > max(_FEWEST_TOKENS, len(chunks)):
            runtime.step_tokens = max(_FEWEST_TOKENS, tokens // 2)
        elif runtime.slots > 1:
            self.slots = max(1, runtime.slots * 2 // 3)
            log.info(f"Short of memory: going on with {self.slots} sequences at a time.")
        else:
            raise Stopped("Out of memory even for one sequence. Use a smaller model, a quantization or shorter input.")

    def note_success(self) -> None:
        runtime = self.runtime
        if self.slots == runtime.batch_size and runtime.step_tokens == self._step_tokens:
            return
        self._passes += 1
        if self._passes >= self._patience:
            self.slots, runtime.step_tokens = runtime.batch_size, self._step_tokens
            self._passes, self._patience = 0, 2 * self._patience
