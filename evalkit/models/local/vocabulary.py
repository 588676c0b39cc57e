"""A model's tokens, whichever engine reads them."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import cached_property


class Vocabulary(ABC):
    size: int
    bos: int | None
    eos: int | None
    adds_bos: bool
    # Whether `adds_bos` is evalkit's conclusion, where the tokenizer itself adds none.
    bos_inferred = False
    # llama.cpp has ways of its own with text, which no conversion can change.
    is_llama_cpp = False
    stop_ids: frozenset[int]
    # The text of each control token, and the names by which templates know some of them.
    control_tokens: Sequence[str]
    named_tokens: dict[str, str]
    chat_template: str | None

    @abstractmethod
    def encode(self, text: str, controls: bool = False) -> list[int]:
        """Tokens, with none added. A control token's text stays text unless `controls` is set."""

    @abstractmethod
    def piece(self, token: int) -> bytes:
        """A token's bytes, also for a control token or a part of a letter."""

    def spell(self, tokens: Iterable[int]) -> bytes:
        return b"".join(map(self.piece, tokens))

    def decode(self, spelt: bytes) -> str:
        """Bad bytes become U+FFFD, where the detectors find them."""
        return spelt.removeprefix(self.dummy_prefix).decode(errors="replace")

    @cached_property
    def dummy_prefix(self) -> bytes:
        """SentencePiece puts a space before every text."""
        return b" " if self.spell(self.encode("a")).startswith(b" ") else b""
