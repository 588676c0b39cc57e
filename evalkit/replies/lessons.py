"""What a study offers the language check to learn from."""

from collections import defaultdict

from evalkit.detectors.lessons import Lesson
from evalkit.study.prompts import Turn
from evalkit.study.spec import Study


def study_lessons(study: Study) -> dict[str, Lesson]:
    """By language. All of it is in a run's record, so a report finds what the run found."""
    turns: dict[str, list[Turn]] = defaultdict(list)
    items = [item for _, prompts in sorted(study.sets.items()) for item in prompts.items]
    for item in (*items, *study.set_aside):
        for turn in item.turns:
            if turn.lang:
                turns[turn.lang].append(turn)
    return {
        lang: Lesson(
            lang,
            samples=study.samples.get(lang, ()),
            references=tuple(turn.reference for turn in asking if turn.reference),
            prompts=tuple(turn.message for turn in asking),
        )
        for lang, asking in turns.items()
    }
