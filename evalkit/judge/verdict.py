"""How far the judge can be trusted, in plain sentences."""

import re
from collections.abc import Iterator, Mapping

from evalkit.calls import EFFORT_DROPPED
from evalkit.errors import some
from evalkit.judge.exam import UNSTATED, Grade
from evalkit.judge.standing import Passed, Standing
from evalkit.language.codes import language_name
from evalkit.render.numbers import causes, interval, plural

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
