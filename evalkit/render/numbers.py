"""How figures are written."""

from collections.abc import Mapping, Sequence

from evalkit.stats.intervals import Estimate
from evalkit.stats.pairs import MIN_TESTABLE
from evalkit.stats.tallies import Tally

NONE = "–"


def number(value: float | None, style: str = ".2f") -> str:
    if value is None:
        return NONE
    written = format(value, style)
    # What rounds to zero has no sign.
    return written.replace("-", "−") if written.strip("+-0.%") else written.lstrip("+-")


def interval(estimate: Estimate | None, style: str = ".2f") -> str:
    if estimate is None or estimate.mean is None:
        return NONE
    if estimate.low is None:
        return number(estimate.mean, style)
    return f"{number(estimate.mean, style)} ({number(estimate.low, style)} to {number(estimate.high, style)})"


def win_rate(tally: Tally) -> str:
    return interval(tally.rate, ".0%")


def record(tally: Tally) -> str:
    return f"{tally.wins}–{tally.ties}–{tally.losses}"


def and_missing(missing: int) -> str:
    return f", {missing} missing" if missing else ""


def p_value(p: float | None) -> str:
    if p is None:
        return NONE
    if p < 1e-5:
        return "<0.00001"
    return f"{p:.2g}" if p >= 1e-4 else f"{p:.5f}"


def score(estimate: Estimate | None, missing: int = 0, usual_n: int | None = None) -> str:
    """With its n, unless the table gives that, and with what is missing."""
    if estimate is None or not (estimate.n or missing):
        return "n/a"
    size = "" if estimate.n == usual_n else f", n={estimate.n}"
    # The interval of a handful covers most of the scale.
    return (interval(estimate) if estimate.n >= MIN_TESTABLE else number(estimate.mean)) + size + and_missing(missing)


def count(part: int | None, whole: int, rate: Estimate | None = None) -> str:
    if part is None or not whole:
        return NONE
    return f"{part}/{whole} ({rate.low:.0%} to {rate.high:.0%})" if rate else f"{part}/{whole}"


def causes(counts: Mapping[str, int]) -> str:
    return "; ".join(f"{cause} ({n})" for cause, n in counts.items())


def plural(n: int, noun: str) -> str:
    if n == 1:
        return f"1 {noun}"
    return f"{n:,} {noun[:-1]}ies" if noun.endswith("y") else f"{n:,} {noun}s"


def listed(parts: Sequence[str]) -> str:
    return " and ".join(parts) if len(parts) < 3 else f"{', '.join(parts[:-1])} and {parts[-1]}"


def size(n_bytes: int) -> str:
    return f"{n_bytes / 1e9:.2f} GB" if n_bytes >= 1e9 else f"{n_bytes / 1e6:.3g} MB"


def dollars(usd: float | None) -> str:
    if usd is None:
        return "unknown"
    return f"${usd:,.2f}" if usd >= 0.1 or not usd else f"${usd:.4f}"


def label(name: str) -> str:
    return name.replace("_", " ").capitalize()


def shortened(text: str, limit: int = 160) -> str:
    return text if len(text) <= limit else text[:limit] + "…"
