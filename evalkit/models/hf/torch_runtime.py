"""What both ways of running a transformers model share."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from evalkit.models.hf.rotary import short_length
from evalkit.models.hf.signatures import parameters
from evalkit.models.local.runtime import Floats, Logits, Runtime
from evalkit.models.local.vocabulary import Vocabulary

# cuDNN's attention builds a plan for each new shape, and here every pass has a new shape.
_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
# Only CUDA's allocator has an error of its own. These are Linux's, Windows', MPS's and cuBLAS's words.
_OUT_OF_MEMORY = re.compile(
    r"allocate memory|not enough memory|out of memory|bad.alloc|_ALLOC_FAILED|Invalid buffer size"
)


class TorchRuntime(Runtime):
    def __init__(self, model: Any, vocabulary: Vocabulary, context: int | None, slots: int) -> None:
        self.model = model
        self.vocabulary = vocabulary
        self.context = context or getattr(model.config.get_text_config(), "max_position_embeddings", None) or 2048
        self.slots = self.batch_size = slots
        self.short_length = short_length(model)
        # An offloaded model says that it is on "meta".
        self.device = torch.device("cpu") if model.device.type == "meta" else model.device
        self.step_tokens = 512 if self.device.type == "cpu" else 4096
        self._accepted = parameters(model.forward)

    @contextmanager
    def running(self, short_of: type[MemoryError] = MemoryError) -> Iterator[None]:
        try:
            with torch.inference_mode(), sdpa_kernel(_KERNELS):
                yield
        except RuntimeError as error:
            if isinstance(error, torch.OutOfMemoryError) or _OUT_OF_MEMORY.search(str(error)):
                raise short_of from None
            raise

    def tensor(self, values: list[Any]) -> torch.Tensor:
        return torch.tensor(values, dtype=torch.long, device=self.device)

    def call_model(self, wanted: list[tuple[int, int]], positions: torch.Tensor, **inputs: Any) -> tuple[Logits, Any]:
        """The logits of the wanted rows and columns alone, and the model's whole output.

        They are picked as they enter the last layer. `logits_to_keep` would be moved to the first of several GPUs,
        and knows no rows. An index in main memory works on any device.
        """
        rows, columns = torch.tensor(wanted or [(0, 0)]).T
        picked = []

        def pick(head: Any, arguments: tuple[torch.Tensor, ...]) -> tuple[torch.Tensor]:
            picked.append(True)
            return (arguments[0][rows, columns][None],)

        if "position_ids" in self._accepted:
            inputs["position_ids"] = positions
        with (self.model.get_output_embeddings() or torch.nn.Identity()).register_forward_pre_hook(pick):
            output = self.model(**inputs)
        values = (output.logits[0] if picked else output.logits[rows, columns]).float()
        return Logits(values.numpy()) if values.is_cpu else _DeviceLogits(values), output

    def close(self) -> None:
        vars(self).clear()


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
