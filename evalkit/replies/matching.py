"""What was not the same for every arm."""

from collections import defaultdict

from evalkit.replies.record import SetReplies
from evalkit.replies.transcript import DROPPED_HISTORY


def not_matched(replies: SetReplies) -> dict[str, list[str]]:
    specs = {arm: replies.study.spec.arms[arm] for arm in replies.arms}
    given = {arm: [turn.reply for turn in replies.turns[arm] if turn.reply] for arm in replies.arms}
    batches = {arm: {r.setup["batch_size"] for r in given[arm] if "batch_size" in r.setup} for arm in replies.arms}
    engines_batches: dict[str, set[int]] = defaultdict(set)
    for arm, sizes in batches.items():
        engines_batches[specs[arm].engine] |= sizes
    thinking = replies.study.spec.sets[replies.name].settings.thinking
    found = {}
    for arm, spec in specs.items():
        gaps = sorted({gap for reply in given[arm] for gap in reply.unmatched})
        if spec.system and len({other.system for other in specs.values()}) > 1:
            gaps.append("it has a system prompt of its own")
        if not thinking and (thought := sum(bool(reply.reasoning) for reply in given[arm])):
            gaps.append(f"it thought before {thought} of its replies, although thinking is off")
        if len(engines_batches[spec.engine]) > 1:
            gaps.append(f"it ran in batches of {' and '.join(map(str, sorted(batches[arm])))}")
        if dropped := dropped_history(replies, arm):
            gaps.append(f"the server dropped history in {dropped} of its conversations")
        if gaps:
            found[arm] = gaps
    return found


def dropped_history(replies: SetReplies, arm: str) -> int:
    return sum(transcript.stopped_by == DROPPED_HISTORY for transcript in replies.transcripts[arm].values())
