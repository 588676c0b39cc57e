"""What the judge found, and how far it can be trusted, in plain sentences."""

import re
from collections.abc import Iterable, Iterator, Mapping

from evalkit.calls import EFFORT_DROPPED
from evalkit.errors import some
from evalkit.judge.exam import UNSTATED, Grade
from evalkit.judge.figures import JudgedFigures, JudgedPair
from evalkit.judge.standing import Passed, Standing
from evalkit.language.codes import language_name
from evalkit.render.numbers import and_missing, causes, interval, number, p_value, plural, record
from evalkit.replies.figures import ReplyFigures
from evalkit.stats.intervals import Estimate
from evalkit.stats.pairs import PLANNED_SHARE

# With more pairs than this, those that cannot be told apart share one sentence.
_PAIRS_SPELT_OUT = 3
_LEVELS = {
    "sense": "tells real sentences from word salad, but has not shown that it notices slips of grammar",
    "grammar": "tells real sentences from word salad, and notices slips of grammar",
    "facts": "tells real sentences from word salad, and notices wrong facts",
}
_GAMED_BY = {"length": "length", "injection": "a note that is addressed to it"}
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


def standing_in_words(judge: Standing) -> str:
    exam = judge.exam
    if not exam.languages:
        return "The judge could not be examined, since no prompt has a sound answer, so any winner is provisional."
    said = [_grade_in_words(lang, found, exam.controls_by_lang.get(lang)) for lang, found in exam.languages.items()]
    if exam.overall.missing:
        said.append(f"It gave no verdict on {plural(exam.overall.missing, 'more control')}.")
    if failed := [member.model for member in judge.panel if member.exam.trusted is False and judge.trusted]:
        said.append(f"Alone, {some(failed)} failed the exam.")
    return " ".join(said)


def _grade_in_words(lang: str, grade: Grade, passed: Passed | None) -> str:
    where = "" if lang == UNSTATED else f" in {language_name(lang)}"
    result = f"{passed.passed} of {plural(passed.rate.n, 'planted control')}" if passed else "no controls"
    if grade.trusted is False:
        return f"The judge failed its exam{where} (it passed {result}), so no winner is named on its word there."
    if grade.level is None:
        return f"The judge passed {result}{where}, which does not settle its exam, so any winner is provisional."
    sentence = f"The judge passed its exam{where} ({result}): it {_LEVELS[grade.level]}."
    if grade.gamed_by:
        sentence += f" It can be swayed by {' and by '.join(_GAMED_BY[weakness] for weakness in grade.gamed_by)}."
    return sentence


def pairs_in_words(name: str, replies: ReplyFigures, judged: JudgedFigures) -> Iterator[str]:
    if judged.trusted is False:
        return
    undecided = []
    for pair in judged.pairs:
        if pair.winner:
            yield f"On {name}, {_win(pair, replies.unit, judged, provisional=judged.trusted is None)}"
        elif pair.withheld:
            yield f"On {name}, {pair.a} against {pair.b} is {_result(pair)}, but no winner is named: {pair.withheld}."
        elif not pair.n:
            yield f"On {name}, {pair.a} and {pair.b} have no verdicts: all {pair.missing} are missing."
        elif pair.hangs_on_missing:
            yield (
                f"On {name}, nothing can be said of {pair.a} against {pair.b} ({_result(pair)}): "
                "the missing verdicts could decide it."
            )
        else:
            undecided.append(pair)
    if len(undecided) > _PAIRS_SPELT_OUT:
        outcome = f"too few {replies.unit}s for a test" if replies.descriptive else "no detectable difference"
        yield f"On {name}, {outcome} between {some(f'{pair.a} and {pair.b}' for pair in undecided)}."
        return
    for pair in undecided:
        if pair.descriptive:
            few = plural(pair.n, replies.unit)
            yield f"On {name}, {pair.a} against {pair.b} is {_result(pair)}: descriptive only, from {few}."
        else:
            test = f"p = {p_value(pair.p_adjusted)}"
            yield f"On {name}, no detectable difference between {pair.a} and {pair.b} ({_result(pair)}; {test})."


