"""`tasks: auto`. lm-eval's tasks state no language, but those of three families are named for theirs."""

import logging
from pathlib import Path

from evalkit.errors import InputError, require
from evalkit.language.codes import language_name
from evalkit.study.naming import names_for
from evalkit.study.spec import AUTO, Suites

# How each family's names start, and the files whose names end in a language.
_FAMILIES = {
    "belebele_": "belebele/belebele_*.yaml",
    "multiblimp_": "multiblimp/multiblimp_*.yaml",
    "global_piqa_nonparallel_cloze_": "global_piqa/nonparallel_cloze/[!_]*.yaml",
}

log = logging.getLogger(__name__)


def named_tasks(suites: Suites) -> list[str]:
    if AUTO not in suites.tasks:
        return list(suites.tasks)
    if not suites.lang:
        raise InputError("'tasks: auto' needs the study's language, and its prompts name none. Add 'lang' beside it.")
    found = [task for task in tasks_for(suites.lang) if task not in suites.tasks]
    log.info(f"The lm-eval tasks for {language_name(suites.lang)}: {', '.join(found)}.")
    return [task for written in suites.tasks for task in (found if written == AUTO else [written])]


def tasks_for(lang: str) -> list[str]:
    require("suites", "lm_eval")
    import lm_eval.tasks

    folder, tasks = Path(lm_eval.tasks.__file__).parent, []
    for prefix, files in _FAMILIES.items():
        endings = sorted(file.stem.removeprefix(prefix) for file in folder.glob(files))
        tasks += [prefix + ending for ending in names_for(lang, endings)]
    if not tasks:
        raise InputError(
            f"Belebele, MultiBLiMP and Global PIQA have no task in {language_name(lang)}. "
            "Name tasks yourself, or use 'texts' for bits per byte."
        )
    return tasks
