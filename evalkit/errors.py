"""The errors that users are meant to read: each names its cause and, where there is one, the fix."""

import difflib
import importlib.util
from collections.abc import Iterable


class EvalkitError(Exception):
    """An expected problem. `status` is the command's exit status."""

    status = 2

    def __init__(self, message: str, server_said: str = "") -> None:
        super().__init__(message, server_said)
        self.message = message
        # A server's own words can name an account, so they are shown to the user and written nowhere.
        self.server_said = server_said

    def __str__(self) -> str:
        return f"{self.message} The server said: {self.server_said}" if self.server_said else self.message


class InputError(EvalkitError):
    """Bad input or set-up."""


class Stopped(EvalkitError):
    """The run cannot go on now. Finished work is kept, and running again continues."""

    status = 3


def require(extra: str, *modules: str) -> None:
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise InputError(
                f"This needs {module}, which is not installed. In your clone of evalkit, run: pip install '.[{extra}]'"
            )


def suggest(word: str, known: Iterable[str]) -> str:
    known = list(known)
    close = difflib.get_close_matches(word.lower(), known, n=1)
    return f"Did you mean '{close[0]}'?" if close else f"Choose from: {', '.join(known)}."


def some(names: Iterable[object], limit: int = 8) -> str:
    """A list short enough for a message."""
    listed = [str(name) for name in names]
    rest = f" and {len(listed) - limit} more" if len(listed) > limit else ""
    return ", ".join(listed[:limit]) + rest
