"""Keeping a reasoning trace apart from the answer."""

import re

_MARKERS = {"<think>": "</think>", "<|channel>thought": "<channel|>", "[THINK]": "[/THINK]"}
_CLOSED_UNOPENED = re.compile(r"^</think>\s*\n(?=.*\S)", re.M)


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
    # Where a server's template opens the trace, only its end is in the reply.
    closed = _CLOSED_UNOPENED.search(text)
    if closed and not any(mark in text[: closed.start()] for mark in ("<think>", "```")):
        return text[closed.end() :].lstrip(), text[: closed.start()].strip()
    return text, ""
