"""How figures are written."""

from evalkit.stats.tallies import Json

NONE = "–"


def number(value: float | None, style: str = ".2f") -> str:
    return NONE if value is None else format(value, style).replace("-", "−")


def interval(figure: Json | None, style: str = ".2f", middle: str = "mean") -> str:
    if not figure or figure[middle] is None:
        return NONE
    value = number(figure[middle], style)
    return (
        value
        if figure["low"] is None
        else f"{value} ({number(figure['low'], style)} to {number(figure['high'], style)})"
    )


def win_rate(tally: Json) -> str:
    return interval(tally, ".0%", "win_rate")


def record(tally: Json) -> str:
    return f"{tally['wins']}–{tally['ties']}–{tally['losses']}"


def p_value(p: float | None) -> str:
    return NONE if p is None else "<0.00001" if p < 1e-5 else f"{p:.2g}" if p >= 1e-4 else f"{p:.5f}"


def score(figure: Json | None, usual_n: int | None = None) -> str:
    """With its n, unless the table gives that, and with what is missing."""
    if not figure or not (figure["n"] or figure.get("missing")):
        return "n/a"
    notes = [f"n={figure['n']}"] * (figure["n"] != usual_n) + [f"{figure.get('missing')} missing"] * bool(
        figure.get("missing")
    )
    return ", ".join([interval(figure), *notes])


def count(part: int | None, whole: int, rate: Json | None = None) -> str:
    if part is None or not whole:
        return NONE
    return f"{part}/{whole}" + (f" ({rate['low']:.0%} to {rate['high']:.0%})" if rate else "")


def plural(n: int, noun: str) -> str:
    return f"{n:,} {noun if n == 1 else noun[:-1] + 'ies' if noun.endswith('y') else noun + 's'}"


def size(n_bytes: int) -> str:
    return f"{n_bytes / 1e9:.2f} GB" if n_bytes >= 1e9 else f"{n_bytes / 1e6:.3g} MB"


def dollars(usd: float | None) -> str:
    return "unknown" if usd is None else f"${usd:,.2f}" if usd >= 0.1 or not usd else f"${usd:.4f}"
