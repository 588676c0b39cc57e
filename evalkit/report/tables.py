"""The tables of a prompt set, shared by the report and the model card."""

from collections.abc import Callable

from evalkit.detectors import FLAGS
from evalkit.render.markdown import Table
from evalkit.render.numbers import NONE, count, interval, number, p_value, record, score, win_rate
from evalkit.stats.tallies import Json


def versus(pair: Json) -> str:
    return f"{pair['a']} vs {pair['b']}"


def headline(figures: Json, judged: bool = True) -> Table:
    criteria = figures["criteria"] if judged else []
    with_mean = bool(criteria) and figures["turns"] > 1
    with_facts = any(arm["facts"]["n"] for arm in figures["arms"].values())
    with_echoes = any(arm["flags"]["echo"] for arm in figures["arms"].values())
    header = ["Arm", "n", "In language", *map(str.capitalize, criteria), *["Mean"] * with_mean, "Collapses"]
    rows = [
        [
            name,
            figures["n"],
            count(arm["in_language"], arm["language_checked"], arm["rates"]["in_language"]),
            *(score(arm["scores"][criterion], figures["n"]) for criterion in criteria),
            *[score(arm["mean"], figures["n"])] * with_mean,
            count(arm["collapses"], arm["replies"], arm["rates"]["collapses"]),
            *[count(arm["flags"]["echo"], arm["replies"], arm["rates"]["echo"])] * with_echoes,
            *[count(arm["facts"]["passed"], arm["facts"]["n"], arm["rates"]["facts"])] * with_facts,
        ]
        for name, arm in figures["arms"].items()
    ]
    return Table([*header, *["Repeats the prompt"] * with_echoes, *["Facts right"] * with_facts], rows)


def in_language_scores(figures: Json) -> Table:
    """Only where it differs from the headline."""
    rows = [
        [name, *(score(own["in_language"]) for own in arm["scores"].values())]
        for name, arm in figures["arms"].items()
        if arm["scores"] and (arm["flags"]["wrong_language"] or arm["flags"]["empty"])
    ]
    return Table(["Arm", *map(str.capitalize, figures["criteria"])], rows)


def flags(figures: Json) -> Table:
    rows = [
        [name, arm["replies"], arm["missing"], *arm["flags"].values(), number(arm["median_length"], ",.0f")]
        for name, arm in figures["arms"].items()
    ]
    names = [flag.replace("_", " ").capitalize() for flag in FLAGS]
    return Table(["Arm", "Replies", "Missing", *names, "Median characters"], rows)


def unknown_words(figures: Json) -> Table:
    rows = [
        [name, lang, interval(own, ".1%"), own["n"], ", ".join(f"{word} ({n})" for word, n in own["commonest"].items())]
        for name, arm in figures["arms"].items()
        for lang, own in arm["unknown_words"].items()
        if own["n"]
    ]
    return Table(["Arm", "Language", "Unknown words", "n", "Commonest"], rows)


def split(figures: Json, by: str, judged: bool = True) -> Table:
    """The task score, or else the mean score, or else the collapses, for each category or language."""
    criteria = figures["criteria"] if judged else []

    def cell(part: Json) -> str:
        if not criteria:
            return count(part["collapses"], part["replies"])
        return score(part["scores"]["task"] if "task" in criteria else part["mean"])

    measure = "Collapses" if not criteria else "Task" if "task" in criteria else "Mean score"
    return _by_group(figures, by, f"{measure} by {'language' if by == 'lang' else by}", cell)


def in_language(figures: Json) -> Table:
    """By the language asked for, which shows whether an arm switches when it is told to."""
    title = "In the language asked for"
    return _by_group(figures, "lang", title, lambda part: count(part["in_language"], part["language_checked"]))


def _by_group(figures: Json, by: str, title: str, cell: Callable[[Json], str]) -> Table:
    arms = figures["arms"]
    groups = next(iter(arms.values()))[f"by_{by}"]
    rows = [[group, *(cell(arm[f"by_{by}"][group]) for arm in arms.values())] for group in groups]
    return Table([title, *arms], rows if len(rows) > 1 else [])


