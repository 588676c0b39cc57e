"""The one scorer, behind suites, bits per byte and the local judge."""

import math
from collections import defaultdict

from evalkit.calls import Likelihoods, Result, Score, ScoreText
from evalkit.models.local.runtime import Logits, Runtime
from evalkit.models.local.scheduler import Sequence
from evalkit.models.local.template import ChatFormat
from evalkit.models.local.work import NOT_FINITE, Work, first_token, overflow, windows
from evalkit.text import common_prefix

# The window for running text. It is the same for all models whose context allows it.
TEXT_WINDOW = 2048


def score(request: Score, runtime: Runtime, chat: ChatFormat) -> Work:
    """Context and continuation are tokenised together and then cut apart, as in lm-eval."""
    rendered = chat.render(request.prompt)
    stem = rendered.rstrip()
    context = chat.encode(stem) if stem else []
    paths = []
    for continuation in request.continuations:
        rest = chat.encode(rendered + continuation)[len(context) :]
        if context:
            paths.append((context + rest, len(context)))
        else:
            start = first_token(runtime.vocabulary)
            if rest[:1] != [start]:
                rest = [start, *rest]
            paths.append((rest, 1))
    longest = max(len(tokens) for tokens, _ in paths) - 1
    if longest > runtime.context:
        return overflow(longest, runtime.context)
    return _follow(paths, list(range(len(paths))), len(paths), runtime.short_length)


def score_text(request: ScoreText, runtime: Runtime, chat: ChatFormat) -> Work:
    vocabulary = runtime.vocabulary
    if request.overlap:
        tokens, size = vocabulary.encode(request.text), min(runtime.context, TEXT_WINDOW)
    else:
        tokens, size = chat.encode(request.text), runtime.context
        # lm-eval keeps a tokenizer's own BOS after its first token, but knows none that only a template has.
        if vocabulary.bos_inferred:
            tokens = tokens[1:]
    bos = vocabulary.bos if vocabulary.adds_bos and request.overlap else None
    paths = list(windows([first_token(vocabulary), *tokens], 1, size, request.overlap, bos))
    return _follow(paths, [0] * len(paths), 1, runtime.short_length)


def _follow(paths: list[tuple[list[int], int]], owners: list[int], totals: int, short_length: float) -> Work:
    """Sum each path's log-probabilities, from its first scored token on, into its owner's total.

    Paths that start alike form a tree, and each of its nodes is computed once.
    """
    logprobs, greedy = [0.0] * totals, [True] * totals
    branches: list[_Branch] = []
    # Which branch computes each position of the path before.
    computed_by: dict[int, _Branch] = {}
    previous: list[int] = []
    for (tokens, first), owner in sorted(zip(paths, owners, strict=True)):
        inputs = tokens[:-1]
        alike = (len(inputs) > short_length) == (len(previous) > short_length)
        shared = common_prefix(inputs, previous) if alike else 0
        computed_by = {position: branch for position, branch in computed_by.items() if position < shared}
        new = [position for position in range(first - 1, len(inputs)) if position not in computed_by]
        if new:
            if branches and shared:
                branches[-1].marks.add(min(shared, new[0]))
            branches.append(_Branch(inputs, new[0], logprobs, greedy))
            computed_by |= dict.fromkeys(new, branches[-1])
        for position in range(first - 1, len(inputs)):
            computed_by[position].targets[position].append((tokens[position + 1], owner))
        previous = inputs

    def result() -> Result:
        return Likelihoods(tuple(logprobs), tuple(greedy)) if all(map(math.isfinite, logprobs)) else NOT_FINITE

    return Work(list(branches), result)


class _Branch(Sequence):
    def __init__(self, tokens: list[int], wanted: int, logprobs: list[float], greedy: list[bool]) -> None:
        super().__init__(tokens, wanted)
        self.logprobs = logprobs
        self.greedy = greedy
        self.targets: dict[int, list[tuple[int, int]]] = defaultdict(list)

    def read(self, logits: Logits, rows: range) -> None:
        asked = []
        for position, row in enumerate(rows, self.wanted):
            for token, owner in self.targets[position]:
                asked.append((row, token, owner))
        values = logits.log_probs([row for row, _, _ in asked], [token for _, token, _ in asked])
        for (row, token, owner), value in zip(asked, values, strict=True):
            self.logprobs[owner] += value
            self.greedy[owner] &= logits.best[row] == token
