"""The tables that stand once in a report: arms, controls, suites, the gate and the cost."""

from evalkit.render.markdown import Table
from evalkit.render.numbers import NONE, count, dollars, interval, number, p_value, record, score, size, win_rate
from evalkit.report.tables import agreements, versus
from evalkit.stats.tallies import Json


def arms(summary: Json) -> Table:
    def weights(arm: Json) -> str:
        return arm["id"] if arm["verified"] else "unverified"

    rows = [
        [
            name,
            arm["model"],
            ", ".join(f"{k}: {v}" for k, v in arm["options"].items()) or NONE,
            arm["engine"],
            weights(arm),
        ]
        for name, arm in summary["arms"].items()
    ]
    return Table(["Arm", "Model", "Options", "Runtime", "Fingerprint"], rows)


def controls(judge: Json) -> Table:
    judges = {"Panel" if judge["panel"] else "Passed": judge} | {own["model"]: own for own in judge["panel"]}

    def row(label: str, *path: str) -> list[str]:
        cells = (own[path[0]].get(path[1]) if path[1:] else own[path[0]] for own in judges.values())
        return [label, *(count(cell["passed"], cell["n"], cell) if cell and cell["n"] else NONE for cell in cells)]

    rows = [row(kind, "controls", kind) for kind in judge["controls"]]
    rows += [row(f"language: {lang}", "controls_by_lang", lang) for lang in judge["controls_by_lang"]]
    return Table(["Control", *judges], [*rows, row("all", "overall")] if rows else [])


def panel(judge: Json) -> Table:
    return agreements({versus(entry): entry for entry in judge["agreement"]})


def _style(metric: str, sign: str = "") -> str:
    return f"{sign}.1%" if metric.startswith(("acc", "exact_match")) else f"{sign}.3f"


def suites(summary: Json) -> Table:
    suite, rows = summary["suite"], []
    for task, by_arm in summary["suites"].items():
        for metric, first in next(iter(by_arm.values()), {}).items():
            cells = (interval(by_arm.get(arm, {}).get(metric), _style(metric)) for arm in suite["arms"])
            name = metric + " (lower is better)" * (metric in suite["lower_is_better"])
            rows.append([task + " (group)" * (task in suite["groups"]), name, first["n"], *cells])
    if len(suite["mean_of"]) > 1:
        cells = (interval(suite["mean"].get(arm), ".1%") for arm in suite["arms"])
        rows.append(["Suite mean", ", ".join(dict.fromkeys(suite["mean_of"].values())), NONE, *cells])
    return Table(["Task", "Metric", "n", *suite["arms"]], rows)


def suite_differences(suite: Json) -> Table:
    rows = [
        [d["task"], d["metric"], versus(d), interval(d, _style(d["metric"], "+")), p_value(d["p"])]
        for d in suite["differences"]
    ]
    if len(suite["mean_of"]) > 1:
        rows += [["Suite mean", NONE, versus(d), interval(d, "+.1%"), NONE] for d in suite["mean_differences"]]
    return Table(["Task", "Metric", "Pair", "First minus second", "Sign test p"], rows)


def gate(summary: Json) -> Table:
    figures = summary["gate"]
    target = next(iter(figures["corpora"]), None)

    def row(model: Json, kl: Json | None, verdict: str, reasons: list[str]) -> list[object]:
        counts = (count(found, model["replies"]) for found in model["counts"].values())
        return [model["arm"], size(model["bytes"]), interval(kl, ".4f"), *counts, verdict, "; ".join(reasons) or NONE]

    rows = [row(figures["reference"], None, "reference", [])] + [
        row(own, (own["corpora"].get(target) or {}).get("kl"), own["verdict"], own["reasons"])
        for own in figures["candidates"]
    ]
    counted = [flag.replace("_", " ").capitalize() for flag in figures["reference"]["counts"]]
    return Table(["Model", "Size", f"KL on {target}", *counted, "Verdict", "Reason"], rows)


def divergence(figures: Json) -> Table:
    rows = [
        [
            *(candidate["arm"], name, own["tokens"], interval(own["kl"], ".4f"), number(own["kl_99"], ".3f")),
            *(number(own["same_top_token"], ".1%"), interval(own["bits_per_byte_change"], "+.4f")),
        ]
        for candidate in figures["candidates"]
        for name, own in candidate["corpora"].items()
        if own
    ]
    return Table(
        ["Model", "Text", "Tokens", "Mean KL", "99th percentile", "Same top token", "Bits per byte, change"], rows
    )


def worst_passages(figures: Json) -> Table:
    rows = [
        [candidate["arm"], name, number(passage["peak_kl"]), passage["text"]]
        for candidate in figures["candidates"]
        for name, own in list(candidate["corpora"].items())[:1]
        for passage in (own["worst_passages"] if own else ())
    ]
    return Table(["Model", "Text", "Peak KL", "Passage"], rows)


def gate_scores(summary: Json) -> Table:
    judged = {candidate["arm"]: candidate["judge"] for candidate in summary["gate"]["candidates"]}
    figures = next(iter(summary["sets"].values()), None)
    if not (figures and figures["criteria"]):
        return Table([], [])
    rows = [
        [
            name,
            *map(score, arm["scores"].values()),
            f"{record(own)}; {win_rate(own)}" if (own := judged.get(name)) else NONE,
        ]
        for name, arm in figures["arms"].items()
    ]
    return Table(["Model", *map(str.capitalize, figures["criteria"]), "Against the reference"], rows)


def cost(summary: Json) -> Table:
    rows = [
        [own["model"], own["calls"], f"{own['usage']['input']:,}", f"{own['usage']['output']:,}", dollars(own["usd"])]
        for own in summary["cost"]["models"]
    ]
    return Table(["API model", "Calls", "Tokens in", "Tokens out, with thinking", "Cost"], rows)
