"""What a function takes."""

import inspect
from annotationlib import Format
from collections.abc import Callable, Mapping
from typing import Any


def parameters(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    """An annotation may name what only a type checker imports, so none is evaluated."""
    return inspect.signature(function, annotation_format=Format.STRING).parameters
