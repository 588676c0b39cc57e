"""A request as a local engine does it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from evalkit.calls import Failure, Result
from evalkit.models.local.runtime import Vocabulary
from evalkit.models.local.scheduler import Sequence


@dataclass(frozen=True)
class Work:
    sequences: list[Sequence]
    # Called once they have all finished.
    result: Callable[[], Result]


NOT_FINITE = Failure("the model's logits are not finite. Its weights are damaged, or its dtype is too narrow")


def overflow(needed: int, context: int) -> Work:
    failure = Failure(f"the input of {needed} tokens does not fit the context of {context}", "overflow")
    return Work([], lambda: failure)


def first_token(vocabulary: Vocabulary) -> int:
    """What a text with no context follows."""
    return next((token for token in (vocabulary.bos, vocabulary.eos) if token is not None), 0)


def windows(
    tokens: list[int], first: int, size: int, overlap: bool, bos: int | None
) -> Iterator[tuple[list[int], int]]:
    """Windows that between them predict each token from `first` on once: their tokens, and the first to predict."""
    done = first
    while done < len(tokens):
        end = min(len(tokens), max(size + 1, done + (size // 2 if overlap else size)))
        start = max(0, end - size - 1)
        window = tokens[start:end]
        if start and overlap and bos is not None:
            window[0] = bos
        yield window, done - start
        done = end
