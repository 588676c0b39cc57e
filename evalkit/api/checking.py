"""`evalkit.gate` and `evalkit.check`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evalkit.api import arguments
from evalkit.api.arguments import PathLike, Rows
from evalkit.api.results import Results, finish
from evalkit.errors import InputError
from evalkit.gating.request import gate_request
from evalkit.replies.check import check as check_file
from evalkit.runs.folder import OutFolder
from evalkit.runs.pipeline import run_gate

if TYPE_CHECKING:
    from pandas import DataFrame


def gate(
    reference: Any,
    candidates: Any,
    *,
    lang: str = "en",
    text: Rows = None,
    prompts: Rows = None,
    limit: int | None = None,
    max_tokens: int = 256,
    max_kl: float = 0.05,
    judge: Any = None,
    margin: float = 0.1,
    name: str = "gate",
    max_cost: float | None = None,
    out: PathLike = ".",
) -> Results:
    """Pass or fail one quant, or a list of them, against their reference. `gate_verdicts` has the outcome."""
    models = arguments.named_by_text([reference], "A gate's reference")
    models += arguments.named_by_text(candidates, "A candidate")
    if len(models) < 2:
        raise InputError("Name one candidate or more.")
    arguments.check_counts(max_tokens=max_tokens, limit=limit)
    if not (max_kl > 0 and 0 <= margin <= 0.5):
        raise InputError("'max_kl' must be above 0, and 'margin' from 0 to 0.5.")
    with arguments.source_of(prompts, "prompts") as source, arguments.source_of(text, "text") as texts:
        request = gate_request(
            models,
            lang=arguments.language(lang) or "en",
            text=Path(texts) if texts else None,
            prompts=source,
            limit=limit,
            max_tokens=max_tokens,
            max_kl=max_kl,
            judge=arguments.named_by_text(judge, "A judge"),
            margin=margin,
            name=name,
        )
    request = replace(request, study=arguments.without_source(request.study, prompts, source))
    folder = OutFolder(Path(out))
    with folder.runner(request.study.spec, Path(), max_cost, ray=None) as runner:
        return finish(run_gate(runner, request), runner, folder)


# Quoted, or `inspect.signature` would fail: only type checkers import that name.
def check(replies: Rows, lang: str | None = None, *, sample: Rows = None) -> "DataFrame":  # noqa: UP037
    """A row of flags for each reply in a file, a list or a dataset."""
    from pandas import DataFrame

    with arguments.source_of(replies, "replies") as source, arguments.source_of(sample, "sample") as lesson:
        if not source:
            raise InputError("'replies' must be a file, a list or a dataset.")
        found = check_file(Path(source), arguments.language(lang), Path(lesson) if lesson else None)
        return DataFrame([checked.row() for checked in found])
