"""Replies worth reading: the clearest wins and losses, and the flagged ones."""

from collections import defaultdict
from itertools import chain, zip_longest
from statistics import fmean

from evalkit.detectors.findings import evidence
from evalkit.judge.judgements import SetFindings
from evalkit.render.markdown import Table
from evalkit.stats.pairs import LOSS, WIN

EXAMPLES_EACH_WAY = 2
EXAMPLE_PAIRS = 6
FLAGGED_PER_ARM = 6


def _short(text: str, limit: int = 160) -> str:
    return text if len(text) <= limit else text[:limit] + "…"


def clearest(findings: SetFindings) -> Table:
    """By the margin in turns won, and then in scores."""

    def mean_score(arm: str, item_id: str) -> float:
        return fmean([s.score for s in findings.scores[arm][item_id] if s.score is not None] or [0])

    rows = []
    for pair, contests in list(findings.contests.items())[:EXAMPLE_PAIRS]:
        for outcome, (winner, loser) in ((WIN, pair), (LOSS, pair[::-1])):
            margins = {
                item_id: (
                    abs(sum(own.turns) - len(own.turns) / 2),
                    mean_score(winner, item_id) - mean_score(loser, item_id),
                )
                for item_id, own in contests.items()
                if own.outcome == outcome
            }
            for item_id in sorted(margins, key=margins.__getitem__, reverse=True)[:EXAMPLES_EACH_WAY]:
                index = contests[item_id].turns.index(outcome)
                a, b = (f"{arm}: {_short(findings.transcripts[arm][item_id].replies[index].text)}" for arm in pair)
                prompt = f"{_place(findings, item_id, index)}: {_short(findings.items[item_id].turns[index].prompt)}"
                rows.append([winner, prompt, a, b, _short(contests[item_id].reason(index + 1), 300)])
    return Table(["Winner", "Prompt", "Answer A", "Answer B", "The judge's reason"], rows)


def flagged(findings: SetFindings) -> Table:
    """Kinds of flag take turns, so that a common one does not hide the rest."""
    rows = []
    for arm, transcripts in findings.transcripts.items():
        by_flag = defaultdict(list)
        for item_id, transcript in transcripts.items():
            for index, inspection in enumerate(transcript.inspections):
                if finding := next((found for found in inspection.findings if found.flag != "truncated"), None):
                    by_flag[finding.flag].append((item_id, index, finding))
        in_turns = list(filter(None, chain.from_iterable(zip_longest(*by_flag.values()))))
        for item_id, index, finding in in_turns[:FLAGGED_PER_ARM]:
            scores = findings.scores[arm][item_id] if findings.scores else []
            reason = next((score.reason for score in scores if score.turn == index + 1), "")
            quoted = evidence(transcripts[item_id].replies[index].text, finding)
            rows.append(
                [arm, _place(findings, item_id, index), f"{finding.flag} ({finding.kind})", quoted, _short(reason)]
            )
    width = 5 if any(row[4] for row in rows) else 4
    return Table(["Arm", "Prompt", "Flag", "Evidence", "The judge's reason"][:width], [row[:width] for row in rows])


def _place(findings: SetFindings, item_id: str, index: int) -> str:
    return f"{item_id}, turn {index + 1}" if len(findings.items[item_id].turns) > 1 else item_id
