"""All replies side by side, as one HTML page. Its text travels as JSON and is only ever set as text."""

from collections.abc import Iterator, Sequence

from evalkit.detectors.findings import Finding
from evalkit.judge.judgements import SetJudgements
from evalkit.render.markdown import render
from evalkit.runs.summary import StoredRun
from evalkit.stats.pairs import LOSS, TIE, WIN
from evalkit.stats.tallies import Pair


def replies_page(run: StoredRun) -> str:
    items = [_item(judged, item_id) for judged in run.judgements.values() for item_id in judged.replies.items]
    return render("report/replies.html", title=run.name, items=items, trusted=run.summary.judge.trusted)


def _outcome(pair: Pair, outcome: float | None) -> str:
    a, b = pair
    if outcome is None:
        return f"{a} vs {b}: missing"
    return {WIN: f"{a} beats {b}", LOSS: f"{b} beats {a}", TIE: f"{a} ties with {b}"}[outcome]


def _item(judged: SetJudgements, item_id: str) -> dict[str, object]:
    replies = judged.replies
    item, contests = replies.items[item_id], {pair: by_item[item_id] for pair, by_item in judged.contests.items()}
    turns = [
        {
            "prompt": turn.message,
            "replies": [_reply(judged, arm, item_id, index) for arm in replies.arms],
            "verdicts": [
                f"{_outcome(pair, contest.turns[index])} (A is {pair[0]}). {contest.reason(index + 1)}"
                for pair, contest in contests.items()
                if contest.turns
            ],
        }
        for index, turn in enumerate(item.turns)
    ]
    inspections = [found for by_item in replies.transcripts.values() for found in by_item[item_id].inspections]
    return {
        "id": item_id,
        "set": [replies.name],
        "category": [item.category] if item.category else [],
        "flag": sorted({flag for inspection in inspections for flag in inspection.flags}),
        "verdict": [_outcome(pair, contest.outcome) for pair, contest in contests.items()],
        "turns": turns,
    }


def _reply(judged: SetJudgements, arm: str, item_id: str, index: int) -> dict[str, object]:
    transcript = judged.replies.transcripts[arm][item_id]
    if index >= len(transcript.replies):
        return {"arm": arm, "parts": [], "flags": ["missing"], "note": ""}
    inspection = transcript.inspections[index]
    scores = [score for score in judged.turn_scores(arm, item_id, index + 1) if score.score is not None]
    note = ", ".join(f"{score.criterion} {score.score:.2g}" for score in scores)
    if scores:
        note += f". {scores[0].reason}"
    parts = list(_parts(transcript.replies[index].text, inspection.findings))
    return {"arm": arm, "parts": parts, "flags": inspection.flags, "note": note}


def _parts(text: str, found: Sequence[Finding]) -> Iterator[tuple[str, str]]:
    """The text in pieces, each with its flag. Cut here, because JavaScript counts characters differently."""
    done = 0
    for finding in sorted(found, key=lambda finding: (finding.start, finding.end)):
        # These two say nothing of any one place, and a mark for them would hide the others.
        if finding.flag not in ("truncated", "same_reply") and finding.end > done:
            start = max(done, finding.start)
            yield from [(text[done:start], ""), (text[start : finding.end], finding.flag)]
            done = finding.end
    yield text[done:], ""
