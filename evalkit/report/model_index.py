"""Editing the `model-index` in a card's YAML as text, since loading and dumping it would lose comments and quoting."""

import textwrap
from pathlib import Path
from typing import Any

import yaml

from evalkit.errors import InputError

# The dataset `config` by which our results are known again.
OURS = "evalkit"


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        # An alias has no place of its own in the parsed text, so the next edit could not find it.
        return True


def with_results(source: str, name: str, results: list[Any], newline: str, path: Path) -> str:
    """Our results replace all our earlier ones, and stand under `name`. Everyone else's stay as they are written."""
    try:
        edited = _without_stale(_with_new(source, name, results, newline), name if results else None, newline)
        (metadata, others, _), (metadata_now, others_now, ours_now) = _read(source), _read(edited)
        if (metadata_now, others_now, ours_now) == (metadata, others, [name] * len(results)):
            return edited
    except yaml.YAMLError, TypeError, AttributeError, ValueError:
        pass
    raise InputError(
        f"{path}: its YAML metadata is invalid, or its model-index has a shape that cannot be edited safely."
    )


def _with_new(source: str, name: str, results: list[Any], newline: str) -> str:
    if not results:
        return source
    root, entry = _parsed(source), {"name": name, "results": results}
    if root is None:
        return source + _block({"model-index": [entry]}, 0, newline)
    if model := _named(root, name):
        return _edit_list(source, model, "results", _ours_in(model), results, newline)
    return _edit_list(source, root, "model-index", [], [entry], newline)


def _without_stale(source: str, current: str | None, newline: str) -> str:
    """Takes our results from every entry but the current one, and with them any entry that held nothing else."""
    root = _parsed(source)
    models, kept = _items(root, "model-index"), _named(root, current)
    model = next((model for model in models if model is not kept and _ours_in(model)), None)
    if model is None:
        return source
    ours, keys = _ours_in(model), {key.value for key, _ in model.value}
    if ours != _items(model, "results") or keys - {"name", "results"}:
        edited = _edit_list(source, model, "results", ours, [], newline)
    elif len(models) > 1:
        edited = _edit_list(source, root, "model-index", [model], [], newline)
    else:
        edited = _without_lines(source, *_pair(root, "model-index"))
    if edited == source:
        raise ValueError("Nothing could be removed.")
    # An edit moves all that follows it, so the text is parsed again for the next.
    return _without_stale(edited, current, newline)


def _edit_list(source: str, parent: Any, key: str, dropped: list[Any], added: list[Any], newline: str) -> str:
    """Drops items from the list under `key`, and adds values at its end. The list may be absent, or in any style."""
    listed, column = _child(parent, key), parent.start_mark.column
    if listed is None and parent.flow_style:
        end = parent.value[-1][1].end_mark.index
        return f"{source[:end]}, {key}: {_flow(added)}{source[end:]}"
    if listed is None:
        end = _line_end(source, parent)
        return source[:end] + _block({key: added}, column, newline) + source[end:]
    if not listed.value and not parent.flow_style:
        return _replace_empty(source, listed, _block(added, column, newline))
    if listed.flow_style:
        kept = [source[item.start_mark.index : item.end_mark.index] for item in listed.value if item not in dropped]
        before, after = source[: listed.start_mark.index], source[listed.end_mark.index :]
        return f"{before}[{', '.join([*kept, *map(_flow, added)])}]{after}"
    first_line = source[_line_start(source, listed.value[0]) :]
    end = _line_end(source, listed)
    edited = source[:end] + _block(added, len(first_line) - len(first_line.lstrip(" ")), newline) + source[end:]
    # From the last to the first, so that the positions of those still to go stay true.
    for item in reversed(dropped):
        edited = _without_lines(edited, item, item)
    if dropped == listed.value and not added:
        # A key with nothing under it would be null, which the Hub refuses.
        colon = source.index(":", _pair(parent, key)[0].end_mark.index) + 1
        return f"{edited[:colon]} []{edited[colon:]}"
    return edited


def _block(value: Any, indent: int, newline: str) -> str:
    dumped = yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=1000) if value else ""
    return textwrap.indent(dumped, " " * indent).replace("\n", newline)


def _flow(value: Any) -> str:
    return yaml.dump(value, Dumper=_Dumper, default_flow_style=True, sort_keys=False, width=10**6).strip()


def _parsed(source: str) -> Any:
    return yaml.compose(source, Loader=yaml.BaseLoader)


def _named(root: Any, name: str | None) -> Any:
    return next((model for model in _items(root, "model-index") if _child_text(model, "name") == name), None)


def _ours_in(model: Any) -> list[Any]:
    return [result for result in _items(model, "results") if _child_text(_child(result, "dataset"), "config") == OURS]


def _pair(node: Any, key: str) -> tuple[Any, Any]:
    """The nodes of a key and of its value, or two Nones."""
    pairs = [] if node is None else node.value
    return next(((name, child) for name, child in pairs if name.value == key), (None, None))


def _child(node: Any, key: str) -> Any:
    return _pair(node, key)[1]


def _items(node: Any, key: str) -> list[Any]:
    return list(_child_text(node, key))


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


def _without_lines(source: str, first: Any, last: Any) -> str:
    """A comment on a line of its own is the author's, and stays."""
    start, end = _line_start(source, first), _line_end(source, last)
    comments = [line for line in source[start:end].splitlines(keepends=True) if line.lstrip().startswith("#")]
    return source[:start] + "".join(comments) + source[end:]


def _read(source: str) -> tuple[Any, list[Any], list[str]]:
    """The other metadata; other people's results, each with its model's name; and the name over each of ours."""
    data = yaml.load(source, Loader=yaml.BaseLoader) or {}
    others, ours = [], []
    for model in data.pop("model-index", None) or []:
        for result in model.get("results") or []:
            if result.get("dataset", {}).get("config") == OURS:
                ours.append(model.get("name"))
            else:
                others.append((model.get("name"), result))
    return data, others, ours
