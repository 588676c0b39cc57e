"""Whether a converted model reads and writes text as its source does."""

from collections.abc import Iterable

from evalkit.calls import Message
from evalkit.errors import InputError
from evalkit.models.local.scheduler import common_prefix
from evalkit.models.local.template import ChatFormat
from evalkit.models.local.vocabulary import Vocabulary

_TURNS = (Message("user", "Hello"), Message("assistant", "Hi there."), Message("user", "How are you?"))
_CONVERSATIONS = (_TURNS[:1], _TURNS, (Message("system", "Be brief."), *_TURNS))


def tokenizer_mismatch(reference: Vocabulary, other: Vocabulary, texts: Iterable[str]) -> str | None:
    # Converters pad a vocabulary, so only the tokens that both have are compared.
    for token in range(min(reference.size, other.size)):
        if reference.piece(token) != other.piece(token):
            ours, theirs = _shown(reference, [token]), _shown(other, [token])
            return f"the tokenizer differs: token {token} is {theirs}, not {ours}"
    for token in range(other.size, reference.size):
        if not reference.piece(token).startswith((b"[PAD", b"<unused")):
            return f"the tokenizer differs: it has {other.size} tokens, not {reference.size}"
    if (reference.adds_bos and reference.bos) != (other.adds_bos and other.bos) and not _template_adds_bos(reference):
        return "the special tokens differ: only one of the two starts a text with its BOS token"
    if reference.eos is not None and reference.eos not in other.stop_ids:
        return f"the special tokens differ: {_shown(reference, [reference.eos])} does not end a reply"
    probes = [(token, True) for token in reference.control_tokens]
    probes += [(text, False) for text in texts]
    for text, controls in probes:
        expected, found = reference.encode(text, controls), other.encode(text, controls)
        if expected != found:
            at = common_prefix(expected, found)
            return f"the tokenizer differs: it splits {_shown(reference, expected[at : at + 4])} into other tokens"
    return None


def _template_adds_bos(vocabulary: Vocabulary) -> bool:
    return "bos_token" in (vocabulary.chat_template or "")


def _shown(vocabulary: Vocabulary, tokens: list[int]) -> str:
    return repr(vocabulary.spell(tokens).decode(errors="replace"))


def template_mismatch(reference: ChatFormat, other: ChatFormat) -> str | None:
    """Templates are compared by what they write, since converters reformat their source."""
    if not reference.source:
        return None
    if not other.source:
        return "the chat template is missing"
    for conversation in _CONVERSATIONS:
        for thinking in (False, True):
            expected, found = _written(reference, conversation, thinking), _written(other, conversation, thinking)
            if expected != found:
                first_difference = common_prefix(list(map(ord, expected)), list(map(ord, found)))
                at = max(0, first_difference - 10)
                return f"the chat template differs: it writes {found[at : at + 50]!r}, not {expected[at : at + 50]!r}"
    return None


def _written(chat: ChatFormat, conversation: tuple[Message, ...], thinking: bool) -> str:
    try:
        return chat.vocabulary.spell(chat.encode(chat.render(conversation, thinking))).decode(errors="replace")
    except InputError:
        return "(an error)"
