"""Editing the `model-index` in a card's YAML as text, since loading and dumping it would lose comments and quoting."""

import textwrap
from pathlib import Path
from typing import Any

import yaml

from evalkit.errors import InputError

# The dataset `config` by which our results are known again.
OURS = "evalkit"


def with_results(source: str, name: str, results: list[Any], newline: str, path: Path) -> str:
    """Our results replace our earlier ones. Everyone else's stay as they are written."""
    try:
        edited = _edit(source, name, results, newline)
        if _others(edited) == _others(source):
            return edited
    except (yaml.YAMLError, TypeError, AttributeError, ValueError):
        pass
    raise InputError(
        f"{path}: its YAML metadata is invalid, or its model-index has a shape that cannot be edited safely."
    )


def _edit(source: str, name: str, results: list[Any], newline: str) -> str:
    def block(value: Any, indent: int) -> str:
        dumped = yaml.safe_dump(value, sort_keys=False, allow_unicode=True, width=1000) if value else ""
        return textwrap.indent(dumped, " " * indent).replace("\n", newline)

    root = yaml.compose(source, Loader=yaml.BaseLoader)
    if (index := _child(root, "model-index")) is None:
        return source + block({"model-index": [{"name": name, "results": results}]} if results else None, 0)
    if not index.value:
        return _replace_empty(source, index, block([{"name": name, "results": results}], 0)) if results else source
    model = next(
        (model for model in index.value if getattr(_child(model, "name"), "value", "") == name), index.value[0]
    )
    listed = _child(model, "results")
    if listed is None:
        end = _line_end(source, model)
        return source[:end] + block({"results": results}, model.start_mark.column) + source[end:]
    if not listed.value and not model.flow_style:
        return _replace_empty(source, listed, block(results, model.start_mark.column)) if results else source
    ours = [item for item in listed.value if getattr(_child(_child(item, "dataset"), "config"), "value", "") == OURS]
    if listed.flow_style:
        kept = [source[item.start_mark.index : item.end_mark.index] for item in listed.value if item not in ours]
        added = [yaml.safe_dump(own, default_flow_style=True, sort_keys=False, width=10**6).strip() for own in results]
        return f"{source[: listed.start_mark.index]}[{', '.join(kept + added)}]{source[listed.end_mark.index :]}"
    first_line = source[_line_start(source, listed.value[0]) :]
    end = _line_end(source, listed)
    edited = source[:end] + block(results, len(first_line) - len(first_line.lstrip(" "))) + source[end:]
    for item in reversed(ours):
        edited = edited[: _line_start(source, item)] + edited[_line_end(source, item) :]
    return edited


def _child(node: Any, key: str) -> Any:
    return next((child for name, child in node.value if name.value == key), None) if node else None


def _line_start(source: str, node: Any) -> int:
    return source.rfind("\n", 0, node.start_mark.index) + 1


def _line_end(source: str, node: Any) -> int:
    # A block's own end mark lies after any comments that follow it.
    while not isinstance(node, yaml.ScalarNode) and not node.flow_style:
        node = node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
    return source.index("\n", node.end_mark.index - 1) + 1


def _replace_empty(source: str, node: Any, block: str) -> str:
    end = _line_end(source, node)
    return source[: node.start_mark.index].rstrip(" ") + source[node.end_mark.index : end] + block + source[end:]


def _others(source: str) -> tuple[Any, list[Any]]:
    """All that the metadata says apart from our results."""
    data = yaml.load(source, Loader=yaml.BaseLoader) or {}
    results = [result for model in data.pop("model-index", None) or () for result in model.get("results") or ()]
    return data, [result for result in results if result.get("dataset", {}).get("config") != OURS]
