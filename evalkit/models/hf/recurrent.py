"""Recurrent and convolutional layers (Mamba, gated delta nets, LFM2) in a packed row.

Each runs its own code, on transformers' own cache, once for each run of neighbouring slots whose chunks have one shape.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from transformers.cache_utils import Cache, LinearAttentionLayer

from evalkit.models.hf.delta_rule import step_in_place
from evalkit.models.hf.signatures import parameters
from evalkit.models.hf.step import RUNNING
from evalkit.models.local.runtime import Chunk

_KINDS = ("conv_states", "recurrent_states")
# By layer and kind.
States = dict[tuple[int, str], torch.Tensor]


def find_mixers(model: Any) -> list[Any]:
    """Each of these layers starts with a short convolution, and keeps its state in the cache."""
    return [
        module
        for module in model.modules()
        if any(isinstance(child, torch.nn.Conv1d) for child in module.children())
        and hasattr(module, "layer_idx")
        and "cache" in parameters(module.forward)
    ]


class RecurrentStates:
    """A row of every layer's state for each slot."""

    def __init__(self, mixers: list[Any]) -> None:
        self.tensors: States = {}
        self.rows = 0
        # Some layers read their state only for a single token, and silently start afresh on more.
        self._one_at_a_time: bool | None = None
        for mixer in mixers:
            mixer.forward = partial(self._forward, mixer.forward, mixer.layer_idx)
            step_in_place(mixer)

    def bytes_per_slot(self) -> int:
        return sum(tensor[0].nbytes for tensor in self.tensors.values() if tensor.is_cpu)

    def reserve(self, rows: int) -> None:
        self.rows = rows
        for name, old in self.tensors.items():
            if len(old) != rows:
                new = old.new_zeros(rows, *old.shape[1:])
                new[: len(old)] = old[:rows]
                self.tensors[name] = new

    def of(self, slot: int) -> States:
        return {name: tensor[slot] for name, tensor in self.tensors.items()}

    def restore(self, slot: int, states: States) -> None:
        for name, state in states.items():
            self.tensors[name][slot] = state

    def _forward(self, forward: Callable[..., Any], layer: int, /, *args: Any, **options: Any) -> Any:
        if (step := RUNNING.get()) is None:
            return forward(*args, **options)
        row: torch.Tensor = args[0] if args else options["hidden_states"]
        outputs, place = [], 0
        for run in _runs(step.chunks):
            tokens = len(run) * len(run[0].tokens)
            hidden = row[0, place : place + tokens].reshape(len(run), -1, row.shape[-1])
            slots = slice(run[0].slot, run[-1].slot + 1)
            if run[0].start == 0:
                output = self._call(forward, layer, hidden, slots, {})
            else:
                output = self._go_on(forward, layer, hidden, slots)
            outputs.append(output.flatten(0, 1))
            place += tokens
        return torch.cat(outputs)[None]

    def _go_on(self, forward: Callable[..., Any], layer: int, hidden: torch.Tensor, slots: slice) -> torch.Tensor:
        held = {kind: self.tensors[layer, kind][slots] for kind in _KINDS if (layer, kind) in self.tensors}
        if hidden.shape[1] > 1 and self._one_at_a_time is None:
            self._one_at_a_time = not _reads_every_state(forward, layer, hidden, held)
        pieces = hidden.split(1, dim=1) if self._one_at_a_time else [hidden]  # type: ignore[no-untyped-call]
        return torch.cat([self._call(forward, layer, piece, slots, held) for piece in pieces], dim=1)

    def _call(
        self, forward: Callable[..., Any], layer: int, hidden: torch.Tensor, slots: slice, held: dict[str, torch.Tensor]
    ) -> torch.Tensor:
        cache = _cache(layer, held)
        output: torch.Tensor = forward(hidden, cache=cache)
        for kind in _KINDS:
            # A state that was handed in is updated where it lies.
            if (state := getattr(cache.layers[layer], kind)[0]) is not None and state is not held.get(kind):
                if (layer, kind) not in self.tensors:
                    self.tensors[layer, kind] = state.new_zeros(self.rows, *state.shape[1:])
                self.tensors[layer, kind][slots] = state
        return output


def _runs(chunks: list[Chunk]) -> Iterator[list[Chunk]]:
    run = [chunks[0]]
    for chunk in chunks[1:]:
        last = run[-1]
        if (chunk.slot, len(chunk.tokens), chunk.start == 0) != (last.slot + 1, len(last.tokens), last.start == 0):
            yield run
            run = []
        run.append(chunk)
    yield run


def _cache(layer: int, held: dict[str, torch.Tensor]) -> Any:
    states = LinearAttentionLayer()
    for kind, tensor in held.items():
        getattr(states, kind)[0], getattr(states, f"is_{kind}_initialized")[0] = tensor, True
        states.has_previous_state[0] = True
    if held:
        states.conv_kernel_size[0] = held["conv_states"].shape[-1]
    return Cache(layers=[states] * (layer + 1))


def _reads_every_state(
    forward: Callable[..., Any], layer: int, hidden: torch.Tensor, held: dict[str, torch.Tensor]
) -> bool:
    """A state that is read spreads its NaNs to the output."""
    for spoilt in held:
        trial = {kind: torch.full_like(state, torch.nan if kind == spoilt else 0) for kind, state in held.items()}
        if not forward(hidden, cache=_cache(layer, trial)).isnan().any():
            return False
    return True
