"""Corrections to evalkit's own sampling, templating or loading that change some results.

A fix's name goes into the key of each request that it affects. So the wrong results that were stored before it are
never served, and all others still are. Add an entry with every such change, and never rename or remove one.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from evalkit.calls import Generate, Request, Score
from evalkit.models.local.template import has_system

if TYPE_CHECKING:
    from evalkit.models.local.backend import Local


@dataclass(frozen=True)
class Fix:
    name: str
    # Asked once for each model, before its weights load.
    affects_model: Callable[[Local], bool] = lambda backend: True
    affects_request: Callable[[Request], bool] = lambda request: True


def _is_chat(request: Request) -> bool:
    return isinstance(request, Generate | Score) and not isinstance(request.prompt, str)


def _is_chat_reply(request: Request) -> bool:
    return isinstance(request, Generate) and _is_chat(request)


def _is_reply_with_system(request: Request) -> bool:
    return isinstance(request, Generate) and has_system(request.prompt)


# For both engines. Each has its own list too, as `engine_fixes`.
FIXES: list[Fix] = [
    Fix("end-of-turn", lambda backend: backend.quirks.unlisted_end_of_turn, _is_chat_reply),
    Fix("dropped-system", lambda backend: backend.quirks.drops_system, _is_reply_with_system),
    # Any trace may be long enough for a second window, which starts with the BOS.
    Fix("bos-in-text", lambda backend: backend.quirks.inferred_bos, lambda request: not _is_chat(request)),
    Fix("bos-in-chat", lambda backend: backend.quirks.inferred_bos_in_chat, _is_chat),
    Fix("answer-markers", lambda backend: backend.quirks.marks_answers, _is_chat_reply),
]
