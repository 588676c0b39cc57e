"""The page on which people vote. Its text travels as JSON and is only ever set as text."""

from collections.abc import Sequence
from pathlib import Path

from evalkit.disk import write_text
from evalkit.errors import InputError
from evalkit.language.codes import language_name
from evalkit.render.markdown import render
from evalkit.review.votes import VOTES_FORMAT, Pairing
from evalkit.text import digest


def write_page(path: Path, chosen: Sequence[Pairing]) -> None:
    """It holds no arm's name and no verdict, nor the study's name, which may be made of arms' names."""
    if not chosen:
        raise InputError("There is nothing to review: no two arms have finished, differing answers to one prompt.")
    rubrics = list({pairing.case.rubric.model_dump_json(): pairing.case.rubric for pairing in chosen}.values())
    pairs = [_pair(pairing, rubrics.index(pairing.case.rubric)) for pairing in chosen]
    data = {"format": VOTES_FORMAT, "pairs": pairs, "rubrics": [rubric.model_dump(mode="json") for rubric in rubrics]}
    write_text(path, render("review/page.html", title="Which answer is better?", data=data, page=digest(pairs)[:6]))


def _pair(pairing: Pairing, rubric: int) -> dict[str, object]:
    case = pairing.case
    return {
        "id": pairing.id,
        "prompt": f"{pairing.set}/{pairing.item}",
        "system": case.system,
        "rubric": rubric,
        "criteria": list(dict.fromkeys(name for names in case.criteria for name in names)),
        "turns": [
            {
                "context": question.context,
                "prompt": question.prompt,
                "language": question.lang and language_name(question.lang),
                "answers": [vars(answer) for answer in answers],
            }
            for question, *answers in zip(case.questions, *case.sides, strict=True)
        ],
    }
