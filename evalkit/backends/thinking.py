"""Keeping a reasoning trace apart from the answer."""

_MARKERS = {"<think>": "</think>", "<|channel>thought": "<channel|>", "[THINK]": "[/THINK]"}


def left_open(prompt: str) -> str:
    """The marker with which a chat template has already opened the trace, if any."""
    return next((opening for opening in _MARKERS if prompt.rstrip().endswith(opening)), "")


def split_reasoning(text: str) -> tuple[str, str]:
    """The answer and the trace. A trace that never closes leaves no answer."""
    start = text.lstrip()
    for opening, closing in _MARKERS.items():
        if start.startswith(opening):
            reasoning, _, answer = start.removeprefix(opening).partition(closing)
            return answer.lstrip(), reasoning.strip()
    return text, ""
