"""Taking one run out of a store, with the results and votes that it used and nothing private."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from evalkit.calls import Failure, Reply, Result
from evalkit.errors import InputError
from evalkit.models.remote.spec import RemoteSpec, web_address
from evalkit.models.spec import ModelSpec
from evalkit.privacy import is_private_path, public_message, public_path
from evalkit.review.pairings import pairings
from evalkit.review.votes import stored_votes
from evalkit.runs.record import Run
from evalkit.runs.summary import StoredRun
from evalkit.store import Store
from evalkit.study.spec import StudySpec
from evalkit.text import digest

_ADDRESS = re.compile(r"https?://[^\s'\"]*[^\s'\".,:;)]")
_THIS_MACHINE = ("localhost", "127.0.0.1", "::1")


def write_evidence(stored: StoredRun, path: Path) -> None:
    """As a new store. The same run and votes always give the same bytes."""
    _check_publishable(stored)
    with path.open("xb", buffering=0) as file:
        store = Store(path, file, index=False)
        used = {}
        # Each line is written anew, because one of version 1 may hold what reading it leaves out.
        for key, found in sorted(stored.store.stamped(stored.run.used).items()):
            store.add(key, found.model, _public_result(found.result))
            used[key] = store.versions(key)[-1].stamp
        _public_run(stored.run).model_copy(update={"used": used}).save(store)
        for vote in _anonymous_votes(stored):
            store.put("vote", digest(vote["reviewer"], vote["pair"]), vote)


def _check_publishable(stored: StoredRun) -> None:
    if stored.results.lost:
        raise InputError(f"The store lacks {stored.results.lost} of the results of '{stored.name}'. Run it again.")
    for arm in stored.run.study.spec.arms:
        if is_private_path(arm):
            raise InputError(
                f"The arm '{arm}' is named after a path on this machine, which would be published. "
                "Run the study again with another name for it: nothing that is stored is asked again."
            )


def _public_address(url: str) -> str:
    """A host's name can be an account's, or tell of a private network."""
    parts = web_address(url)
    return url if parts and parts.hostname in _THIS_MACHINE else "https://…"


def _public_text(message: str) -> str:
    return _ADDRESS.sub(lambda found: _public_address(found[0]), public_message(message))


def _public_result(result: Result) -> Result:
    if isinstance(result, Failure):
        return Failure(_public_text(result.message), result.kind)
    if isinstance(result, Reply):
        return replace(result, answered_as=public_path(result.answered_as))
    return result


def _public_model(spec: ModelSpec) -> ModelSpec:
    if not isinstance(spec, RemoteSpec):
        return spec
    return spec.model_copy(update={"api_key_env": None, "base_url": spec.base_url and _public_address(spec.base_url)})


def _public_spec(spec: StudySpec) -> StudySpec:
    arms = {arm: _public_model(model) for arm, model in spec.arms.items()}
    return spec.model_copy(update={"arms": arms, "judge": tuple(map(_public_model, spec.judge))})


def _public_fingerprint(fingerprint: dict[str, Any]) -> dict[str, Any]:
    """A server's list of models names their owner."""
    return {name: value for name, value in fingerprint.items() if name not in ("url", "reports")}


def _public_run(run: Run) -> Run:
    """A run's record has no paths already. Strangers get less still than those who share a repository."""
    written = run.study.written and _public_spec(run.study.written)
    tasks = {
        name: task.model_copy(update={"unscored": {arm: _public_text(why) for arm, why in task.unscored.items()}})
        for name, task in run.suites.tasks.items()
    }
    gate = run.gate
    if gate:
        models = {
            arm: model.model_copy(update={"mismatches": list(map(_public_text, model.mismatches))})
            for arm, model in gate.models.items()
        }
        gate = gate.model_copy(update={"models": models})
    return run.model_copy(
        update={
            "study": run.study.model_copy(update={"spec": _public_spec(run.study.spec), "written": written}),
            "arms": {arm: _public_fingerprint(fingerprint) for arm, fingerprint in run.arms.items()},
            "judges": list(map(_public_fingerprint, run.judges)),
            "suites": run.suites.model_copy(update={"tasks": tasks}),
            "gate": gate,
            "problems": list(map(_public_text, run.problems)),
            "failures": {key: _public_text(message) for key, message in run.failures.items()},
            "locations": "",
        }
    )


def _anonymous_votes(stored: StoredRun) -> list[dict[str, Any]]:
    """Reviewers gave their names to the author, not to the world. When they voted is left out too."""
    votes = stored_votes(stored.store, stored.replies.values())
    shown = [pairing for replies in stored.replies.values() for pairing in pairings(replies)] if votes else []
    # A vote names the set in which it was cast, which may be another study's.
    places = {pairing.id: f"{pairing.set}/{pairing.item}" for pairing in shown if pairing.id in votes}
    numbers: dict[str, int] = {}
    return [
        vote.model_dump()
        | {"prompt": place, "time": 0, "reviewer": f"reviewer {numbers.setdefault(reviewer, len(numbers) + 1)}"}
        for pair, place in places.items()
        for reviewer, vote in votes[pair].items()
    ]
