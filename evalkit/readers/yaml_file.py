"""YAML as it was typed: every value stays text (`no` is Norwegian, `1.10` is not 1.1), with its line."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from evalkit.disk import MAX_DEPTH, read_text, reading
from evalkit.errors import InputError
from evalkit.text import encodable

MAX_BYTES = 16 << 20
# Aliases can make a small file expand without end.
MAX_VALUES = 1_000_000
_NULLS = {"", "~", "null", "Null", "NULL"}

Location = tuple[str | int, ...]


@dataclass(frozen=True)
class Document:
    path: Path
    data: Any
    lines: dict[Location, int]

    def where(self, location: Location) -> str:
        """The file, and the line of the key or of the nearest key around it."""
        while location and location not in self.lines:
            location = location[:-1]
        return f"{self.path}, line {self.lines[location]}" if location else str(self.path)


def read_yaml(path: Path) -> Document:
    return parse_yaml(read_text(path, MAX_BYTES), path)


def parse_yaml(source: str, path: Path) -> Document:
    lines: dict[Location, int] = {}
    seen = 0

    def plain(node: yaml.Node, location: Location) -> Any:
        nonlocal seen
        seen += 1
        if len(location) > MAX_DEPTH:
            raise RecursionError
        if seen > MAX_VALUES:
            raise InputError(f"{path} expands to more than {MAX_VALUES:,} values.")
        lines.setdefault(location, node.start_mark.line + 1)
        if isinstance(node, yaml.ScalarNode):
            return None if node.style is None and node.value in _NULLS else encodable(node.value)
        if isinstance(node, yaml.SequenceNode):
            return [plain(child, (*location, index)) for index, child in enumerate(node.value)]
        merged: dict[str, Any] = {}
        stated: dict[str, Any] = {}
        for key, child in node.value:
            where = f"{path}, line {key.start_mark.line + 1}"
            if not isinstance(key, yaml.ScalarNode):
                raise InputError(f"{where}: put text that starts with a brace or a bracket in quotes.")
            if key.value in stated:
                raise InputError(f"{where}: the key '{key.value}' appears twice. Rename or remove one.")
            if key.value == "<<":
                parents = child.value if isinstance(child, yaml.SequenceNode) else [child]
                for parent in parents:
                    if not isinstance(parent, yaml.MappingNode):
                        raise InputError(f"{where}: '<<' can only merge a mapping.")
                    merged = plain(parent, location) | merged
            else:
                lines[*location, key.value] = key.start_mark.line + 1
                stated[key.value] = plain(child, (*location, key.value))
        return merged | stated

    with reading(path):
        try:
            root = yaml.compose(source, Loader=yaml.BaseLoader)
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            raise InputError(
                f"{path}, line {line}: not valid YAML ({error.problem}). "
                "Indent with spaces, and put text that holds a colon in quotes."
            ) from None
        except yaml.YAMLError as error:
            raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
        return Document(path, plain(root, ()) if root else None, lines)
