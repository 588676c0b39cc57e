"""The replies' part of a report."""

from collections import defaultdict
from collections.abc import Callable
from urllib.parse import urlencode

from evalkit.detectors import FLAGS
from evalkit.detectors.findings import evidence
from evalkit.ordering import take_turns
from evalkit.render.markdown import Table, Verbatim, blocks, markdown_text
from evalkit.render.numbers import interval, label, number, shortened
from evalkit.replies.figures import ReplyFigures
from evalkit.replies.record import SetReplies

FLAGGED_PER_ARM = 3
# Each follows "3 replies".
FAULTS_IN_WORDS = {
    "loop": "get stuck in a loop",
    "corrupt": "hold corrupt text",
    "wrong_language": "are in the wrong language",
    "empty": "are empty",
    "echo": "only repeat the prompt",
    "repeated_turn": "repeat an earlier turn",
    "same_reply": "are the same whatever is asked",
}
# What the judge said of an arm's reply to an item's turn, if anything.
Reasons = Callable[[str, str, int], str]


def flags_section(figures: ReplyFigures, replies: SetReplies, reasons: Reasons, page: Verbatim | None) -> Verbatim:
    return blocks(
        _flags(figures),
        unknown_words(figures),
        flagged_examples(replies, reasons, page),
    )


def _flags(figures: ReplyFigures) -> Table:
    arms = figures.arms.values()
    counts = {"Missing": [arm.missing for arm in arms]} | {label(flag): [a.flags[flag] for a in arms] for flag in FLAGS}
    return Table.of_columns(
        {
            "Arm": list(figures.arms),
            "Replies": [arm.replies for arm in arms],
            **{name: column for name, column in counts.items() if any(column)},
            "Median characters": [number(arm.median_length, ",.0f") for arm in arms],
        }
    )


def unknown_words(figures: ReplyFigures) -> Table:
    rows = []
    for name, arm in figures.arms.items():
        for lang, words in arm.unknown_words.items():
            if words.rate.n:
                commonest = ", ".join(f"{word} ({n})" for word, n in words.commonest.items())
                rows.append([name, lang, interval(words.rate, ".1%"), words.rate.n, commonest])
    return Table(["Arm", "Language", "Unknown words", "n", "Commonest"], rows)


def fragment(set_name: str, item_id: str, turn: int) -> str:
    """What opens a turn on the replies page."""
    return urlencode({"set": set_name, "id": item_id, "turn": turn})


def linked_place(replies: SetReplies, item_id: str, index: int, page: Verbatim | None) -> Verbatim:
    """A turn's name, as a link to it on the replies page."""
    name = markdown_text(replies.place(item_id, index))
    return Verbatim(f"[{name}]({page.source}#{fragment(replies.name, item_id, index + 1)})" if page else name)


def flagged_examples(replies: SetReplies, reasons: Reasons, page: Verbatim | None) -> Table:
    """Kinds of flag take turns, so that a common one does not hide the rest."""
    rows = []
    for arm, transcripts in replies.transcripts.items():
        by_flag = defaultdict(list)
        for item_id, transcript in transcripts.items():
            for index, inspection in enumerate(transcript.inspections):
                if finding := next((found for found in inspection.findings if found.flag != "truncated"), None):
                    by_flag[finding.flag].append((item_id, index, finding))
        for item_id, index, finding in take_turns(by_flag.values())[:FLAGGED_PER_ARM]:
            quoted = evidence(transcripts[item_id].replies[index].text, finding)
            reason = shortened(reasons(arm, item_id, index + 1))
            place = linked_place(replies, item_id, index, page)
            rows.append([arm, place, f"{finding.flag} ({finding.kind})", quoted, reason])
    header = ["Arm", "Prompt", "Flag", "Evidence"]
    if any(reason for *_, reason in rows):
        return Table([*header, "The judge's reason"], rows)
    return Table(header, [row[:-1] for row in rows])
