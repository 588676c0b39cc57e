"""The ways in which text marks a reasoning trace, whether a model has just written it or a file holds it."""

import re

_MARKERS = {
    "<think>": "</think>",
    "<|channel>thought": "<channel|>",
    "[THINK]": "[/THINK]",
    "<|START_THINKING|>": "<|END_THINKING|>",
}
# Cohere's models wrap the answer too.
START_RESPONSE, END_RESPONSE = "<|START_RESPONSE|>", "<|END_RESPONSE|>"
# Harmony, the format of gpt-oss, makes a reply of several messages, each in a channel.
CHANNEL = "<|channel|>"
_HARMONY_START = re.compile(r"(<\|start\|>assistant)?<\|channel\|>")
_HARMONY_END = re.compile(r"<\|(?:end|return|call|start)\|>")
# Harmony as it looks when decoded without its special tokens. The second form was cut off before its answer.
_BARE_ANALYSIS = re.compile(r"analysis(\S.*?)assistantfinal(.*)|analysis((?:We|The user|User) .*)", re.S)
# A tag that starts a line, follows a sentence or touches a word. One that is quoted, or stands among words, is prose.
_CLOSED_UNOPENED = re.compile(r"""(?:^|(?<=[.!?…।։。]) ?|(?<=[^\s`"'“‘«(\[]))(?:</think>|<\|END_THINKING\|>)""", re.M)


def left_open(prompt: str) -> str:
    """The marker with which a chat template has already opened the trace, if any."""
    return next((opening for opening in _MARKERS if prompt.rstrip().endswith(opening)), "")


def split_reasoning(text: str) -> tuple[str, str]:
    """The answer and the trace. A trace that never closes leaves no answer."""
    start = text.lstrip()
    if _HARMONY_START.match(start):
        return _split_channels(start)
    if bare := _BARE_ANALYSIS.match(start):
        return (bare[2] or "").lstrip(), (bare[1] or bare[3]).strip()
    answer, reasoning = _split_trace(text)
    return _unwrapped(answer), reasoning


def _split_trace(text: str) -> tuple[str, str]:
    start = text.lstrip()
    for opening, closing in _MARKERS.items():
        if start.startswith(opening):
            reasoning, _, answer = start.removeprefix(opening).partition(closing)
            return answer.lstrip(), reasoning.strip()
    # Where a server's template opens the trace, only its end is in the reply.
    # The pattern is slow to find nothing.
    if ("</think>" in text or "<|END_THINKING|>" in text) and (closed := _CLOSED_UNOPENED.search(text)):
        reasoning, answer = text[: closed.start()], text[closed.end() :]
        if answer.strip() and not any(mark in reasoning for mark in ("<think>", "```")):
            return answer.lstrip(), reasoning.strip()
    return text, ""


def _split_channels(text: str) -> tuple[str, str]:
    answers, traces = [], []
    for message in _HARMONY_END.split(text):
        header, _, content = message.partition("<|message|>")
        if f"{CHANNEL}final" in header:
            answers.append(content.strip())
        elif content:
            traces.append(content.strip())
    return "\n\n".join(answers), "\n\n".join(traces)


def _unwrapped(answer: str) -> str:
    """Either marker may be absent: a template can write the first, and the token limit cut the second."""
    if answer.lstrip().startswith(START_RESPONSE):
        answer = answer.lstrip().removeprefix(START_RESPONSE).lstrip()
    if answer.rstrip().endswith(END_RESPONSE):
        answer = answer.rstrip().removesuffix(END_RESPONSE)
    return answer
