"""What was not the same for every arm."""

import json
from collections import defaultdict
from collections.abc import Sequence

from evalkit.calls import Reply
from evalkit.models.file.published import Origin
from evalkit.replies.record import SetReplies
from evalkit.replies.transcript import DROPPED_HISTORY
from evalkit.study.spec import SetSpec


def not_matched(replies: SetReplies) -> dict[str, list[str]]:
    specs = {arm: replies.study.spec.arms[arm] for arm in replies.arms}
    given = {arm: [turn.reply for turn in replies.turns[arm] if turn.reply] for arm in replies.arms}
    batches = {arm: {r.setup["batch_size"] for r in given[arm] if "batch_size" in r.setup} for arm in replies.arms}
    engines_batches: dict[str, set[int]] = defaultdict(set)
    for arm, sizes in batches.items():
        engines_batches[specs[arm].engine] |= sizes
    entry = replies.study.spec.sets[replies.name]
    systems = {arm: spec.system or _published_system(given[arm], entry) for arm, spec in specs.items()}
    found = {}
    for arm, spec in specs.items():
        gaps = sorted({gap for reply in given[arm] for gap in reply.unmatched})
        gaps += published_gaps(given[arm], entry)
        if systems[arm] and len(set(systems.values())) > 1:
            gaps.append("it has a system prompt of its own")
        if not entry.settings.thinking and (thought := sum(bool(reply.reasoning) for reply in given[arm])):
            gaps.append(f"it thought before {thought} of its replies, although thinking is off")
        if len(engines_batches[spec.engine]) > 1:
            gaps.append(f"it ran in batches of {' and '.join(map(str, sorted(batches[arm])))}")
        if dropped := dropped_history(replies, arm):
            gaps.append(f"the server dropped history in {dropped} of its conversations")
        if gaps:
            found[arm] = gaps
    return found


def published_gaps(replies: Sequence[Reply], entry: SetSpec) -> list[str]:
    """For replies from a published folder: each setting that they were made with and that the set does not have."""
    if not (origin := Origin.of(replies)):
        return []
    now, then = entry.settings.model_dump(), dict(origin.settings)
    if origin.whole_system != entry.system:
        now["system"], then["system"] = entry.system, origin.shared_system
    return [
        f"it was published with {name} {_shown(value)}, and this set has {_shown(now.get(name))}"
        for name, value in then.items()
        if value != now.get(name)
    ]


def _published_system(replies: Sequence[Reply], entry: SetSpec) -> str | None:
    """It is no system prompt of its own if this set gives the same one to every arm."""
    origin = Origin.of(replies)
    return origin.system if origin and origin.whole_system != entry.system else None


def _shown(value: object) -> str:
    return "none" if value is None else json.dumps(value, ensure_ascii=False)


def dropped_history(replies: SetReplies, arm: str) -> int:
    return sum(transcript.stopped_by == DROPPED_HISTORY for transcript in replies.transcripts[arm].values())