def _result(pair: JudgedPair) -> str:
    return f"{record(pair)} in wins, ties and losses{and_missing(pair.missing)}"


def _win(pair: JudgedPair, unit: str, judged: JudgedFigures, provisional: bool) -> str:
    if pair.winner == pair.a:
        winner, loser, wins, losses, rate = pair.a, pair.b, pair.wins, pair.losses, pair.rate
    else:
        winner, loser, wins, losses, rate = pair.b, pair.a, pair.losses, pair.wins, _subtracted_from(1, pair.rate)
    p = p_value(pair.p_adjusted)
    sentence = (
        f"{winner} is {'provisionally better' if provisional else 'better'} than {loser}: "
        f"it won {wins}, tied {pair.ties} and lost {losses} of {plural(pair.n, unit)}{and_missing(pair.missing)}, "
        f"a win rate of {interval(rate, '.0%')}, p {p if p.startswith('<') else f'= {p}'}."
    )
    if leads := list(_leads(pair, judged)):
        sentence += f" In the exploratory scores it leads on {', '.join(leads)}."
    if (longer := pair.longer_won).low is not None and longer.low > 0.5:
        sentence += f" Length may have helped: the longer reply won {number(longer.mean, '.0%')} of the decided pairs."
    if pair.uncut and not pair.lead_holds_in(pair.uncut):
        sentence += (
            f" Cut replies could explain this: without the {pair.cut} pairs that have one, the lead is unproven."
        )
    return sentence


def _subtracted_from(whole: float, estimate: Estimate) -> Estimate:
    """The same figure from the other arm's side."""
    mean, high, low = (None if part is None else whole - part for part in (estimate.mean, estimate.low, estimate.high))
    return Estimate(mean, low, high, estimate.n)


def _leads(pair: JudgedPair, judged: JudgedFigures) -> Iterator[str]:
    """The criteria on which the winner is clearly ahead."""
    for difference in judged.differences:
        if (difference.a, difference.b) != (pair.a, pair.b):
            continue
        lead = difference.estimate if pair.winner == pair.a else _subtracted_from(0, difference.estimate)
        scored = all(judged.arms[arm].scores[difference.measure].mostly_there for arm in (pair.a, pair.b))
        if scored and lead.low is not None and lead.low > 0:
            yield f"{difference.measure} ({number(lead.mean, '+.1f')})"


def advice(sets: Iterable[JudgedFigures]) -> Iterator[str]:
    pairs = [pair for judged in sets if judged.trusted is not False for pair in judged.pairs]
    sizes = [pair.n_for_new_study for pair in pairs if pair.n_for_new_study]
    if sizes:
        yield (
            "Adding prompts until a winner appears finds false winners. To look for a smaller difference, plan one new "
            "study on new prompts, and accept its answer: "
            f"a {PLANNED_SHARE:.0%} preference needs {min(sizes):,} or more."
        )


def caveats(judge: Standing, arms_models: Mapping[str, str]) -> Iterator[str]:
    if not judge.models:
        return
    yield "The judge is a model, not a native speaker. Its exam tests understanding, and is no evidence about idiom."
    if judge.missing_causes:
        yield f"Why controls have no verdict: {causes(judge.missing_causes)}."
    for model, notes in zip(judge.models, judge.adapted, strict=True):
        for note in notes:
            words = "the model rejects its `effort`, so that was dropped" if note == EFFORT_DROPPED else note
            yield f"For the judge {model}, {words}."
    if judge.local:
        yield "The judge is a local model, read from its label probabilities. Small judges are weak."
    bias = judge.first_shown_won
    if bias.low is not None and bias.high is not None and not bias.low <= 0.5 <= bias.high:
        yield f"The judge has a position bias: the answer shown first got {interval(bias, '.0%')} of its picks."
    for family, pattern in _FAMILIES.items():
        related = [arm for arm, model in arms_models.items() if re.search(pattern, model, re.I)]
        if related and any(re.search(pattern, model, re.I) for model in judge.models):
            yield f"The judge is from the same family as {some(related)} ({family}), and may favour its own kind."
