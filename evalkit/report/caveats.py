"""Caveats, made from this run's facts."""

import re
from collections.abc import Iterator

from evalkit.errors import some
from evalkit.render.numbers import interval, plural
from evalkit.stats.tallies import MANY_CUT, Json

_SMALL = 100
_FAMILIES = {
    "Claude": "claude",
    "GPT": r"gpt-?\d",
    "Gemma": "gemma|gemini",
    "Llama": r"(?<!o)llama",
    "Mistral": "mistral|mixtral|ministral",
    "Qwen": "qwen",
    "SmolLM": "smollm",
    "DeepSeek": "deepseek",
    "Phi": r"phi-?\d",
}


def caveats(summary: Json) -> list[str]:
    found = [f"Incomplete. {problem}" for problem in summary["problems"]]
    found += _judge(summary)
    for name, figures in summary["sets"].items():
        found += _set(name, figures, summary["gate"] is not None)
    if any(figures["prompts"]["version"] for figures in summary["sets"].values()):
        found.append("The built-in prompts are model-written, and not yet checked by native speakers.")
    if unverified := [name for name, arm in summary["arms"].items() if not arm["verified"]]:
        found.append(f"The weights behind {some(unverified)} are unverified: evalkit did not load them.")
    for task, reasons in summary["suite"]["unscored"].items() if summary["suite"] else ():
        found += [f"{arm} is not scored on {task}: {reason}." for arm, reason in reasons.items()]
    return found


def _judge(summary: Json) -> Iterator[str]:
    judge = summary["judge"]
    if not judge["models"]:
        return
    yield "The judge is a model, not a native speaker. Controls test basic soundness, and are no evidence about idiom."
    if judge["missing_causes"]:
        yield f"Why controls have no verdict: {_causes(judge['missing_causes'])}."
    if judge["local"]:
        yield "The judge is a local model, read from its label probabilities. Small judges are weak."
    if (bias := judge["first_shown_won"])["n"] and not bias["low"] <= 0.5 <= bias["high"]:
        yield f"The judge has a position bias: the answer shown first got {interval(bias, '.0%')} of its picks."
    for family, pattern in _FAMILIES.items():
        related = [name for name, arm in summary["arms"].items() if re.search(pattern, arm["model"], re.I)]
        if related and any(re.search(pattern, model, re.I) for model in judge["models"]):
            yield f"The judge is from the same family as {some(related)} ({family}), and may favour its own kind."


def _causes(counts: dict[str, int]) -> str:
    return "; ".join(f"{cause} ({count})" for cause, count in counts.items())


def _set(name: str, figures: Json, in_gate: bool) -> Iterator[str]:
    size = plural(figures["n"], figures["unit"])
    if figures["descriptive"]:
        yield f"{name} has {size}, too few for a test: its figures are descriptive only."
    elif figures["n"] < _SMALL and figures["pairs"]:
        yield f"{name} has only {size}, so a modest difference can be missed."
    if figures["repeats"]:
        yield f"{name} also has {plural(figures['repeats'], 'repeat')} of its {figures['unit']}s. Repeats count once."
    for arm, gaps in figures["not_matched"].items():
        yield f"Not matched on {name}, for {arm}: {'; '.join(gaps)}."
    arms = figures["arms"]
    counts = {
        "Replies missing": {arm: own["missing"] for arm, own in arms.items() if not in_gate},
        "Scores missing": {
            arm: max((s["missing"] for s in own["scores"].values()), default=0) for arm, own in arms.items()
        },
        "Verdicts missing": {f"{pair['a']} vs {pair['b']}": pair["missing"] for pair in figures["pairs"]},
        "Replies cut by the token limit": {
            arm: own["flags"]["truncated"]
            for arm, own in arms.items()
            if own["flags"]["truncated"] >= MANY_CUT * own["replies"]
        },
        "Replies left out of 'in language' as too short or unclear": {
            arm: own["language_undetermined"] for arm, own in arms.items()
        },
        "Facts left out because their pattern took too long": {
            arm: own["facts"]["undecided"] for arm, own in arms.items()
        },
        "Replies with a self-description masked for the judge": {arm: own["masked"] for arm, own in arms.items()},
    }
    for what, by_name in counts.items():
        if listed := [f"{who} {n}" for who, n in by_name.items() if n]:
            yield f"{what}, on {name}: {some(listed)}."
    for what, causes in figures["missing_causes"].items():
        if causes:
            yield f"Why {what} are missing, on {name}: {_causes(causes)}."
    languages = [item for own in arms.values() for item in own["by_lang"].items()]
    known = {lang for lang, part in languages if part["language_checked"] or part["language_undetermined"]}
    if unchecked := sorted({lang for lang, part in languages if part["replies"]} - known):
        yield f"The language identifier does not know {some(unchecked)}, so the language of those replies is unchecked."
