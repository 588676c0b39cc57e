"""Serving calls from a local engine."""

from abc import abstractmethod
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from evalkit.calls import Call, Generate, Message, Request, Score, ScoreText, Trace
from evalkit.disk import read_text
from evalkit.errors import InputError, Stopped
from evalkit.models.base import Backend, Feed, Served
from evalkit.models.local.divergence import trace
from evalkit.models.local.end_of_turn import EndOfTurn, unlisted_end
from evalkit.models.local.fixes import FIXES, Fix
from evalkit.models.local.generation import generate
from evalkit.models.local.quirks import Quirks, find_quirks
from evalkit.models.local.runtime import Runtime
from evalkit.models.local.scheduler import Scheduler, Sequence
from evalkit.models.local.scoring import score, score_text
from evalkit.models.local.spec import LocalSpec
from evalkit.models.local.template import ALPACA, ChatFormat, has_system
from evalkit.models.local.vocabulary import Vocabulary
from evalkit.models.local.weights import file_stamp
from evalkit.models.local.work import Work
from evalkit.models.shared import free_unused_weights


class Local(Backend):
    spec: LocalSpec

    engine_fixes: ClassVar[tuple[Fix, ...]] = ()
    _scheduler: Scheduler | None = None
    _kept = False
    # Of the files, from just before they were hashed.
    _stamps: object = None

    @property
    @abstractmethod
    def files(self) -> list[Path]:
        """The files that hold the weights."""

    def identity_files(self) -> list[Path]:
        """Every file that `identify` hashes, as the folders are now."""
        return self.files

    @abstractmethod
    def identify(self) -> dict[str, Any]:
        """The engine's own part of the fingerprint."""

    @abstractmethod
    def load_vocabulary(self) -> Vocabulary:
        """The tokenizer alone, without the weights."""

    @abstractmethod
    def load_runtime(self) -> Runtime: ...

    def fingerprint(self) -> dict[str, Any]:
        return self._fingerprint

    @cached_property
    def _fingerprint(self) -> dict[str, Any]:
        self._stamps = self._read_stamps()
        return self.identify() | {"template": self.template, "stop": self.spec.stop, "context": self.spec.context}

    def _read_stamps(self) -> object:
        try:
            return {path: file_stamp(path) for path in self.identity_files()}
        except OSError:
            return None

    def check_unchanged(self) -> None:
        """Weights load long after they are hashed, and then stay mapped from their files, which a trainer may write."""
        self.fingerprint()
        if self._read_stamps() != self._stamps:
            raise Stopped(
                f"The files of {self.spec.model} changed during the run, so nothing more was asked of it. "
                "Run again once they are written, or evaluate a copy."
            )

    def fixes(self, request: Request) -> list[str]:
        return [fix.name for fix in self._fixes if fix.affects_request(request)]

    @cached_property
    def _fixes(self) -> list[Fix]:
        return [fix for fix in (*FIXES, *self.engine_fixes) if fix.affects_model(self)]

    @cached_property
    def quirks(self) -> Quirks:
        return find_quirks(self)

    @cached_property
    def template(self) -> str | None:
        written = self.spec.template
        if written is None or "{" in written:
            source = written
        else:
            source = ALPACA if written == "alpaca" else read_text(self.workspace.path(written))
        if source is not None and not any(mark in source for mark in ("{prompt}", "messages")):
            raise InputError("'template' must be alpaca, a format with {prompt} in it, or a Jinja chat template.")
        return source

    def chat_format(self, vocabulary: Vocabulary) -> ChatFormat:
        return ChatFormat(vocabulary, self.template, self.spec.model)

    def check(self, chat: bool) -> None:
        if chat:
            self.chat_format(self.load_vocabulary()).render((Message("user", "Hello"),))

    def _check_system_role(self, feed: Feed) -> None:
        """A template that refuses a system prompt says so before the weights load."""
        prompts = (call.request.prompt for call in feed.waiting if isinstance(call.request, Generate | Score))
        prompt = next(filter(has_system, prompts), None)
        # A loader may bring its own tokenizer.
        if prompt and not self._scheduler and not getattr(self.spec, "loader", None):
            self.chat_format(self.load_vocabulary()).render(prompt)

    def serve(self, feed: Feed) -> Served:
        self.check_unchanged()
        self._check_system_role(feed)
        if not self._scheduler:
            self.workspace.shared.make_room_for(self.base_key())
        try:
            scheduler = self._scheduler = self._scheduler or Scheduler(self.load_runtime())
        finally:
            # Half-written weights may fail to load, and then the writing is the cause to name.
            self.check_unchanged()
        chat = self.chat_format(scheduler.runtime.vocabulary)
        end = unlisted_end(chat, self.spec.stop)
        # Requests that start alike become neighbours, and the order no longer depends on the study's.
        feed.waiting = deque(sorted(feed.waiting, key=_text_order))
        scheduler.expect(
            sum(len(call.request.continuations) if isinstance(call.request, Score) else 1 for call in feed.waiting)
        )
        running: dict[Sequence, tuple[Call, Work]] = {}
        finished: list[tuple[Call, Work]] = []

        def more() -> bool:
            if (call := feed.take()) is None:
                return False
            work = self._plan(call, feed.model_id, scheduler.runtime, chat, end)
            scheduler.waiting.extend(work.sequences)
            running.update(dict.fromkeys(work.sequences, (call, work)))
            if not work.sequences:
                finished.append((call, work))
            return True

        while feed.waiting or running:
            for sequence in scheduler.step(more):
                call, work = running.pop(sequence)
                if running.keys().isdisjoint(work.sequences):
                    finished.append((call, work))
            if finished:
                self.check_unchanged()
            for call, work in finished:
                yield call, work.result()
            finished.clear()

    def _plan(self, call: Call, model_id: str, runtime: Runtime, chat: ChatFormat, end: EndOfTurn | None) -> Work:
        match call.request:
            case Generate() as request:
                return generate(request, runtime, chat, self.spec.stop, end)
            case Score() as request:
                return score(request, runtime, chat)
            case ScoreText() as request:
                return score_text(request, runtime, chat)
            case Trace() as request:
                is_reference = request.reference == model_id
                return trace(request, runtime, chat, self.workspace.scratch, is_reference)
        raise TypeError(call.request)

    @contextmanager
    def kept_loaded(self) -> Iterator[None]:
        self._kept = True
        try:
            yield
        finally:
            self._kept = False
            self.close()

    def close(self) -> None:
        if self._scheduler and not self._kept:
            self._scheduler.runtime.close()
            self._scheduler = None
            self.free_weights()

    def free_weights(self) -> None:
        """After the runtime has closed."""
        free_unused_weights()


def _text_order(call: Call) -> tuple[str, str, str]:
    prompt = getattr(call.request, "prompt", "")
    text = prompt if isinstance(prompt, str) else "\n".join(message.content for message in prompt)
    return type(call.request).__name__, text, call.key
