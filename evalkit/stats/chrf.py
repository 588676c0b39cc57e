"""chrF, with sacrebleu's defaults. The tests hold it to sacrebleu's values."""

from collections import Counter

_LONGEST_RUN = 6


def chrf(reply: str, reference: str, beta: int) -> float:
    """From 0 to 1: the runs of letters that the two share, with recall `beta` times as important as precision."""
    reply, reference = "".join(reply.split()), "".join(reference.split())
    sizes = range(1, min(_LONGEST_RUN, len(reply), len(reference)) + 1)
    precision = recall = 0.0
    for size in sizes:
        ours, theirs = _runs(reply, size), _runs(reference, size)
        shared = (theirs & ours).total()
        precision += shared / ours.total() / len(sizes)
        recall += shared / theirs.total() / len(sizes)
    return (1 + beta**2) * precision * recall / (beta**2 * precision + recall) if precision else 0.0


def _runs(text: str, size: int) -> Counter[str]:
    return Counter([text[start : start + size] for start in range(len(text) - size + 1)])
