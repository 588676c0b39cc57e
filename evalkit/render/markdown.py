"""Templates, and keeping text from users and models as text."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from evalkit.disk import to_json
from evalkit.text import printable

_MARKUP = re.compile(
    r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|^[-+=#]+(?=\s|$)|(?<=\s)#(?=#*$)|:(?=//|\w+:(?!\w))|(?<=www)\.|@(?=\w+\.)"
)
_LIST_NUMBER = re.compile(r"^(\d+)([.)] )")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def markdown_text(text: str) -> str:
    escaped = _MARKUP.sub(r"\\\g<0>", printable(text).strip())
    return _LIST_NUMBER.sub(r"\1\\\2", escaped).translate(_ENTITIES)


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[object]]

    def __bool__(self) -> bool:
        return bool(self.rows)

    @classmethod
    def of_columns(cls, columns: Mapping[str, Sequence[object]]) -> Table:
        return cls(list(columns), list(zip(*columns.values(), strict=True)))

    def plain(self) -> str:
        """For a terminal."""
        from rich.cells import cell_len

        cells = [[printable(str(cell)) for cell in row] for row in [self.header, *self.rows]]
        widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
        padded = (
            [cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)] for row in cells
        )
        return "\n".join("  ".join(row).rstrip() for row in padded)

    def markdown(self) -> str:
        header, *rows = (f"| {' | '.join(map(_as_markdown, row))} |" for row in [self.header, *self.rows])
        return "\n".join([header, "|---" * len(self.header) + "|", *rows])


@dataclass(frozen=True)
class Verbatim:
    """Markdown that we wrote ourselves."""

    source: str

    def __bool__(self) -> bool:
        return bool(self.source)


def code(text: str) -> Verbatim:
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return Verbatim(f"{fence} {printable(text)} {fence}" if "`" in text else f"`{printable(text)}`")


def _as_markdown(value: Any) -> str:
    """Every value in a Markdown template passes through here, so none can be left unescaped."""
    if isinstance(value, Table):
        return value.markdown()
    return value.source if isinstance(value, Verbatim) else markdown_text(str(value))


def _inline(path: str) -> Markup:
    """A script or style sheet of this package, as it is, so that a page stays one file."""
    source = files("evalkit").joinpath(path).read_text("utf-8")
    if found := re.search(r"</script|</style|<!--", source, re.IGNORECASE):
        raise ValueError(f"{path} holds {found[0]}, which would break the element that it is put in")
    return Markup(source)


def _script_json(value: object) -> Markup:
    """Only a "<" can end a script element. On a large page this is many times faster than Jinja's `tojson`."""
    return Markup(to_json(value).rstrip().replace(b"<", rb"\u003c").decode())


@cache
def _environment(markdown: bool) -> Environment:
    environment = Environment(
        loader=PackageLoader("evalkit", "."),
        autoescape=not markdown,
        finalize=_as_markdown if markdown else None,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"code": code, "printable": printable, "script_json": _script_json}
    environment.globals["inline"] = _inline
    return environment


def render(template: str, **values: object) -> str:
    """`template` is a path within the package, such as `judge/head_to_head.md`."""
    markdown = template.endswith(".md")
    text = _environment(markdown).get_template(f"{template}.jinja").render(values)
    return re.sub(r"\n{3,}", "\n\n", text.replace(" \n", "\n")).strip() + "\n" if markdown else text


def section(template: str, **values: object) -> Verbatim:
    """A part of a page, to be put into another template."""
    return Verbatim(render(template, **values).strip())


def blocks(*parts: Table | Verbatim) -> Verbatim:
    """Those that are not empty, one below the other."""
    return Verbatim("\n\n".join(_as_markdown(part) for part in parts if part))


def folded(title: str, content: Table | Verbatim) -> Verbatim:
    """One click away. Nothing, if it is empty."""
    if not content:
        return Verbatim("")
    summary = printable(title).translate(_ENTITIES)
    return Verbatim(f"<details><summary>{summary}</summary>\n\n{_as_markdown(content)}\n\n</details>")


def bullets(lines: Sequence[str]) -> Verbatim:
    return Verbatim("\n".join(f"- {markdown_text(line)}" for line in lines))


def words_in_sight(markdown: str) -> int:
    shown = re.sub(r"<details>.*?<summary>(.*?)</summary>.*?</details>|<!--.*?-->", r"\1", markdown, flags=re.S)
    return sum(bool(word.strip("|-")) for word in shown.split())
