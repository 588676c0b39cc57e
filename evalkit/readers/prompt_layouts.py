"""Prompts as training and test sets hold them: Alpaca, ShareGPT, TRL, Aya and Inspect."""

from string import ascii_uppercase

from evalkit.readers.columns import Row, as_text
from evalkit.readers.fields import MESSAGES_NAMES, as_messages, content_text, said_by, unpacked
from evalkit.readers.rows import parse_json

BORROWED = {
    "gold": [
        *("gold", "gold_answer", "ground_truth", "reference_answer", "expected_output", "target", "targets"),
        *("chosen", "output", "answer", "completion", "response"),
    ],
    "input": ["inputs"],
    "messages": MESSAGES_NAMES,
    "system": ["system_prompt"],
    "history": ["history"],
    "choices": ["choices"],
    "language_code": ["language_code"],
}


def adapt_prompt(row: Row) -> Row:
    for step in (_with_lists, _with_language, _with_input, _with_messages, _with_gold, _with_choices, _with_history):
        row = step(row)
    return row


def _with_lists(row: Row) -> Row:
    for name in ("turns", "messages", "expect"):
        cell = row.fields.get(name)
        if isinstance(cell, str) and cell.lstrip().startswith(("[", "{")):
            listed = as_messages(cell) or parse_json(cell, f"{row.where}, '{name}'")
            row = row.taking(row.sources[name], **{name: listed})
    # A column `conversation` can also be a label.
    if row.source("messages") in MESSAGES_NAMES and not as_messages(row.fields["messages"]):
        return row.without("messages")
    return row


def _with_language(row: Row) -> Row:
    """Aya gives a name and a code, and the code is the more exact."""
    if row.source("input") == "inputs" and row.source("lang") != "lang" and row.label("language_code"):
        row = row.taking(row.sources["language_code"], lang=row.fields["language_code"])
    return row.without("language_code")


def _with_input(row: Row) -> Row:
    """What `input` means depends on its form, and on what stands beside it."""
    given = row.fields.get("input")
    if given in (None, "", []):
        return row
    column = row.sources["input"]
    if listed := given if isinstance(given, list) else as_messages(given):
        name, given = "messages", listed
    elif row.source("prompt") == "instruction":
        joined = "\n\n".join(filter(None, [row.label("prompt"), row.label("input")]))
        return row.taking(row.sources["prompt"], prompt=joined)
    else:
        name = "context" if "prompt" in row.fields else "prompt"
    return (row if name in row.fields else row.taking(column, **{name: given})).without("input")


def _with_messages(row: Row) -> Row:
    prompt = row.fields.get("prompt")
    if not row.fields.get("messages"):
        if listed := as_messages(prompt):
            return row.taking(row.sources["prompt"], messages=listed).without("prompt")
        # TRL's preference pairs can leave the prompt inside each answer.
        if not (prompt or row.fields.get("turns")) and (listed := as_messages(row.fields.get("gold"))):
            return row.taking(row.sources["gold"], messages=listed).without("gold")
    elif isinstance(prompt, str):
        asked = said_by("user", row, as_messages(row.fields["messages"]) or [])
        # Some sets repeat the first message as the prompt, bare or in a template.
        if asked and asked[0].strip() in prompt:
            return row.without("prompt")
    return row


def _with_gold(row: Row) -> Row:
    gold = row.fields.get("gold")
    if listed := as_messages(gold):
        gold = next(reversed(said_by("assistant", row, listed)), None)
    elif isinstance(gold, dict):
        gold = gold.get("value") if "from" in gold else None
    elif isinstance(gold, list) and not all(isinstance(part, str) for part in gold):
        gold = None
    # In TRL's unpaired preferences, a false `label` marks a bad completion.
    is_bad = str(row.record.get("label")).lower() == "false"
    if gold is not None and not is_bad and row.fields.get("reference") in (None, ""):
        row = row.taking(row.sources["gold"], reference=gold)
    return row.without("gold")


def _with_choices(row: Row) -> Row:
    choices = unpacked(row.fields.get("choices"))
    if isinstance(choices, dict):
        choices = choices.get("text")
    if not (choices and isinstance(choices, list) and row.label("prompt")):
        return row.without("choices")
    if len(choices) > len(ascii_uppercase):
        raise row.error("there are more 'choices' than letters. Put them in the prompt.")
    texts = [content_text(row, choice) for choice in choices]
    lines = {letter: f"{letter}) {text}" for letter, text in zip(ascii_uppercase, texts, strict=False)}
    row = row.taking(row.sources["prompt"], prompt="\n".join([f"{row.label('prompt')}\n", *lines.values()]))
    right = as_text(row.fields.get("reference")).strip()
    if right.isdigit() and right not in texts:
        raise row.error(f"the right choice '{right}' could count from 0 or from 1. Give its letter, or its text.")
    return row.taking(row.sources["reference"], reference=lines[right]) if right in lines else row


def _with_history(row: Row) -> Row:
    """A row asks for one reply, so every arm reads the same earlier exchanges."""
    history = unpacked(row.fields.get("history"))
    if not isinstance(history, list):
        return row.without("history")
    lines = []
    for exchange in history:
        match exchange:
            case [asked, answered]:
                lines += [f"User: {content_text(row, asked)}", f"Assistant: {content_text(row, answered)}"]
            case {"role": str(role), "content": content}:
                lines.append(f"{role.title()}: {content_text(row, content)}")
            case _:
                raise row.error("'history' must be a list of pairs, each a prompt and its reply.")
    if not lines:
        return row
    context = "\n\n".join(filter(None, ["\n".join(lines), row.label("context")]))
    return row.taking(row.sources.get("context", row.sources["history"]), context=context)
