"""`evalkit.compare`: the command of that name, for objects too."""

from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

from evalkit.api import arguments
from evalkit.api.arguments import PathLike, Rows
from evalkit.api.results import Results
from evalkit.api.studies import run_loaded
from evalkit.errors import InputError, require
from evalkit.models import memory, registry
from evalkit.models.live import LiveSpec
from evalkit.readers.rows import columns_said_once
from evalkit.study import draft, written_models
from evalkit.study.load import on_command_line, validate


def compare(
    arms: Mapping[str, Any],
    prompts: Rows = None,
    lang: str | None = None,
    judge: Any = "auto",
    max_tokens: int | None = None,
    out: PathLike = ".",
    *,
    limit: int | None = None,
    name: str | None = None,
    max_cost: float | None = None,
    ray: str | None = None,
) -> Results:
    """Compare models, or test one.

    `arms` maps names to a model string, a `(model, tokenizer)`, or a function from messages to text. `prompts` is a
    file, a list or a dataset. `judge=None` means none; left out, it is chosen by your API keys.
    """
    if not (isinstance(arms, Mapping) and arms and all(isinstance(arm, str) and arm.strip() for arm in arms)):
        raise InputError(
            "'arms' must map names to models, as in {'tuned': (model, tokenizer), 'stock': 'hf:OWNER/REPO'}."
        )
    arguments.check_counts(max_tokens=max_tokens, limit=limit)
    with arguments.in_arguments(), ExitStack() as stack:
        with arguments.source_of(prompts, "prompts") as source, columns_said_once():
            written = {arm: _written(arm, given) for arm, given in arms.items()}
            if in_memory := [arm for arm, model in written.items() if isinstance(model, memory.Spec)]:
                if ray is not None:
                    raise InputError(
                        f"'{in_memory[0]}' is in this process's memory, which Ray's workers cannot reach. "
                        "Leave out 'ray', or save the model and name its folder with hf:."
                    )
                require("hf", "torch", "transformers", "psutil")
                from evalkit.models.memory.process import process_kept

                stack.enter_context(process_kept())
            drafted = draft.comparison(
                written,
                prompts=source,
                lang=arguments.language(lang),
                judge=None if judge == "auto" else arguments.named_by_text(judge, "A judge"),
                limit=limit,
                max_tokens=max_tokens,
                name=name,
            )
            study = arguments.without_source(drafted.load(), prompts, source)
        return run_loaded(study, drafted.document, out, max_cost, ray)


def _written(arm: str, given: Any) -> written_models.Written:
    """As in a study, a dict gives a model its options."""
    options = dict(given) if isinstance(given, Mapping) else {"model": given}
    model = options.get("model")
    if isinstance(model, str):
        return written_models.written_model(options if isinstance(given, Mapping) else model)
    if isinstance(model, tuple | list) and len(model) == 2:
        engine = "memory"
    # A model, a tokenizer and a pipeline can be called too, but not with messages for text.
    elif callable(model) and not hasattr(model, "save_pretrained"):
        engine = "function"
    else:
        raise InputError(
            f"The arm '{arm}' is a {type(model).__name__}. Give a string such as 'hf:OWNER/REPO', "
            "a pair (model, tokenizer), or a function from messages to text."
        )
    spec = validate(registry.parse, on_command_line(options | {"model": f"{engine}:{arm}"}))
    assert isinstance(spec, LiveSpec)
    return spec.holding(model)
