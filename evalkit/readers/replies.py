"""Files of replies: ours, and those that benchmarks and training tools save."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from evalkit.readers.columns import Columns, Row
from evalkit.readers.fields import ID_NAMES, LANG_NAMES, MESSAGES_NAMES, content_text, row_language, said_by
from evalkit.readers.reply_layouts import EITHER_NAMES, MODELS_NAMES, adapt_reply
from evalkit.readers.rows import read_rows
from evalkit.readers.traces import split_reasoning
from evalkit.text import ends_mid_letter

__all__ = ["ReplyRow", "read_replies", "row_language"]

_REPLIES = Columns(
    {
        "text": ["reply", "prediction", "generation", *EITHER_NAMES],
        "choices": [],
        "messages": [],
        "id": ID_NAMES,
        "turn": [],
        "lang": LANG_NAMES,
        "prompt": ["instruction", "question"],
        "context": [],
        "finish": ["finish_reason"],
        "arm": [],
        "set": [],
    },
    main=["text", "choices", "messages"],
    borrowed={"text": [*MODELS_NAMES, "resps"], "messages": MESSAGES_NAMES, "input": ["input", "inputs"]},
)
_END_TOKENS = (
    *("</s>", "<eos>", "<pad>", "[PAD]", "<end_of_turn>", "<turn|>", "<|im_end|>", "<|endoftext|>", "<|end|>"),
    *("<|eot_id|>", "<|eom_id|>", "<|eot|>", "<|end_of_text|>", "<|finetune_right_pad_id|>", "<|return|>"),
    *("<|END_OF_TURN_TOKEN|>", "<EOS_TOKEN>", "<PAD>", "<｜end▁of▁sentence｜>"),
)
_STRUCK_OUT = re.compile(r"(?s).<s>(?:(?!</?s>).)*</s>\s*$")


@dataclass(frozen=True)
class ReplyRow:
    row: Row
    position: int
    turn: int
    # With its reasoning trace, if it has one.
    whole: str
    finish: str

    @property
    def text(self) -> str:
        """The answer alone."""
        return split_reasoning(self.whole)[0]


def read_replies(path: Path) -> Iterator[ReplyRow]:
    first_filter = None
    for position, row in enumerate(read_rows(path, _REPLIES, adapt_reply), 1):
        # lm-eval writes every reply once for each of a task's filters.
        if row.source("text") == "resps":
            first_filter = first_filter or row.record.get("filter")
            if row.record.get("filter") != first_filter:
                continue
        first_turn = row.count("turn")
        if first_turn == 0:
            raise row.error("'turn' counts 1, 2, 3 and so on.")
        written = (row.label("finish") or "").lower().rstrip(".")
        for turn, text in enumerate(_texts(row), first_turn or 1):
            # In our own outputs.jsonl, an end token is one that the model spelt out.
            whole = text if "findings" in row.record else _without_end_tokens(text)
            yield ReplyRow(row, position, turn, whole, "length" if _was_cut(whole, written) else "stop")


def _without_end_tokens(text: str) -> str:
    """Decoding with special tokens leaves the end token, and then a batch's padding."""
    while (bare := text.rstrip()).endswith(_END_TOKENS) and not _STRUCK_OUT.search(bare):
        text = bare.removesuffix(next(token for token in _END_TOKENS if bare.endswith(token)))
    return text


def _was_cut(text: str, finish: str) -> bool:
    if finish:
        return finish in ("length", "max_tokens", "context")
    # The file does not say how the reply ended, but half a letter at its end shows that it was cut.
    return ends_mid_letter(text)


def _texts(row: Row) -> list[str]:
    match row.fields:
        case {"text": None}:
            raise row.error("'text' is null. Write \"\" for an empty reply, or make the reply again.")
        case {"text": _}:
            return [row.text("text") or ""]
        case {"choices": [{"turns": list(turns)}, *_]}:
            return [content_text(row, turn) for turn in turns]
        case {"messages": list(listed)}:
            if replies := said_by("assistant", row, listed):
                return replies
    raise row.error("there is no reply here. Give the row a 'text'.")
