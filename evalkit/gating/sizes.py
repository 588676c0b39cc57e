"""KL and its kin, as sizes that people can feel."""

from evalkit.gating.figures import CorpusFigures


def changed(corpus: CorpusFigures) -> float:
    """How often the candidate's first choice of token is not the reference's."""
    return 1 - corpus.same_top_token


def percent(share: float) -> str:
    """Only nothing is 0%."""
    return "<1%" if 0 < share < 0.01 else f"{share:.0%}"


def times(multiple: float) -> str:
    if multiple < 0.01:
        return "<0.01×" if multiple > 0 else "none"
    return f"{multiple:,.0f}×" if multiple >= 10 else f"{multiple:.2g}×"
