"""What the fixes need to know of a model's tokenizer and template. It is remembered, since tokenizers load slowly."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass, fields
from typing import TYPE_CHECKING

from platformdirs import user_cache_path

from evalkit.calls import Message
from evalkit.disk import write_text
from evalkit.errors import EvalkitError, InputError, Stopped
from evalkit.models.local.end_of_turn import unlisted_end
from evalkit.models.local.template import ChatFormat
from evalkit.models.thinking import CHANNEL, START_RESPONSE
from evalkit.text import digest

if TYPE_CHECKING:
    from evalkit.models.local.backend import Local

_CHAT = (Message("system", "Be brief."), Message("user", "Hi"), Message("assistant", "Hello."), Message("user", "Bye"))


@dataclass(frozen=True)
class Quirks:
    """To change what a field means, rename it: the remembered answers are filed under these names."""

    unlisted_end_of_turn: bool = False
    drops_system: bool = False
    # The tokenizer adds no BOS, but the model needs one; and the template in use writes none either.
    inferred_bos: bool = False
    inferred_bos_in_chat: bool = False
    # It answers in Harmony's channels or between Cohere's markers.
    marks_answers: bool = False


def find_quirks(backend: Local) -> Quirks:
    """A model that cannot be read has none. It fails later, with the cause."""
    try:
        names = [field.name for field in fields(Quirks)]
        note = user_cache_path("evalkit") / "quirks" / digest(backend.fingerprint(), names)
        with suppress(OSError, ValueError, TypeError):
            return Quirks(**json.loads(note.read_bytes()))
        quirks = _probe(backend.chat_format(backend.load_vocabulary()), backend.spec.stop)
    except EvalkitError:
        return Quirks()
    with suppress(Stopped):
        backend.check_unchanged()
        write_text(note, json.dumps(asdict(quirks)))
    return quirks


def _probe(chat: ChatFormat, stop: tuple[str, ...]) -> Quirks:
    vocabulary = chat.vocabulary
    return Quirks(
        unlisted_end_of_turn=unlisted_end(chat, stop) is not None,
        drops_system=chat.drops_system(_CHAT[:2]) or chat.drops_system(_CHAT),
        inferred_bos=vocabulary.bos_inferred,
        inferred_bos_in_chat=vocabulary.bos_inferred and not _writes_bos(chat),
        marks_answers=any(
            marker in (chat.source or "") or len(vocabulary.encode(marker, controls=True)) == 1
            for marker in (CHANNEL, START_RESPONSE)
        ),
    )


def _writes_bos(chat: ChatFormat) -> bool:
    try:
        return chat.vocabulary.encode(chat.render(_CHAT[1:2]), controls=True)[:1] == [chat.vocabulary.bos]
    except InputError:
        return False
