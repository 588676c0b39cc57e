"""Publishing one run's evidence, and checking a folder of it."""

import logging
from pathlib import Path

from evalkit.api.arguments import PathLike
from evalkit.api.results import Results
from evalkit.publishing.publish import publish_run
from evalkit.publishing.verify import Verification, verify_folder
from evalkit.runs.folder import OutFolder, last_run
from evalkit.store import Store
from evalkit.study.load import StudyLike, document_or_name

log = logging.getLogger(__name__)


def publish(study: Results | StudyLike, folder: PathLike = "eval", *, out: PathLike = ".") -> Path:
    """Write one run's evidence, and nothing else, into a folder that is ready to upload. Gives the folder."""
    if isinstance(study, Results):
        stored = study.stored
    else:
        stored = last_run(Store(OutFolder(Path(out)).store), document_or_name(study))
    publish_run(stored, Path(folder))
    if stored.run.problems:
        log.warning("The run is incomplete, and its published report says so.")
    return Path(folder)


def verify(folder: PathLike = "eval") -> Verification:
    """Rebuild every published figure from the folder alone. `ok` says if all agree, and `differences` what does not."""
    return verify_folder(Path(folder))
