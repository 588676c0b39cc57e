"""Who wrote a set's prompts, in words that follow "The prompts are"."""

from contextlib import suppress
from pathlib import Path

import orjson

from evalkit.disk import open_text
from evalkit.errors import some

BUILT_IN = "built in: model-written, and not yet checked by native speakers"
OWN = "from the study's own file"
# The field in which `evalkit prompts` names its model. A person who rewrites a row can change it.
WRITTEN_BY = "written_by"


def of_file(path: Path) -> str:
    authors = set()
    if path.suffix.lower() == ".jsonl":
        with open_text(path) as file:
            for line in file:
                with suppress(orjson.JSONDecodeError, KeyError, TypeError):
                    if WRITTEN_BY in line and (author := orjson.loads(line)[WRITTEN_BY]):
                        authors.add(str(author))
    return f"{OWN}, which says that they were written by {some(sorted(authors))}" if authors else OWN
