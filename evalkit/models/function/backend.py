"""Asking a user's function for each reply."""

import inspect
import logging
import uuid
from functools import cached_property
from typing import Any

from evalkit.calls import Failure, Generate, Reply, Sampling
from evalkit.errors import InputError
from evalkit.models.base import Backend, Feed, Served
from evalkit.models.function import Spec
from evalkit.models.thinking import split_reasoning
from evalkit.text import encodable, printable

_UNKNOWN_SETTINGS = "it is a function, which chooses its own settings"

log = logging.getLogger(__name__)


class Function(Backend):
    spec: Spec

    def fingerprint(self) -> dict[str, Any]:
        return {"engine": "function", "run": self._run}

    @cached_property
    def _run(self) -> str:
        """Nothing tells what a function depends on, so in each run it is a new model. A judge's keys hold only text."""
        assert callable(self.spec.held)
        return uuid.uuid4().hex

    def unmatched(self, sampling: Sampling) -> list[str]:
        return [_UNKNOWN_SETTINGS]

    def serve(self, feed: Feed) -> Served:
        raised: set[str] = set()
        while call := feed.take():
            assert isinstance(call.request, Generate) and not isinstance(call.request.prompt, str)
            messages = [{"role": message.role, "content": message.content} for message in call.request.prompt]
            try:
                text = self.spec.held(messages)
            except Exception as error:
                # Its words may hold a key or a path, so they are shown and never stored.
                if (kind := type(error).__name__) not in raised:
                    raised.add(kind)
                    log.warning(printable(f"{self.spec.model} raised {kind}: {error}"))
                yield call, Failure(f"it raised {kind}")
            else:
                yield call, self._reply(text)

    def _reply(self, text: object) -> Reply:
        if inspect.iscoroutine(text):
            text.close()
            raise InputError(f"{self.spec.model} is async. Give a plain function that returns the reply's text.")
        if not isinstance(text, str):
            raise InputError(f"{self.spec.model} must return the reply as a string, not {type(text).__name__}.")
        answer, reasoning = split_reasoning(encodable(str(text)))
        return Reply(answer, "stop", reasoning, unmatched=(_UNKNOWN_SETTINGS,))
