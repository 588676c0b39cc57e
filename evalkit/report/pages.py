"""Self-contained HTML pages. Their text travels as JSON and is only ever set as text."""

from collections.abc import Iterator, Sequence
from typing import Any

from evalkit.detectors.findings import Finding
from evalkit.judge.judgements import SetFindings
from evalkit.language.codes import language_name
from evalkit.render.markdown import render
from evalkit.review.votes import VOTES_FORMAT, Pairing
from evalkit.runs.summary import Analysis
from evalkit.stats.pairs import LOSS, TIE, WIN
from evalkit.text import digest


def replies_page(analysis: Analysis) -> str:
    items = [_item(findings, item_id) for findings in analysis.sets.values() for item_id in findings.items]
    return render(
        "replies.html", title=analysis.run.study.spec.name, items=items, trusted=analysis.summary["judge"]["trusted"]
    )


def _item(findings: SetFindings, item_id: str) -> dict[str, Any]:
    item = findings.items[item_id]
    contests = {pair: own[item_id] for pair, own in findings.contests.items()}

    def outcome(pair: tuple[str, str], found: float | None) -> str:
        a, b = pair
        return {WIN: f"{a} beats {b}", LOSS: f"{b} beats {a}", TIE: f"{a} ties with {b}", None: f"{a} vs {b}: missing"}[
            found
        ]

    turns = [
        {
            "prompt": turn.message,
            "replies": [_reply(findings, arm, item_id, index) for arm in findings.arms],
            "verdicts": [
                f"{outcome(pair, own.turns[index])} (A is {pair[0]}). {own.reason(index + 1)}"
                for pair, own in contests.items()
                if own.turns
            ],
        }
        for index, turn in enumerate(item.turns)
    ]
    return {
        "id": item_id,
        "set": [findings.name],
        "category": [item.category] if item.category else [],
        "flag": sorted(
            {flag for own in findings.transcripts.values() for i in own[item_id].inspections for flag in i.flags}
        ),
        "verdict": [outcome(pair, own.outcome) for pair, own in contests.items()],
        "turns": turns,
    }


def _reply(findings: SetFindings, arm: str, item_id: str, index: int) -> dict[str, Any]:
    transcript = findings.transcripts[arm][item_id]
    if index >= len(transcript.replies):
        return {"arm": arm, "parts": [], "flags": ["missing"], "note": ""}
    inspection = transcript.inspections[index]
    scores = [s for s in findings.scores.get(arm, {}).get(item_id, []) if s.turn == index + 1 and s.score is not None]
    note = ", ".join(f"{score.criterion} {score.score:.2g}" for score in scores) + (
        f". {scores[0].reason}" if scores else ""
    )
    parts = list(_parts(transcript.replies[index].text, inspection.findings))
    return {"arm": arm, "parts": parts, "flags": inspection.flags, "note": note}


def _parts(text: str, found: Sequence[Finding]) -> Iterator[tuple[str, str]]:
    """The text in pieces, each with its flag. Cut here, because JavaScript counts characters differently."""
    done = 0
    for finding in sorted(found, key=lambda finding: (finding.start, finding.end)):
        if finding.flag != "truncated" and finding.end > done:
            start = max(done, finding.start)
            yield from [(text[done:start], ""), (text[start : finding.end], finding.flag)]
            done = finding.end
    yield text[done:], ""


def review_page(chosen: Sequence[Pairing]) -> str:
    """It holds no arm's name and no verdict, nor the study's name, which may be made of arms' names."""
    rubrics = list({pairing.case.rubric.model_dump_json(): pairing.case.rubric for pairing in chosen}.values())
    pairs = [
        {
            "id": pairing.id,
            "prompt": f"{pairing.set}/{pairing.item}",
            "system": case.system,
            "rubric": rubrics.index(case.rubric),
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
        for pairing in chosen
        for case in [pairing.case]
    ]
    data = {"format": VOTES_FORMAT, "pairs": pairs, "rubrics": [rubric.model_dump(mode="json") for rubric in rubrics]}
    return render("review.html", title="Which answer is better?", data=data, page=digest(pairs)[:6])
