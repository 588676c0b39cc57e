"""A dry run: the same jobs, with a stand-in for each result that the store lacks."""

from collections import defaultdict
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from evalkit.calls import PLANNED, Call, Failure, Generate, Recorded, Reply, Result, Usage
from evalkit.models.base import Workspace
from evalkit.models.file.backend import File
from evalkit.models.remote.backend import Remote
from evalkit.runner.jobs import Model, Task
from evalkit.runner.prices import guess_input_tokens, is_batched, total_cost
from evalkit.runner.runner import Runner
from evalkit.store import Store

# Until a judge's own replies are stored: its thinking, and its answer for each turn.
_JUDGE_THINKING_TOKENS = 500
_JUDGE_TURN_TOKENS = 100
# More than the mean token of any common tokenizer.
_LETTERS_PER_TOKEN = 6


@dataclass
class _Line:
    to_make: list[Call] = field(default_factory=list)
    stored: list[tuple[Call, Result]] = field(default_factory=list)


@dataclass(frozen=True)
class PlannedTask:
    stage: str
    name: str
    calls: int
    cached: int
    input_tokens: int
    output_tokens: int
    cost: float | None


@dataclass(frozen=True)
class Plan:
    calls: int
    cached: int
    cost: float | None
    # Set while replies are still to come, each of which is taken to fill its limit.
    upper_bound: bool
    stages: list[PlannedTask]
    # One request, as it would be sent.
    judge_prompt: object
    # By set and arm, the settings that are known beforehand not to apply.
    not_matched: dict[str, dict[str, list[str]]]


class Planner(Runner):
    def __init__(self, store: Store, workspace: Workspace) -> None:
        super().__init__(store, workspace)
        self._lines: dict[tuple[str, str, Model], _Line] = defaultdict(_Line)
        self._seen: set[str] = set()
        self._guessed_replies = False

    def _known(self, task: Task[Any, Any], call: Call, again: bool) -> Result:
        request = call.request
        if isinstance(request, Recorded):
            return File.read(request)
        found = None if again else self._stored(task.model, call)
        stored = found.result if found else None
        # Replies that are still to come can change which controls are chosen.
        uncertain = task.stage == "controls" and self._guessed_replies
        if again or call.key not in self._seen:
            self._seen.add(call.key)
            line = self._lines[task.stage, task.name, task.model]
            if stored is None or uncertain:
                line.to_make.append(call)
            else:
                line.stored.append((call, stored))
        if stored is None and isinstance(request, Generate) and not request.schema:
            self._guessed_replies |= task.stage == "generate"
            return Reply(_longest_reply(call.key, request), PLANNED)
        return stored or Failure("not made in a dry run")

    def plan(self, not_matched: dict[str, dict[str, list[str]]]) -> Plan:
        lines = [self._line(*name, line) for name, line in self._lines.items()]
        judged = [
            (model, call)
            for (stage, _, model), line in self._lines.items()
            if stage == "judge"
            for call in line.to_make or [call for call, _ in line.stored]
        ]
        return Plan(
            calls=sum(line.calls for line in lines),
            cached=sum(line.cached for line in lines),
            cost=total_cost(line.cost for line in lines),
            upper_bound=self._guessed_replies,
            stages=lines,
            judge_prompt=_as_sent(*judged[0]) if judged else None,
            not_matched=not_matched,
        )

    def _line(self, stage: str, name: str, model: Model, line: _Line) -> PlannedTask:
        spec = model.spec
        requests = [call.request for call in line.to_make if call.request]
        known = [
            (call.request, result.usage)
            for (_, _, owner), other in self._lines.items()
            for call, result in other.stored
            if owner is model
            and isinstance(call.request, Generate)
            and isinstance(result, Reply)
            and result.usage.input
        ]
        # The model's own counts for stored calls correct the guess.
        scale = (
            sum(usage.input for _, usage in known) / sum(guess_input_tokens(r, spec) for r, _ in known) if known else 1
        )
        judged = [usage.output / _judge_tokens(request) for request, usage in known if request.schema]
        judge_scale = fmean(judged) if judged else 1
        written = (
            _judge_tokens(request) * judge_scale if request.schema else request.sampling.max_tokens
            for request in requests
            if isinstance(request, Generate)
        )
        sent = scale * sum(guess_input_tokens(request, spec) for request in requests)
        usage = Usage(round(sent), round(sum(written)), batched=is_batched(spec))
        cost = model.price.of(usage) if model.price else None
        return PlannedTask(
            stage, name, len(line.to_make), len(line.stored), usage.input, usage.output, cost if requests else 0.0
        )


def _judge_tokens(request: Generate) -> int:
    return _JUDGE_THINKING_TOKENS + _JUDGE_TURN_TOKENS * str(request.schema).count('"reason":')


def _longest_reply(key: str, request: Generate) -> str:
    """Unlike any other, and as many bytes long as a reply in the prompt's script can be."""
    asked = request.prompt if isinstance(request.prompt, str) else request.prompt[-1].content
    size = round(request.sampling.max_tokens * _LETTERS_PER_TOKEN * len(asked.encode()) / max(1, len(asked)))
    # Made-up words, from which the judge's controls can be planned.
    letters = key.translate(str.maketrans("0123456789", "ghijklmnop"))
    opening = f"(a reply to come, {' '.join(letters[at : at + 4] for at in range(0, len(letters), 4))})"
    return opening + " ..." * ((size - len(opening)) // 4)


def _as_sent(model: Model, call: Call) -> Any:
    if isinstance(model.backend, Remote) and isinstance(call.request, Generate):
        return model.backend.body(call.request)[0]
    return call.request
