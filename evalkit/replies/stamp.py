"""What decides a flag or a reference score, apart from the reply: our code and data, and the libraries."""

import hashlib
import platform
import sys
from functools import cache
from pathlib import Path

from evalkit.text import digest

_PACKAGE = Path(__file__).parent.parent
# A test checks that the detectors and the score import nothing else of ours.
COVERED = ("detectors", "errors.py", "language", "references", "replies", "stats", "text.py")
_LIBRARIES = ("langcodes", "language_data", "numpy", "py3langid", "regex")


def _source() -> str:
    found = hashlib.sha256()
    for part in map(_PACKAGE.joinpath, COVERED):
        for path in sorted([part, *part.rglob("*")]):
            if path.is_file() and "__pycache__" not in path.parts:
                found.update(path.read_bytes())
    return found.hexdigest()


# Read on import, so that it describes the code that is running, whatever happens to the files later.
SOURCE = _source()


@cache
def stamp() -> str:
    from importlib.metadata import distributions

    versions = [[found.version for found in distributions(name=name)] for name in _LIBRARIES]
    # Python's version decides its Unicode tables.
    return digest(SOURCE, versions, sys.version, platform.machine())
