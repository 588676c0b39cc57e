"""Noticing when the model behind an address changes, by the name that the server gives with each reply."""

from evalkit.calls import Reply, Result
from evalkit.errors import Stopped
from evalkit.models.base import Unreachable
from evalkit.models.remote.backend import Remote
from evalkit.runner.jobs import Model
from evalkit.store import Store
from evalkit.text import digest


class ServedNames:
    """A hosted alias answers under a dated name, so the name to expect is learnt from the first reply."""

    def __init__(self, store: Store) -> None:
        self.store = store
        # By model id.
        self._expected: dict[str, str] = {}

    def identify(self, backend: Remote, fingerprint_hash: str) -> str:
        """The model's id. Each name after the first at one address is a model of its own."""
        names = self._names(fingerprint_hash)
        if not names:
            return fingerprint_hash
        # Once an address has had two models, only a reply can tell which one is there now.
        name = names[0] if len(names) == 1 else backend.ask_name()
        model_id = fingerprint_hash if name == names[0] else digest(fingerprint_hash, name)
        self._expected[model_id] = name
        return model_id

    def is_from(self, model: Model, result: Result) -> bool:
        name = result.answered_as if isinstance(result, Reply) else ""
        return not name or name == self._expected.get(model.id, name)

    def confirm(self, model: Model, result: Result) -> None:
        """Stops the run, before a result is stored, if another model gave it."""
        backend = model.backend
        if not (isinstance(backend, Remote) and isinstance(result, Reply)):
            return
        name, expected = result.answered_as, self._expected.get(model.id)
        is_new_name = bool(name) and name != expected
        if backend.may_have_restarted or is_new_name:
            backend.may_have_restarted = False
            try:
                listed = backend.fingerprint()
            except Unreachable as error:
                raise Stopped(f"{backend.spec.model}: {error.message}", error.server_said) from None
            if listed != model.fingerprint:
                raise _changed(model, "now lists another model")
        if not is_new_name:
            return
        names = self._names(fingerprint_hash := digest(model.fingerprint))
        self.store.put("names", fingerprint_hash, list(dict.fromkeys([*names, name])))
        if expected:
            raise _changed(model, f"now answers as {name}, not as {expected}")
        self._expected[model.id] = name

    def _names(self, fingerprint_hash: str) -> list[str]:
        return self.store.get("names", fingerprint_hash) or []


def _changed(model: Model, how: str) -> Stopped:
    return Stopped(
        f"The server of {model.spec.model} {how}, so its last replies were not kept. "
        "Start the earlier model again to continue, or run again to ask everything of the new one."
    )
