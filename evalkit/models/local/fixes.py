"""Corrections to evalkit's own sampling, templating or loading that change some results.

A fix's name goes into the key of each request that it affects. So the wrong results that were stored before it are
never served, and all others still are. Add an entry with every such change, and never rename or remove one.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from evalkit.calls import Request

if TYPE_CHECKING:
    from evalkit.models.local.backend import Local


@dataclass(frozen=True)
class Fix:
    name: str
    # Asked once for each model, before its weights load.
    affects_model: Callable[["Local"], bool] = lambda backend: True
    affects_request: Callable[[Request], bool] = lambda request: True


# For both engines. Each has its own list too, as `engine_fixes`.
FIXES: list[Fix] = []
