"""How llama.cpp reads text differently from transformers, however faithful the conversion."""

from evalkit.models.local.vocabulary import Vocabulary
from evalkit.text import composed

SPACE_AFTER_SPECIAL = (
    "llama.cpp always adds a space after a special token in a SentencePiece model, and transformers does not here, "
    "so the two read slightly different chat prompts"
)
_LEADING_SPACE = "llama.cpp always adds a space before a text, and transformers only where it has none"
_NOT_NORMALISED = (
    "llama.cpp never normalises Unicode, so it splits text that is not {form} into other tokens than transformers. "
    "Normalise your input to {form}"
)


def space_is_llama_cpps(one: Vocabulary, other: Vocabulary) -> bool:
    return one.is_llama_cpp != other.is_llama_cpp and bool(one.dummy_prefix and other.dummy_prefix)


def habits_behind(one: Vocabulary, other: Vocabulary, text: str) -> list[str]:
    """The habits that wholly explain why the two split this text differently. Empty if something else is at work."""
    if one.is_llama_cpp == other.is_llama_cpp:
        return []
    llama_cpp, transformers = (one, other) if one.is_llama_cpp else (other, one)
    expected = transformers.encode(text)
    # Each habit is undone by hand, after which the tokens must be exactly the same.
    undone: dict[str, list[str]] = {text: []}
    for form in ("NFC", "NFKC"):
        undone.setdefault(composed(text, form), [_NOT_NORMALISED.format(form=form)])
    for changed, habits in undone.items():
        if llama_cpp.encode(changed) == expected:
            return habits
        if space_is_llama_cpps(one, other) and llama_cpp.encode(changed.removeprefix(" ")) == expected:
            return [*habits, _LEADING_SPACE]
    return []
