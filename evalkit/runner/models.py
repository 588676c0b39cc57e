"""From the models that a study names to backends with an identity, before any weights load or money is spent."""

import logging
from typing import Any

from evalkit import backends
from evalkit.backends.base import Backend, Unreachable, Workspace
from evalkit.errors import InputError
from evalkit.runner.jobs import Model
from evalkit.store import Store
from evalkit.study.models import LOGISTICS, ModelSpec
from evalkit.text import digest

log = logging.getLogger(__name__)


class Models:
    def __init__(self, store: Store, workspace: Workspace) -> None:
        self.store = store
        self.workspace = workspace
        # By id, the models that could not be asked who they are. Only their stored results can be used.
        self.unreachable: dict[str, str] = {}
        self._opened: dict[ModelSpec, Model] = {}

    def open(self, spec: ModelSpec, chat: bool) -> Model:
        # A system prompt is part of the request, not of the model.
        spec = spec.model_copy(update={"system": None})
        if spec not in self._opened:
            self._opened[spec] = self._identify(backends.create(spec, self.workspace))
        model = self._opened[spec]
        # Checking a local model loads its tokenizer, which a finished study does not need.
        if spec.local and model.id not in self.store.models and not self.workspace.offline:
            model.backend.check(chat)
        return model

    def _identify(self, backend: Backend) -> Model:
        spec, offline = backend.spec, self.workspace.offline
        if spec.remote and not offline:
            backend.check(chat=True)
        name = digest(spec.model_dump(exclude_defaults=True, exclude=LOGISTICS))
        try:
            model = Model(backend, backend.fingerprint())
        except Unreachable as error:
            remembered: dict[str, Any] | None = self.store.get("model", name)
            if remembered is None and not offline:
                raise InputError(str(error)) from None
            model = Model(backend, remembered or {"engine": "unknown", "name": name})
            backend.recall(model.fingerprint)
            self.unreachable[model.id] = f"{spec.model}: {error}"
            if not offline:
                log.warning(f"{spec.model}: {error} Its stored results are used.")
        else:
            if not offline:
                self.store.put("model", name, model.fingerprint)
        # Two spellings of one local model load its weights once.
        twins = (other for other in self._opened.values() if spec.local and other.id == model.id)
        return next(twins, model)