def pairs(entries: list[Json], flips: bool = True) -> Table:
    rows = [
        [
            versus(pair),
            record(pair),
            pair["missing"],
            win_rate(pair),
            *(["descriptive", NONE] if pair["descriptive"] else [p_value(pair["p"]), p_value(pair["p_adjusted"])]),
            *[f"{pair['order_flips'] / pair['n']:.0%}" if pair["n"] else NONE] * flips,
        ]
        for pair in entries
    ]
    return Table(["Pair", "Wins–ties–losses", "Missing", "Win rate", "p", "Holm p", *["Order flips"] * flips], rows)


def pair_checks(entries: list[Json]) -> Table:
    def uncut(pair: Json) -> str:
        return f"{record(pair['uncut'])}, p {p_value(pair['uncut']['p'])}" if pair["uncut"] else NONE

    columns = {
        "Smallest detectable split": lambda p: f"{s:.0%}:{1 - s:.0%}" if (s := p["smallest_detectable"]) else NONE,
        "n for a new study": lambda p: number(p["n_for_new_study"], ","),
        "Longer answer won": lambda p: (
            f"{interval(p['longer_won'], '.0%')}, n={p['longer_won']['n']}" if p["longer_won"]["n"] else NONE
        ),
        "Win rate at equal length": lambda p: interval(p["length_controlled"], ".0%"),
        "Without cut replies": uncut,
    }
    cells = {name: own for name, cell in columns.items() if set(own := [cell(pair) for pair in entries]) - {NONE}}
    return Table(["Pair", *cells], list(zip(map(versus, entries), *cells.values(), strict=True)) if cells else [])


def pairs_by(figures: Json, by: str) -> Table:
    entries = figures["pairs"]
    groups = entries[0][f"by_{by}"] if entries else {}
    rows = [[group, *(_with_missing(pair[f"by_{by}"][group]) for pair in entries)] for group in groups]
    return Table([f"Wins–ties–losses by {by}", *map(versus, entries)], rows if len(rows) > 1 else [])


def _with_missing(tally: Json) -> str:
    return record(tally) + (f", {tally['missing']} missing" if tally["missing"] else "")


def pairs_by_judge(figures: Json, judges: list[str]) -> Table:
    rows = [
        [versus(pair), *(f"{_with_missing(own)}; {win_rate(own)}" for own in pair["by_judge"])]
        for pair in figures["pairs"]
        if pair["by_judge"]
    ]
    return Table(["Each judge alone", *judges], rows)


def differences(figures: Json) -> Table:
    rows = [
        [versus(d), d["measure"], interval(d, "+.2f" if d["kind"] == "score" else "+.0%"), d["n"], p_value(d["p"])]
        for d in figures["differences"]
        if d["kind"] == "score" or d["higher"] or d["lower"]
    ]
    return Table(["Pair", "Measure", "First minus second", "n", "Sign test p"], rows)


def ratings(entries: list[Json]) -> Table:
    rows = [[entry["arm"], interval(entry, ".3f", "rating"), entry["n"]] for entry in entries]
    return Table(["Arm", "Bradley-Terry strength", "n"], rows)


def people(figures: Json) -> Table:
    entries = figures["people"]["pairs"]
    table = pairs(entries, flips=False)
    rows = [[*row, interval(pair["corrected"], ".0%")] for row, pair in zip(table.rows, entries, strict=True)]
    return Table([*table.header, "Judge's win rate, corrected"], rows)


def people_scores(figures: Json) -> Table:
    by_arm = figures["people"]["scores"]
    return Table(
        ["Arm", "Criterion", "People's score"],
        [[arm, name, score(own)] for arm in by_arm for name, own in by_arm[arm].items()],
    )


def agreements(named: dict[str, Json]) -> Table:
    rows = [
        [
            name,
            number(own["with_ties"], ".1%"),
            own["n"],
            number(own["without_ties"], ".1%"),
            own["n_without_ties"],
            number(own["kappa"]),
        ]
        for name, own in named.items()
        if own["n"]
    ]
    return Table(["Agreement", "With ties", "n", "Without ties", "n", "Kappa"], rows)
