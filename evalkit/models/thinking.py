"""Keeping a model's reasoning trace apart from its answer."""

from dataclasses import replace

from evalkit.calls import Reply, Result
from evalkit.readers.traces import CHANNEL, END_RESPONSE, START_RESPONSE, left_open, split_reasoning

__all__ = ["CHANNEL", "END_RESPONSE", "START_RESPONSE", "left_open", "split_reasoning", "with_trace_apart"]


def with_trace_apart(result: Result) -> Result:
    """A reply that was stored before its markers were known is mended, and not paid for again."""
    if not isinstance(result, Reply) or result.reasoning:
        return result
    answer, reasoning = split_reasoning(result.text)
    return result if answer == result.text else replace(result, text=answer, reasoning=reasoning)
