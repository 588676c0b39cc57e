"""A transformers tokenizer as a vocabulary of bytes."""

import re
from pathlib import Path
from typing import Any

import transformers
from transformers.convert_slow_tokenizer import bytes_to_unicode

from evalkit.disk import read_text
from evalkit.errors import InputError
from evalkit.models.local.vocabulary import Vocabulary
from evalkit.readers.rows import parse_json

_BYTE_OF = {letter: byte for byte, letter in bytes_to_unicode().items()}


def load_tokenizer(folder: Path, trust_remote_code: bool) -> Any:
    transformers.logging.set_verbosity_error()
    if not any(folder.glob("*token*")) and not any(folder.glob("vocab.*")):
        raise InputError(f"{folder} has no tokenizer. Name the model whose tokenizer it uses with 'tokenizer'.")
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=trust_remote_code)
    except Exception as error:
        raise InputError(f"Cannot load the tokenizer in {folder}: {explain(error)}") from None
    # Multimodal models keep their template in this file, which transformers reads only for a processor.
    if not tokenizer.chat_template and (path := folder / "chat_template.json").is_file():
        settings = parse_json(read_text(path), path)
        template = settings.get("chat_template") if isinstance(settings, dict) else None
        if not isinstance(template, str):
            raise InputError(f'{path} must hold {{"chat_template": "..."}}. Mend it or remove it.')
        tokenizer.chat_template = template
    return tokenizer


def explain(error: Exception) -> str:
    if "trust_remote_code" in str(error):
        return "it needs its own code. If you trust that code, set 'trust_remote_code: true'."
    return f"{type(error).__name__}: {' '.join(str(error).split())[:400]}"


class TokenizerVocabulary(Vocabulary):
    def __init__(self, tokenizer: Any, stop_ids: frozenset[int]) -> None:
        self._tokenizer = tokenizer
        self._added = {token: added.content for token, added in tokenizer.added_tokens_decoder.items()}
        self._pieces: dict[int, bytes] = {}
        decoder = getattr(getattr(tokenizer, "backend_tokenizer", None), "decoder", None)
        self._byte_level = "ByteLevel" in str(decoder)
        self.size = len(tokenizer)
        self.bos, self.eos = tokenizer.bos_token_id, tokenizer.eos_token_id
        self.adds_bos = self.bos is not None and tokenizer.encode("a")[:1] == [self.bos]
        self.stop_ids = stop_ids | ({self.eos} if self.eos is not None else set())
        self.control_tokens = [added.content for added in tokenizer.added_tokens_decoder.values() if added.special]
        self.named_tokens = dict(tokenizer.special_tokens_map)
        template = tokenizer.chat_template
        self.chat_template = template.get("default") if isinstance(template, dict) else template
        if not self.adds_bos:
            # llama.cpp gives Gemma 4 a BOS whatever its files say.
            is_gemma_4 = tokenizer.bos_token == "<bos>" and "<|turn>" in self.control_tokens
            self.adds_bos = self.bos_inferred = is_gemma_4

    def encode(self, text: str, controls: bool = False) -> list[int]:
        tokens: list[int] = self._tokenizer.encode(text, add_special_tokens=False, split_special_tokens=not controls)
        return tokens

    def piece(self, token: int) -> bytes:
        if token not in self._pieces:
            self._pieces[token] = self._spell(token)
        return self._pieces[token]

    def _spell(self, token: int) -> bytes:
        name = self._added.get(token) or self._tokenizer.convert_ids_to_tokens(token)
        if name is None:
            # A row of the embedding matrix that has no token.
            return f"<unused{token}>".encode()
        if self._byte_level:
            as_bytes = token not in self._added and set(name) <= _BYTE_OF.keys()
            return bytes(map(_BYTE_OF.__getitem__, name)) if as_bytes else str(name).encode()
        if byte := re.fullmatch(r"<0x([0-9A-F]{2})>", name):
            return bytes.fromhex(byte[1])
        return str(name).replace("▁", " ").encode()
