"""Many sequences in one llama.cpp context, each with its own KV stream."""

import ctypes
from typing import Any

import numpy as np

from evalkit.errors import Stopped
from evalkit.models.gguf.library import llama
from evalkit.models.gguf.model import Model
from evalkit.models.local.bookmarks import Bookmarks
from evalkit.models.local.machine import cache_budget, threads
from evalkit.models.local.runtime import CacheFull, Chunk, Logits, Runtime
from evalkit.models.local.scheduler import MAX_OUTPUTS

# More are a little faster, but greedy text then depends more on the batch.
SLOTS = 16
# llama.cpp pads each stream to a multiple of this.
_CELLS = 256
_BATCH = 512


class LlamaRuntime(Runtime):
    def __init__(self, model: Model, context: int | None, batch_size: int | None, gpu_layers: int = 0) -> None:
        self.vocabulary = self._model = model
        self.context = context or llama.llama_model_n_ctx_train(model.handle)
        self.slots = self.batch_size = batch_size or SLOTS
        self.step_tokens = _BATCH
        self.recurrent = llama.llama_model_is_recurrent(model.handle) or llama.llama_model_is_hybrid(model.handle)
        self._bookmarks: Bookmarks[Any] = Bookmarks()
        layers = llama.llama_model_n_layer(model.handle)
        offloaded = (layers if gpu_layers < 0 else min(layers, gpu_layers)) if llama.llama_supports_gpu_offload() else 0
        # A layer's cache lies where the layer does, and a GPU says by itself when it is full.
        self._layers_in_main_memory = layers - offloaded
        self._context: Any = None
        self._batch: Any = None
        self._shape = (0, 0)

    def forward(self, chunks: list[Chunk]) -> Logits:
        self._reserve(max(chunk.start + len(chunk.tokens) for chunk in chunks))
        batch, position = self._batch, ctypes.c_int32()
        llama.llama_batch_ext_clear(batch)
        outputs = 0
        for chunk in chunks:
            for offset, token in enumerate(chunk.tokens):
                index = llama.llama_batch_ext_add_token(batch, chunk.slot, token)
                position.value = chunk.start + offset
                llama.llama_batch_ext_set_pos(batch, index, ctypes.byref(position))
                if offset >= len(chunk.tokens) - chunk.outputs:
                    llama.llama_batch_ext_set_output_logits(batch, index, True)
            outputs += chunk.outputs
            self._bookmarks.lengths.pop(chunk.slot, None)
        status = llama.llama_process(self._context, llama.LLAMA_PROCESS_TYPE_DECODE, batch)
        if status in (1, -2):
            raise MemoryError
        if status:
            raise Stopped(f"llama.cpp failed with status {status}.")
        self._bookmarks.lengths |= {chunk.slot: chunk.start + len(chunk.tokens) for chunk in chunks}
        shape = (outputs, self._model.size)
        return Logits(np.ctypeslib.as_array(llama.llama_get_logits(self._context), shape) if outputs else None)

    def reachable(self, slot: int, length: int) -> int:
        return self._bookmarks.reachable(slot, length) if self.recurrent else length

    def rewind(self, slot: int, length: int) -> int:
        return self.copy(slot, slot, length)

    def copy(self, source: int, target: int, length: int) -> int:
        has_streams = self._shape[0] == self.slots
        length = self.reachable(source, length) if has_streams else 0
        saved = self._bookmarks.move(source, target, length)
        if not has_streams:
            return 0
        # Saved states cost only the cells in use, and unlike llama_memory_seq_cp they take effect at once.
        if length and source != target and saved is None:
            saved = self._save(source)
        memory = llama.llama_get_memory(self._context)
        restored = length and (saved is None or self._restore(target, saved))
        if restored and (self.recurrent or llama.llama_memory_seq_rm(memory, target, length, -1)):
            return length
        llama.llama_memory_seq_rm(memory, target, -1, -1)
        self._bookmarks.move(target, target, 0)
        return 0

    def bookmark(self, slot: int) -> None:
        self._bookmarks.add(slot, self._save(slot))

    def _save(self, slot: int) -> Any:
        state = (ctypes.c_uint8 * llama.llama_state_seq_get_size(self._context, slot))()
        llama.llama_state_seq_get_data(self._context, state, len(state), slot)
        return state

    def _restore(self, slot: int, state: Any) -> bool:
        return bool(llama.llama_state_seq_set_data(self._context, state, len(state), slot))

    def _reserve(self, cells: int) -> None:
        """Grow the streams as they fill: llama.cpp takes all of its memory at once."""
        # A saved state fits only a context with as many streams.
        old_cells = self._shape[1] if self._shape[0] == self.slots else 0
        if cells <= old_cells:
            return
        # A batch cannot be larger than the context.
        cells = -(-max(cells, old_cells * 5 // 4, _BATCH // self.slots + 1) // _CELLS) * _CELLS
        if self.slots > 1 and self.slots * cells * self._cell_bytes() > cache_budget():
            raise CacheFull
        states = [self._save(slot) for slot in range(self.slots) if old_cells]
        self._free()
        if not self._open(self.slots, cells):
            raise CacheFull
        if not all(self._restore(slot, state) for slot, state in enumerate(states)):
            raise Stopped("llama.cpp could not restore its cache.")

    def _cell_bytes(self) -> int:
        handle = self._model.handle
        head = llama.llama_model_n_embd(handle) // max(1, llama.llama_model_n_head(handle))
        return int(4 * self._layers_in_main_memory * llama.llama_model_n_head_kv(handle) * head)

    def _open(self, streams: int, cells: int) -> bool:
        params = llama.llama_context_default_params()
        params.n_ctx, params.n_seq_max, params.kv_unified = streams * cells, streams, False
        params.n_batch = params.n_ubatch = _BATCH
        params.n_outputs_max = MAX_OUTPUTS
        params.n_threads = params.n_threads_batch = threads()
        # With flash attention, greedy text depends on what else is in the batch.
        params.flash_attn_type = llama.LLAMA_FLASH_ATTN_TYPE_DISABLED
        # A sliding window's older cells are needed to go back to a shared prefix.
        params.swa_full = True
        self._context = llama.llama_init_from_model(self._model.handle, params)
        if self._context:
            self._batch, self._shape = llama.llama_batch_ext_init(self._context), (streams, cells)
        return bool(self._context)

    def _free(self) -> None:
        if self._context:
            llama.llama_batch_ext_free(self._batch)
            llama.llama_free(self._context)
        self._context, self._shape = None, (0, 0)

    def close(self) -> None:
        self._free()
        self._model.free()
