"""Whether a converted model reads and writes text as its source does."""

from collections.abc import Iterable
from dataclasses import dataclass

from evalkit.calls import Message
from evalkit.errors import InputError
from evalkit.gating.habits import SPACE_AFTER_SPECIAL, habits_behind, space_is_llama_cpps
from evalkit.models.local.template import ChatFormat
from evalkit.models.local.vocabulary import Vocabulary
from evalkit.text import common_prefix

_TURNS = (Message("user", "Hello"), Message("assistant", "Hi there."), Message("user", "How are you?"))
CONVERSATIONS = (_TURNS[:1], _TURNS, (Message("system", "Be brief."), *_TURNS))


@dataclass(frozen=True)
class Comparison:
    # What the conversion broke.
    fault: str | None = None
    # What llama.cpp does differently with any file.
    notes: tuple[str, ...] = ()


def compare_tokenizers(reference: Vocabulary, other: Vocabulary, texts: Iterable[str]) -> Comparison:
    if fault := _vocabulary_fault(reference, other):
        return Comparison(fault)
    probes = [(token, True) for token in reference.control_tokens]
    probes += [(text, False) for text in texts]
    notes: set[str] = set()
    for text, controls in probes:
        expected, found = reference.encode(text, controls), other.encode(text, controls)
        if expected == found:
            continue
        habits = [] if controls else habits_behind(reference, other, text)
        if not habits:
            at = common_prefix(expected, found)
            split = _shown(reference, expected[at : at + 4])
            return Comparison(f"the tokenizer differs: it splits {split} into other tokens")
        notes.update(habits)
    return Comparison(notes=tuple(sorted(notes)))


def _vocabulary_fault(reference: Vocabulary, other: Vocabulary) -> str | None:
    # Converters pad a vocabulary, so only the tokens that both have are compared.
    for token in range(min(reference.size, other.size)):
        if reference.piece(token) != other.piece(token):
            ours, theirs = _shown(reference, [token]), _shown(other, [token])
            return f"the tokenizer differs: token {token} is {theirs}, not {ours}"
    for token in range(other.size, reference.size):
        if not reference.piece(token).startswith((b"[PAD", b"<unused")):
            return f"the tokenizer differs: it has {other.size} tokens, not {reference.size}"
    # A BOS that comes from a template is compared with the templates.
    from_template = _template_adds_bos(reference)
    if (reference.adds_bos and reference.bos) != (other.adds_bos and other.bos) and not from_template:
        return "the special tokens differ: only one of the two starts a text with its BOS token"
    if reference.eos is not None and reference.eos not in other.stop_ids:
        return f"the special tokens differ: {_shown(reference, [reference.eos])} does not end a reply"
    return None


def _template_adds_bos(vocabulary: Vocabulary) -> bool:
    return "bos_token" in (vocabulary.chat_template or "")


def _shown(vocabulary: Vocabulary, tokens: list[int]) -> str:
    return repr(vocabulary.spell(tokens).decode(errors="replace"))


def compare_templates(reference: ChatFormat, other: ChatFormat) -> Comparison:
    """Templates are compared by what they write, since converters reformat their source."""
    if not reference.source:
        return Comparison()
    if not other.source:
        return Comparison("the chat template is missing")
    notes: tuple[str, ...] = ()
    for conversation in CONVERSATIONS:
        for thinking in (False, True):
            text, expected = _written(reference, conversation, thinking)
            other_text, found = _written(other, conversation, thinking)
            if expected == found:
                continue
            only_spaces = expected.replace(" ", "") == found.replace(" ", "")
            if text == other_text and only_spaces and space_is_llama_cpps(reference.vocabulary, other.vocabulary):
                notes = (SPACE_AFTER_SPECIAL,)
                continue
            # Where the templates themselves differ, llama.cpp's spaces would only hide the place.
            if text != other_text:
                expected, found = text, other_text
            return Comparison(f"the chat template differs: {template_difference(expected, found)}")
    return Comparison(notes=notes)


def template_difference(expected: str, found: str) -> str:
    at = max(0, common_prefix(expected, found) - 10)
    # Two escaped line breaks look like a Windows path, which a run's record would shorten.
    ours, theirs = (text[at : at + 50].replace("\n", "↵") for text in (found, expected))
    return f"it writes {ours!r}, not {theirs!r}"


def _written(chat: ChatFormat, conversation: tuple[Message, ...], thinking: bool) -> tuple[str, str]:
    """What the template writes after any BOS, and what the model then reads."""
    try:
        text = chat.render(conversation, thinking)
    except InputError:
        return "(an error)", "(an error)"
    read = chat.vocabulary.spell(chat.encode(text)).decode(errors="replace")
    if chat.vocabulary.adds_bos:
        text = text.removeprefix(chat.vocabulary.named_tokens.get("bos_token", ""))
    return text, read
