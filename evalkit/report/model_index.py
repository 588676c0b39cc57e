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
    index = _child(root, "model-index")
    if index is None:
        if not results:
            return source
        return source + block({"model-index": [{"name": name, "results": results}]}, 0)
    if not index.value:
        if not results:
            return source
        return _replace_empty(source, index, block([{"name": name, "results": results}], 0))
    model = _model_named(index, name)
    listed = _child(model, "results")
    if listed is None:
        end = _line_end(source, model)
        return source[:end] + block({"results": results}, model.start_mark.column) + source[end:]
    if not listed.value and not model.flow_style:
        if not results:
            return source
        return _replace_empty(source, listed, block(results, model.start_mark.column))
    ours = [item for item in listed.value if _is_ours(item)]
    if listed.flow_style:
        entries = [source[item.start_mark.index : item.end_mark.index] for item in listed.value if item not in ours]
        for result in results:
            entries.append(yaml.safe_dump(result, default_flow_style=True, sort_keys=False, width=10**6).strip())
        before, after = source[: listed.start_mark.index], source[listed.end_mark.index :]
        return f"{before}[{', '.join(entries)}]{after}"
    first_line = source[_line_start(source, listed.value[0]) :]
    indent = len(first_line) - len(first_line.lstrip(" "))
    end = _line_end(source, listed)
    edited = source[:end] + block(results, indent) + source[end:]
    # From the last to the first, so that the positions of those still to go stay true.
    for item in reversed(ours):
        edited = edited[: _line_start(source, item)] + edited[_line_end(source, item) :]
    return edited


def _model_named(index: Any, name: str) -> Any:
    """The entry of that name, or else the first."""
    for model in index.value:
        if _child_text(model, "name") == name:
            return model
    return index.value[0]


def _is_ours(result: Any) -> bool:
    return bool(_child_text(_child(result, "dataset"), "config") == OURS)


def _child(node: Any, key: str) -> Any:
    if node is None:
        return None
    for name, child in node.value:
        if name.value == key:
            return child
    return None


def _child_text(node: Any, key: str) -> Any:
    child = _child(node, key)
    return "" if child is None else child.value


def _line_start(source: str, node: Any) -> int:
    return source.rfind("\n", 0, node.start_mark.index) + 1


def _line_end(source: str, node: Any) -> int:
    # A block's end mark lies after any comments that follow it, so go down to its last value.
    while not isinstance(node, yaml.ScalarNode) and not node.flow_style:
        node = node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
    return source.index("\n", node.end_mark.index - 1) + 1


def _replace_empty(source: str, node: Any, block: str) -> str:
    end = _line_end(source, node)
    return source[: node.start_mark.index].rstrip(" ") + source[node.end_mark.index : end] + block + source[end:]


def _others(source: str) -> tuple[Any, list[Any]]:
    """All that the metadata says apart from our results."""
    data = yaml.load(source, Loader=yaml.BaseLoader) or {}
    others = []
    for model in data.pop("model-index", None) or []:
        for result in model.get("results") or []:
            if result.get("dataset", {}).get("config") != OURS:
                others.append(result)
    return data, others
