"""Blind LLM-as-judge evaluation. docs/python.md describes this interface."""

from typing import TYPE_CHECKING, Any

from evalkit.errors import EvalkitError, InputError, Stopped

if TYPE_CHECKING:
    from evalkit.api import Results, card, check, compare, gate, plan, publish, rebuild, run, verify

__all__ = [
    "EvalkitError",
    "InputError",
    "Results",
    "Stopped",
    "card",
    "check",
    "compare",
    "gate",
    "plan",
    "publish",
    "rebuild",
    "run",
    "verify",
]


def __getattr__(name: str) -> Any:
    # On first use, so that `evalkit --help` imports none of it.
    if name not in __all__:
        raise AttributeError(f"module 'evalkit' has no attribute '{name}'")
    from importlib import import_module

    return getattr(import_module("evalkit.api"), name)
