"""The verdict, in plain sentences that follow from the tests."""

from collections.abc import Iterator

from evalkit.errors import some
from evalkit.render.numbers import interval, number, p_value, plural, record
from evalkit.stats.intervals import ALPHA
from evalkit.stats.pairs import PLANNED_SHARE
from evalkit.stats.tallies import Json, mostly_there

# With more pairs than this, those that cannot be told apart share one sentence.
_PAIRS_SPELT_OUT = 3


def verdict(summary: Json) -> list[str]:
    sentences = ["This run is incomplete: the caveats say what is missing."] * (not summary["complete"])
    if summary["gate"]:
        return sentences + [
            f"{c['arm']}: {c['verdict']} ({'; '.join(c['reasons'])})." for c in summary["gate"]["candidates"]
        ]
    judge = summary["judge"]
    if judge["models"]:
        sentences.append(judge_standing(judge))
    for name, figures in summary["sets"].items():
        if figures["pairs"] and judge["trusted"] is not False:
            sentences += _pairs(name, figures, provisional=judge["trusted"] is None)
        sentences.append(_flags(name, figures))
        sentences += _people(name, figures)
    if judge["trusted"] is not False:
        sentences += _advice(summary["sets"])
    return sentences + list(_suites(summary["suite"]))


def judge_standing(judge: Json) -> str:
    overall = judge["overall"]
    result = f"{overall['passed']} of {plural(overall['n'], 'planted control')}"
    result += f", with no verdict on {overall['missing']} more" * bool(overall["missing"])
    if judge["trusted"]:
        failed = some(own["model"] for own in judge["panel"] if own["trusted"] is False)
        return f"The judge passed basic checks ({result})." + f" Alone, {failed} failed them." * bool(failed)
    if judge["trusted"] is False:
        return f"The judge failed basic checks (it passed {result}), so no winner is named on its word."
    return f"The judge passed {result}, which does not settle whether it is sound, so any winner is provisional."


def _pairs(name: str, figures: Json, provisional: bool) -> Iterator[str]:
    unit, undecided = figures["unit"], []
    for pair in figures["pairs"]:
        if pair["winner"]:
            yield _win(name, pair, figures, provisional)
        elif not pair["n"]:
            yield f"On {name}, {pair['a']} and {pair['b']} have no verdicts: all {pair['missing']} are missing."
        elif pair["hangs_on_missing"]:
            yield (
                f"On {name}, nothing can be said of {pair['a']} against {pair['b']} ({_result(pair)}): "
                "the missing verdicts could decide it."
            )
        else:
            undecided.append(pair)
    if len(undecided) > _PAIRS_SPELT_OUT:
        names = some(f"{pair['a']} and {pair['b']}" for pair in undecided)
        finding = f"too few {unit}s for a test" if figures["descriptive"] else "no detectable difference"
        yield f"On {name}, {finding} between {names}."
        return
    for pair in undecided:
        if pair["descriptive"]:
            few = plural(pair["n"], unit)
            yield f"On {name}, {pair['a']} against {pair['b']} is {_result(pair)}: descriptive only, from {few}."
        else:
            test = f"p = {p_value(pair['p_adjusted'])}"
            yield f"On {name}, no detectable difference between {pair['a']} and {pair['b']} ({_result(pair)}; {test})."


def _result(pair: Json) -> str:
    return f"{record(pair)} in wins, ties and losses{_missing(pair)}"


def _advice(sets: Json) -> Iterator[str]:
    sizes = [pair["n_for_new_study"] for figures in sets.values() for pair in figures["pairs"]]
    if needed := min(filter(None, sizes), default=0):
        yield (
            "Adding prompts until a winner appears finds false winners. To look for a smaller difference, plan one new "
            f"study on new prompts, and accept its answer: a {PLANNED_SHARE:.0%} preference needs {needed:,} or more."
        )


def _missing(pair: Json) -> str:
    return f", {pair['missing']} missing" if pair["missing"] else ""


def _win(name: str, pair: Json, figures: Json, provisional: bool) -> str:
    sign = 1 if pair["winner"] == pair["a"] else -1
    winner, loser = (pair["a"], pair["b"])[::sign]
    wins, losses = (pair["wins"], pair["losses"])[::sign]
    rate = {
        key: 0.5 + sign * (pair[own] - 0.5) for key, own in zip(("low", "high"), ("low", "high")[::sign], strict=True)
    }
    rate["mean"] = 0.5 + sign * (pair["win_rate"] - 0.5)
    test = p_value(pair["p_adjusted"])
    sentence = (
        f"On {name}, {winner} is {'provisionally ' * provisional}better than {loser}: "
        f"it won {wins}, tied {pair['ties']} and lost {losses} of {plural(pair['n'], figures['unit'])}"
        f"{_missing(pair)}, a win rate of {interval(rate, '.0%')}, p {'= ' * (test[0] != '<')}{test}."
    )
    leads = [
        f"{d['measure']} ({number(sign * d['mean'], '+.1f')})"
        for d in figures["differences"]
        if (d["a"], d["b"], d["kind"]) == (pair["a"], pair["b"], "score") and d["n"]
        if min(sign * d["low"], sign * d["high"]) > 0
        if all(mostly_there(figures["arms"][arm]["scores"][d["measure"]]) for arm in (winner, loser))
    ]
    if leads:
        sentence += f" In the exploratory scores it leads on {', '.join(leads)}."
    if (uncut := pair["uncut"]) and not (uncut["n"] and uncut["p"] <= ALPHA and sign * (uncut["win_rate"] - 0.5) > 0):
        sentence += (
            f" Cut replies could explain this: without the {pair['cut']} pairs that have one, the lead is unproven."
        )
    return sentence


def _flags(name: str, figures: Json) -> str:
    def own(arm: Json) -> str:
        language = f", {arm['in_language']} of {arm['language_checked']} in language" if arm["language_checked"] else ""
        echoes = f", {arm['flags']['echo']} only repeated the prompt" if arm["flags"]["echo"] else ""
        return f"{arm['collapses']} of {plural(arm['replies'], 'reply')} collapsed{language}{echoes}{_missing(arm)}"

    return f"Without a judge, on {name}: " + "; ".join(f"{arm}, {own(f)}" for arm, f in figures["arms"].items()) + "."


def _people(name: str, figures: Json) -> Iterator[str]:
    for pair in figures["people"]["pairs"] if figures["people"] else ():
        result = f"{pair['winner']} is better" if pair["winner"] else "no detectable difference"
        yield f"By people's votes on {name}, {pair['a']} against {pair['b']} is {record(pair)}: {result}."


def _suites(suite: Json | None) -> Iterator[str]:
    if not suite:
        return
    subject = "the suite mean" if len(suite["mean_of"]) > 1 else next(iter(suite["mean_of"]), "")
    gaps = [(subject, gap, "+.1%") for gap in suite["mean_differences"]]
    gaps += [
        (f"{d['task']} (bits per byte)", d, "+.3f") for d in suite["differences"] if d["metric"] == "bits_per_byte"
    ]
    for what, gap, style in gaps:
        clear = gap["low"] is not None and (gap["low"] > 0 or gap["high"] < 0)
        finding = "the unadjusted interval excludes zero" if clear else "no detectable difference"
        yield f"On {what}, {gap['a']} minus {gap['b']} is {interval(gap, style)}: {finding}."
    if not gaps:
        yield f"Suites were scored for {some(suite['arms']) or 'no arm'}."
