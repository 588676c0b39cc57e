"""Writing the review page, and taking in or withdrawing the files that it saves."""

import logging
from collections.abc import Sequence
from pathlib import Path

from evalkit.api.arguments import PathLike
from evalkit.api.results import Results
from evalkit.errors import InputError, some
from evalkit.render.numbers import plural
from evalkit.review import vote_files
from evalkit.review.page import write_page
from evalkit.review.pairings import in_random_order
from evalkit.review.votes import stored_votes
from evalkit.runs.folder import OutFolder, last_run
from evalkit.runs.summary import StoredRun
from evalkit.store import Store
from evalkit.study.load import StudyLike, document_or_name, review_words

log = logging.getLogger(__name__)


def review_page(study: StudyLike, limit: int, out: PathLike = ".") -> Path:
    """Write the page, with at most `limit` pairs. Gives its path."""
    folder, document = OutFolder(Path(out)), document_or_name(study)
    stored = last_run(Store(folder.store), document)
    chosen = in_random_order(stored.replies.values())[:limit]
    path = folder.pages(stored.name) / "review.html"
    write_page(path, chosen, {} if isinstance(document, str) else review_words(document))
    log.info(f"Send this page of {len(chosen)} pairs to your reviewers, and pass the files they save to --import.")
    return path


def import_votes(study: StudyLike, paths: Sequence[Path], out: PathLike = ".") -> tuple[Results, list[str]]:
    """Gives the new results, and a message for each file of which some votes were refused."""
    folder, refusals = OutFolder(Path(out)), []
    files = {path: vote_files.read_vote_file(path) for path in paths}
    with Store.writable(folder.store) as store:
        stored = last_run(store, document_or_name(study))
        current = {pairing.id for pairing in in_random_order(stored.replies.values())}
        for path, file in files.items():
            log.info(f"{path}: {vote_files.import_file(file, current, store)}")
            if stale := vote_files.refused(file, current):
                refusals.append(f"{path}: the replies to {some(stale, 30)} have changed, so these votes were refused.")
        for sentence in vote_files.renamings(store, current):
            log.warning(sentence)
        _log_total(current, stored)
        return Results.written(stored, folder), refusals


def withdraw_votes(study: StudyLike, paths: Sequence[Path], out: PathLike = ".") -> Results:
    """As if the files had never been imported."""
    folder = OutFolder(Path(out))
    files = {path: vote_files.read_vote_file(path) for path in paths}
    with Store.writable(folder.store) as store:
        stored = last_run(store, document_or_name(study))
        if unknown := [path for path, file in files.items() if not vote_files.was_imported(file, store)]:
            raise InputError(f"Nothing was withdrawn: {some(unknown)} was never imported, or has been edited since.")
        for path, file in files.items():
            vote_files.withdraw_file(file, store)
            log.info(f"{path} is withdrawn. Any other files by {file.reviewer} still count.")
        _log_total({pairing.id for pairing in in_random_order(stored.replies.values())}, stored)
        return Results.written(stored, folder)


def _log_total(current: set[str], stored: StoredRun) -> None:
    by_pair = stored_votes(stored.store, stored.replies.values())
    said = [entry for pair, by_name in by_pair.items() if pair in current for entry in by_name.items()]
    votes, reviewers = sum(vote.decides for _, vote in said), len({reviewer for reviewer, _ in said})
    log.info(f"The study now has {plural(votes, 'vote')} from {plural(reviewers, 'reviewer')}.")
