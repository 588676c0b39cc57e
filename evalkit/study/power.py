"""Whether a study could name a winner at all, which is known before it runs."""

from collections.abc import Iterator

from evalkit.render.numbers import plural
from evalkit.stats.intervals import ALPHA
from evalkit.stats.pairs import MIN_TESTABLE, sign_test
from evalkit.study.prompts import units
from evalkit.study.spec import Study


def hopeless_sets(study: Study) -> Iterator[str]:
    """A message for each set on which even a clean sweep may prove nothing."""
    sizes = {name: len(set(units(prompts.items).values())) for name, prompts in study.sets.items()}
    # Every pair on every set makes the others harder to prove.
    tests = max(1, sum(len(study.pairs_of(name)) for name, size in sizes.items() if size >= MIN_TESTABLE))
    for name, size in sizes.items():
        pairs = len(study.pairs_of(name))
        if pairs and sign_test(size, 0) * tests > ALPHA:
            enough = next(n for n in range(size, 99) if sign_test(n, 0) * max(tests, pairs) <= ALPHA)
            unit = "conversation" if any(len(item.turns) > 1 for item in study.sets[name].items) else "prompt"
            fewer = ", or name fewer 'pairs'" if size >= MIN_TESTABLE else ""
            yield (
                f"The set '{name}' is too small to count on a winner: with {plural(pairs, 'pair')} on "
                f"{plural(size, unit)}, even a clean sweep could be chance. Use well over {enough} {unit}s{fewer}."
            )
