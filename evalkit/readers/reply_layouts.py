"""Finding the model's reply, and what it was asked, in a row that may hold the gold answer too."""

import re

from evalkit.readers.columns import Columns, Row, tidy_key, to_row
from evalkit.readers.fields import as_messages, content_text, said_by, unpacked

# Names that only a model's reply goes by, and names that a gold answer goes by too.
MODELS_NAMES = [
    *("reply", "prediction", "generation", "predict", "pred", "predicted", "generated", "generated_text"),
    *("model_response", "model_output", "model_answer", "model_reply", "model_completion"),
]
EITHER_NAMES = ["response", "output", "answer", "completion", "content"]
# Such as `tuned_response`: too little to read it, but enough to doubt an `output` beside it.
_MAY_BE_A_REPLY = re.compile(
    r"(?!(raw|full|gold|ref|reference|expected|target|correct|true|ideal|original|extracted)_)"
    r"(\w+_(response|output|answer|reply|completion|prediction|pred|generation)s?"
    r"|(response|output|answer|reply|completion|prediction|pred|generated|predicted)_"
    r"(?!(id|model|status|time|type|format|lang|language|tokens|length|file|path)$)\w+"
    r"|predictions|generations|hypothesis)"
)
_LM_EVAL_DOC = Columns(
    {}, main=["prompt"], borrowed={"prompt": ["prompt", "instruction", "question"], "input": ["input", "inputs"]}
)


def adapt_reply(row: Row) -> Row:
    if "resps" in row.record:
        return _from_lm_eval(row)
    if "custom_id" in row.record and isinstance(unpacked(row.record.get("response", "")), dict | None):
        return _from_openai_batch(row)
    if listed := as_messages(row.fields.get("messages")):
        row = row.taking(row.sources["messages"], messages=listed)
    row = _with_prompt(row)
    if column := _reply_column(row):
        reply = row.record[column]
        # TRL's `completion` is a list of messages. Elsewhere, text that looks like one is what the model wrote.
        if (isinstance(reply, list) or tidy_key(column) == "completion") and (listed := as_messages(reply)):
            reply = next(reversed(said_by("assistant", row, listed)), None)
        return row.taking(column, text=reply).without("messages", "choices")
    return row


def _with_prompt(row: Row) -> Row:
    if not isinstance(row.fields.get("input"), str | int | float):
        row = row.without("input")
    if row.fields.get("prompt") in (None, "") and row.label("input"):
        row = row.taking(row.sources["input"], prompt=row.fields["input"]).without("input")
    name = "messages" if row.fields.get("prompt") in (None, "") else "prompt"
    if (listed := as_messages(row.fields.get(name))) and (asked := said_by("user", row, listed)):
        # A reply in a column of its own answers the last message. A conversation is known by its first.
        return row.taking(row.sources[name], prompt=asked[-1 if "text" in row.fields else 0])
    return row


def _reply_column(row: Row) -> str | None:
    """None if the replies are in `messages` or `choices`, or nowhere."""
    columns = {tidy_key(column): column for column in row.record}
    models = [columns[name] for name in MODELS_NAMES if name in columns]
    either = [columns[name] for name in EITHER_NAMES if name in columns]
    unsure = [column for name, column in columns.items() if _MAY_BE_A_REPLY.fullmatch(name) and _has_words(row, column)]
    if text := columns.get("text"):
        # Training files keep the prompt and the gold answer together in `text`.
        written, prompt = str(row.record[text]), row.label("prompt")
        for_training = bool(prompt and prompt in written)
        gold = [name for name in either if tidy_key(name) != "answer" and _has_words(row, name)]
        joined = [name for name in gold if row.record[name] in written]
        rivals = (models or [text, *unsure, *joined]) if for_training else [text, *models]
    elif models:
        rivals = models
    else:
        rivals = either or ([row.sources["messages"]] if "messages" in row.sources else [])
        if rivals:
            rivals = [*rivals, *unsure]
    if len(rivals) > 1:
        raise row.error(
            f"'{rivals[0]}' and '{rivals[1]}' could each be the model's reply. "
            "Name the right one 'text', and the other 'ignored'."
        )
    return rivals[0] if text or models or either else None


def _has_words(row: Row, column: str) -> bool:
    cell = row.record[column]
    return isinstance(cell, str) and any(map(str.isalpha, cell))


def _from_lm_eval(row: Row) -> Row:
    """`resps` is the reply before any filter. `doc_id` counts the task's rows, and is no id of a set."""
    match unpacked(row.record["resps"]):
        case [[str(text), *_]]:
            row = row.taking("resps", text=text)
        case _:
            raise row.error("this lm-eval task saved likelihoods, not replies. Use a 'generate_until' task.")
    doc = unpacked(row.record.get("doc"))
    asked = _with_prompt(to_row(row.where, doc if isinstance(doc, dict) else {}, _LM_EVAL_DOC))
    if asked.label("prompt"):
        return row.taking("doc", **asked.fields)
    match unpacked(row.record.get("arguments")):
        case {"gen_args_0": {"arg_0": str(prompt)}} | [[str(prompt), *_], *_]:
            return row.taking("arguments", prompt=prompt)
    return row


def _from_openai_batch(row: Row) -> Row:
    row = row.taking("custom_id", id=row.record["custom_id"])
    match unpacked(row.record["response"]):
        case {"body": {"choices": [{"message": dict(message)} as choice, *_]}}:
            text = content_text(row, message.get("content") or message.get("refusal") or "")
            return row.taking("response", text=text, finish=choice.get("finish_reason"))
        case {"body": {"output": list(parts), "status": "completed" | "incomplete" as status}}:
            said = [part for part in parts if isinstance(part, dict) and part.get("type") == "message"]
            finish = "stop" if status == "completed" else "length"
            return row.taking("response", text=content_text(row, said), finish=finish)
    raise row.error(f"the batch has no reply to '{row.id()}'. Send that request again.")
