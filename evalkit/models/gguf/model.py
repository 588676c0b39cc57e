"""A loaded GGUF file and its vocabulary. llama-cpp-python's own wrapper loses bytes, so this uses the C API."""

import ctypes
import os
import weakref
from collections import deque
from pathlib import Path

from evalkit.errors import InputError
from evalkit.models.gguf.library import llama
from evalkit.models.local.vocabulary import Vocabulary

_ERROR_LEVEL = 4
_errors: deque[str] = deque(maxlen=3)


def _keep_errors(level: int, text: bytes, _: object) -> None:
    if level == _ERROR_LEVEL:
        _errors.append(text.decode(errors="replace").strip())


_LOGGER = llama.llama_log_callback(_keep_errors)


def silence() -> None:
    llama.llama_log_set(_LOGGER, None)


class Model(Vocabulary):
    is_llama_cpp = True

    def __init__(self, path: Path, gpu_layers: int, vocabulary_only: bool = False) -> None:
        silence()
        llama.llama_backend_init()
        _errors.clear()
        params = llama.llama_model_default_params()
        params.n_gpu_layers, params.vocab_only = gpu_layers, vocabulary_only
        self.handle = llama.llama_model_load_from_file(os.fsencode(path), params)
        if not self.handle:
            raise InputError(f"llama.cpp cannot load {path}: {next(iter(_errors), 'it is not a GGUF model')}")
        self.free = weakref.finalize(self, llama.llama_model_free, self.handle)
        self._vocab = vocab = llama.llama_model_get_vocab(self.handle)
        self._pieces: dict[int, bytes] = {}

        self.size = llama.llama_vocab_n_tokens(vocab)
        named = {"bos_token": llama.llama_vocab_bos(vocab), "eos_token": llama.llama_vocab_eos(vocab)}
        self.bos, self.eos = (token if token >= 0 else None for token in named.values())
        self.adds_bos = llama.llama_vocab_get_add_bos(vocab)
        self.named_tokens = {name: self._text(token) for name, token in named.items() if token >= 0}
        controls = [token for token in range(self.size) if llama.llama_vocab_is_control(vocab, token)]
        self.control_tokens = [self._text(token) for token in controls]
        self.stop_ids = frozenset(token for token in range(self.size) if llama.llama_vocab_is_eog(vocab, token))
        template = llama.llama_model_chat_template(self.handle, None)
        self.chat_template = template.decode() if template else None

    def encode(self, text: str, controls: bool = False) -> list[int]:
        spelt = text.encode()
        # A space can become the three bytes of U+2581.
        tokens = (llama.llama_token * (3 * len(spelt) + 8))()
        count = llama.llama_tokenize(self._vocab, spelt, len(spelt), tokens, len(tokens), False, controls)
        return list(tokens[:count])

    def piece(self, token: int) -> bytes:
        if token not in self._pieces:
            size = -llama.llama_token_to_piece(self._vocab, token, None, 0, 0, True)
            buffer = ctypes.create_string_buffer(size)
            llama.llama_token_to_piece(self._vocab, token, buffer, size, 0, True)
            # llama.cpp spells an unused token as nothing, which would hide it from the detectors.
            self._pieces[token] = buffer.raw[:size] or llama.llama_vocab_get_text(self._vocab, token)
        return self._pieces[token]

    def _text(self, token: int) -> str:
        return self.piece(token).decode(errors="replace")
