"""Writing a reply, token by token."""

import math
import random
from contextlib import suppress
from typing import Any

from evalkit.calls import Generate, Message, Reply, Result, Usage
from evalkit.errors import InputError
from evalkit.models.local.end_of_turn import EndOfTurn
from evalkit.models.local.runtime import Logits, Runtime
from evalkit.models.local.sampling import draw
from evalkit.models.local.scheduler import Sequence
from evalkit.models.local.template import ChatFormat
from evalkit.models.local.work import NOT_FINITE, Work, first_token, overflow
from evalkit.models.thinking import left_open, split_reasoning
from evalkit.text import common_prefix, digest


def generate(
    request: Generate, runtime: Runtime, chat: ChatFormat, stop: tuple[str, ...], end: EndOfTurn | None
) -> Work:
    rendered = chat.render(request.prompt, request.sampling.thinking)
    tokens = chat.encode(rendered) or [first_token(runtime.vocabulary)]
    if len(tokens) >= runtime.context:
        return overflow(len(tokens), runtime.context)
    stops = request.stop
    unmatched = []
    if not isinstance(request.prompt, str):
        stops += stop or chat.stops
        if end:
            stops += (end.text,)
        if end and end.export_runs_on:
            unmatched.append(
                f"its config does not list {end.text.strip()}, its template's end of turn, as an EOS token "
                "(evalkit stops there, but an export will run on until that token is in eos_token_id)"
            )
    if chat.drops_system(request.prompt, request.sampling.thinking):
        unmatched.append("its chat template drops the system prompt, so the model never saw it")
    writer = _Writer(tokens, request, runtime, stops)
    if runtime.recurrent and not isinstance(request.prompt, str):
        # A template may write this turn's opening differently once it is history, so see where the next turn parts.
        next_turn = (*request.prompt, Message("assistant", "Yes."), Message("user", "And?"))
        with suppress(InputError):
            writer.marks.add(common_prefix(tokens, chat.encode(chat.render(next_turn, request.sampling.thinking))))

    def result() -> Result:
        if not writer.finish:
            return NOT_FINITE
        answer, reasoning = split_reasoning(left_open(rendered) + runtime.vocabulary.decode(bytes(writer.spelt)))
        setup: dict[str, Any] = {"batch_size": runtime.batch_size}
        return Reply(answer, writer.finish, reasoning, Usage(len(tokens), writer.written), setup, tuple(unmatched))

    return Work([writer], result)


class _Writer(Sequence):
    def __init__(self, tokens: list[int], request: Generate, runtime: Runtime, stops: tuple[str, ...]) -> None:
        super().__init__(list(tokens), len(tokens) - 1)
        self.sampling = request.sampling
        self.runtime = runtime
        self.stops = [stop.encode() for stop in stops]
        asked = request.prompt
        user_turns = asked if isinstance(asked, str) else [m.content for m in asked if m.role == "user"]
        self.random = random.Random(digest(self.sampling.seed, user_turns))
        self.spelt = bytearray()
        self.written = 0
        self.finish = ""

    def read(self, logits: Logits, rows: range) -> None:
        token = logits.best[rows[0]]
        if not math.isfinite(logits.peaks[rows[0]]):
            return
        if self.sampling.temperature > 0 or self.sampling.repeat_penalty != 1:
            token = draw(logits.row(rows[0]), self.tokens, self.sampling, self.random.random())
        self.written += 1
        if token in self.runtime.vocabulary.stop_ids or self._reaches_stop(token):
            self.finish = "stop"
        elif self.written == self.sampling.max_tokens:
            self.finish = "length"
        elif len(self.tokens) == self.runtime.context:
            self.finish = "context"
        else:
            self.tokens.append(token)

    def _reaches_stop(self, token: int) -> bool:
        before = len(self.spelt)
        self.spelt += self.runtime.vocabulary.piece(token)
        found = []
        for stop in self.stops:
            # A stop string may have begun in an earlier token.
            at = self.spelt.find(stop, max(0, before - len(stop)))
            if at >= 0:
                found.append(at)
        if found:
            del self.spelt[min(found) :]
        return bool(found)
