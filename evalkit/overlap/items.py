"""The test items of a contamination scan."""

from collections.abc import Iterator
from pathlib import Path

from evalkit.errors import InputError
from evalkit.overlap.ngrams import TestItem
from evalkit.readers.yaml_file import read_yaml
from evalkit.study import builtin
from evalkit.study.prompts import read_prompts


def read_test_items(written: str) -> Iterator[TestItem]:
    """From a built-in set, a file of prompts, or an lm-eval task's name or file."""
    path = builtin.prompt_sets().get(written, Path(written))
    if path.is_file() and not _is_task_file(path):
        for item in read_prompts(path):
            prompts = sorted((turn.prompt for turn in item.turns), key=len, reverse=True)
            rest = (text for turn in item.turns for text in (turn.context, turn.reference) if text)
            yield TestItem(item.id, [*prompts, *rest])
        return
    if not path.is_file() and ("/" in written or path.suffix):
        raise InputError(f"'{written}' is neither a file, a built-in prompt set nor the name of an lm-eval task.")
    from evalkit.suites import lm_eval_tasks

    for task in lm_eval_tasks.load(written, Path())["tasks"].values():
        for name, texts in lm_eval_tasks.passages(task):
            yield TestItem(name, sorted(texts, key=len, reverse=True))


def _is_task_file(path: Path) -> bool:
    data = read_yaml(path).data if path.suffix in (".yaml", ".yml") else None
    return isinstance(data, dict) and not data.keys().isdisjoint({"task", "group"})
