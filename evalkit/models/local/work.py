"""A request as a local engine does it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from evalkit.calls import Failure, Result
from evalkit.models.local.scheduler import Sequence
from evalkit.models.local.vocabulary import Vocabulary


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
    if vocabulary.bos is not None:
        return vocabulary.bos
    if vocabulary.eos is not None:
        return vocabulary.eos
    return 0


def windows(
    tokens: list[int], first: int, size: int, overlap: bool, bos: int | None
) -> Iterator[tuple[list[int], int]]:
    """Cut the tokens into windows, so that each token from `first` on is predicted exactly once.

    Yields each window's tokens, and the position in it of the first token to predict.
    """
    stride = size // 2 if overlap else size
    done = first
    while done < len(tokens):
        end = min(len(tokens), max(size + 1, done + stride))
        start = max(0, end - size - 1)
        window = tokens[start:end]
        if start and bos is not None:
            window[0] = bos
        yield window, done - start
        done = end
