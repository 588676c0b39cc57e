"""Putting cases to every judge on the panel, a pair in both orders."""

from collections.abc import Hashable, Mapping, Sequence

from evalkit.calls import Reply, Result
from evalkit.judge.cases import Case
from evalkit.judge.parsing import read_picks, read_scores
from evalkit.judge.prompts import chat_request, local_requests
from evalkit.judge.record import BothOrders
from evalkit.runner.jobs import Again, Done, Job, Model, Task, once
from evalkit.runner.runner import Runner

ATTEMPTS = 3


def ask_panel(
    runner: Runner, judges: Sequence[Model], stages: Mapping[str, Mapping[Hashable, Case]]
) -> tuple[dict[Hashable, BothOrders], dict[str, Result | None]]:
    """The keys of each case's results, and the results by key.

    A case with one side has no second order, and identical sides need no call.
    """
    tasks = [(n, _task(stage, judge, cases)) for stage, cases in stages.items() for n, judge in enumerate(judges)]
    outcomes = runner.run([task for _, task in tasks])
    keys: dict[Hashable, BothOrders] = {
        label: [([], []) for _ in judges] for cases in stages.values() for label in cases
    }
    results = {}
    for number, task in tasks:
        for (label, order, _), done in outcomes[task].items():
            keys[label][number][order].append(done.key)
            results[done.key] = done.result
    return keys, results


def _task(stage: str, judge: Model, cases: Mapping[Hashable, Case]) -> Task[tuple[Hashable, int, int], Done]:
    jobs: dict[tuple[Hashable, int, int], Job[Done]] = {}
    for label, case in cases.items():
        for order, shown in enumerate(_orders(case)):
            if judge.spec.can.judge == "labels":
                jobs |= {(label, order, part): once(request) for part, request in enumerate(local_requests(shown))}
            else:
                jobs[label, order, 0] = _ask_until_understood(shown)
    return Task(stage, judge.spec.model, judge, jobs, len(jobs))


def _orders(case: Case) -> list[Case]:
    if not case.is_pair:
        return [case]
    return [case, case.swapped] if case.differing_turns else []


def _ask_until_understood(case: Case) -> Job[Done]:
    room = 1
    for attempt in range(ATTEMPTS):
        request = chat_request(case, attempt, room)
        done = yield request
        if not isinstance(done.result, Reply) or _is_understood(case, done.result):
            return done
        if done.result.cut:
            room *= 2
    # The server's context may have been raised since that answer was stored.
    if isinstance(done.result, Reply) and done.result.filled_context:
        return (yield Again(request))
    return done


def _is_understood(case: Case, reply: Reply) -> bool:
    if case.is_pair:
        return bool(read_picks([reply], case.differing_turns, len(case.questions)))
    return bool(read_scores([reply], case.criteria))
