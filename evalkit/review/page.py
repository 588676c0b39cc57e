"""The page on which people vote. Its text travels as JSON and is only ever set as text."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from langcodes import Language

from evalkit.disk import write_text
from evalkit.errors import InputError
from evalkit.render.markdown import render
from evalkit.review.pairings import Pairing
from evalkit.review.vote_files import VOTES_FORMAT
from evalkit.study.review_words import ReviewWords
from evalkit.text import digest


def write_page(path: Path, chosen: Sequence[Pairing], words: Mapping[str, ReviewWords]) -> None:
    """It holds no arm's name and no verdict, nor the study's name, which may be made of arms' names."""
    if not chosen:
        raise InputError("There is nothing to review: no two arms have finished, differing answers to one prompt.")
    rubrics = list({pairing.case.rubric.model_dump_json(): pairing.case.rubric for pairing in chosen}.values())
    asked = sorted({question.lang for pairing in chosen for question in pairing.case.questions if question.lang})
    data = {
        "format": VOTES_FORMAT,
        # Of the pairs alone, so that a page with new words opens where the old one stopped.
        "page": digest([pairing.id for pairing in chosen])[:6],
        "pairs": [_pair(pairing, rubrics.index(pairing.case.rubric)) for pairing in chosen],
        "rubrics": [rubric.model_dump(mode="json") for rubric in rubrics],
        "languages": [lang for lang, _ in Counter(pairing.lang for pairing in chosen).most_common()],
        "own_names": {lang: Language.get(lang).autonym() for lang in asked},
        "translations": [_translation(lang, words, asked) for lang in dict.fromkeys([*words, "en"])],
    }
    write_text(path, render("review/page.html", data=data))


def _translation(lang: str, words: Mapping[str, ReviewWords], asked: Sequence[str]) -> dict[str, object]:
    given = words.get(lang, ReviewWords())
    return {
        "lang": lang,
        "name": Language.get(lang).autonym(),
        "supplied": sorted(given.model_fields_set),
        "words": given.model_dump(),
        "language_names": {code: Language.get(code).display_name(lang) for code in asked},
    }


def _pair(pairing: Pairing, rubric: int) -> dict[str, object]:
    case = pairing.case
    return {
        "id": pairing.id,
        "prompt": f"{pairing.set}/{pairing.item}",
        "lang": pairing.lang,
        "system": case.system,
        "rubric": rubric,
        "criteria": list(dict.fromkeys(name for names in case.criteria for name in names)),
        "turns": [
            {
                "context": question.context,
                "prompt": question.prompt,
                "lang": question.lang,
                "answers": [vars(answer) for answer in answers],
            }
            for question, *answers in zip(case.questions, *case.sides, strict=True)
        ],
    }
