"""From the models that a study names to backends with an identity, before any weights load or money is spent."""

import logging
from typing import Any

from evalkit.errors import InputError
from evalkit.models import registry
from evalkit.models.base import Backend, Unreachable, Workspace
from evalkit.models.remote.backend import Remote
from evalkit.models.spec import LOGISTICS, ModelSpec
from evalkit.privacy import public_path, public_url
from evalkit.runner.jobs import Model
from evalkit.runner.served_names import ServedNames
from evalkit.store import Store
from evalkit.text import digest

log = logging.getLogger(__name__)


class Models:
    def __init__(self, store: Store, workspace: Workspace) -> None:
        self.store = store
        self.workspace = workspace
        self.served_names = ServedNames(store)
        # By id, the models that could not be asked who they are. Only their stored results can be used.
        self.unreachable: dict[str, str] = {}
        self._opened: dict[ModelSpec, Model] = {}

    def open(self, spec: ModelSpec, chat: bool) -> Model:
        # A system prompt is part of the request, not of the model.
        spec = spec.model_copy(update={"system": None})
        if spec not in self._opened:
            self._opened[spec] = self._identify(registry.create(spec, self.workspace))
        model = self._opened[spec]
        # Checking a local model loads its tokenizer, which a finished study does not need.
        if spec.can.verified and model.id not in self.store.models and not self.workspace.offline:
            model.backend.check(chat)
        return model

    def _identify(self, backend: Backend) -> Model:
        spec, offline = backend.spec, self.workspace.offline
        if isinstance(backend, Remote) and not offline:
            backend.check(chat=True)
        name = digest(spec.model_dump(exclude_defaults=True, exclude=LOGISTICS))
        try:
            fingerprint = backend.fingerprint()
            model = Model(backend, fingerprint, self._id(backend, digest(fingerprint)))
        except Unreachable as error:
            model = self._recall(backend, name, error)
        else:
            if not offline:
                self.store.put("model", name, public_fingerprint(fingerprint | {"id": model.id}))
        # Two spellings of one local model load its weights once.
        twins = (other for other in self._opened.values() if spec.can.verified and other.id == model.id)
        return next(twins, model)

    def _id(self, backend: Backend, fingerprint_hash: str) -> str:
        if isinstance(backend, Remote):
            return self.served_names.identify(backend, fingerprint_hash)
        if alias := self.store.get("alias", fingerprint_hash):
            return str(alias)
        earlier = backend.version_1_fingerprint() if fingerprint_hash not in self.store.models else None
        if earlier is None or digest(earlier) not in self.store.models:
            return fingerprint_hash
        if not self.workspace.offline:
            self.store.put("alias", fingerprint_hash, digest(earlier))
        return digest(earlier)

    def _recall(self, backend: Backend, name: str, error: Unreachable) -> Model:
        remembered = self.store.get("model", name)
        if remembered is None and not self.workspace.offline:
            raise InputError(error.message, error.server_said) from None
        fingerprint = public_fingerprint(remembered or {"engine": "unknown", "name": name})
        backend.recall(fingerprint)
        self.unreachable[fingerprint["id"]] = f"{backend.spec.model}: {error.message}"
        if not self.workspace.offline:
            log.warning(f"{backend.spec.model}: {error} Its stored results are used.")
        return Model(backend, fingerprint, fingerprint["id"])


def public_fingerprint(fingerprint: dict[str, Any]) -> dict[str, Any]:
    """As the store holds it. With its paths and its address shortened it no longer gives its id, so it states that."""

    def shortened(name: str, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: shortened(key, part) for key, part in value.items()}
        if isinstance(value, str):
            return public_url(value) if name == "url" else public_path(value)
        return value

    return {**shortened("", fingerprint), "id": fingerprint.get("id") or digest(fingerprint)}
