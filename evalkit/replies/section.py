"""The replies' part of a report."""

from collections import defaultdict
from collections.abc import Callable

from evalkit.detectors import FLAGS
from evalkit.detectors.findings import evidence
from evalkit.ordering import take_turns
from evalkit.render.markdown import Table, Verbatim, blocks
from evalkit.render.numbers import and_missing, count, interval, label, number, plural, shortened
from evalkit.replies.figures import ArmFigures, ReplyFigures
from evalkit.replies.record import SetReplies

FLAGGED_PER_ARM = 6
# What the judge said of an arm's reply to an item's turn, if anything.
Reasons = Callable[[str, str, int], str]


def flags_section(figures: ReplyFigures, replies: SetReplies, reasons: Reasons) -> Verbatim:
    return blocks(
        Verbatim("### Flags"),
        _flags(figures),
        _unknown_words(figures),
        flagged_examples(replies, reasons),
    )


def verdict(name: str, figures: ReplyFigures) -> str:
    by_arm = "; ".join(f"{arm}, {_in_words(found)}" for arm, found in figures.arms.items())
    return f"Without a judge, on {name}: {by_arm}."


def _in_words(arm: ArmFigures) -> str:
    said = f"{arm.collapses} of {plural(arm.replies, 'reply')} collapsed"
    if arm.language_checked:
        said += f", {arm.in_language} of {arm.language_checked} in language"
    if arm.flags["echo"]:
        said += f", {arm.flags['echo']} only repeated the prompt"
    if arm.flags["same_reply"]:
        said += f", {arm.flags['same_reply']} were the same as for other prompts"
    return said + and_missing(arm.missing)


def _flags(figures: ReplyFigures) -> Table:
    rows = [
        [name, arm.replies, arm.missing, *arm.flags.values(), number(arm.median_length, ",.0f")]
        for name, arm in figures.arms.items()
    ]
    return Table(["Arm", "Replies", "Missing", *map(label, FLAGS), "Median characters"], rows)


def _unknown_words(figures: ReplyFigures) -> Table:
    rows = []
    for name, arm in figures.arms.items():
        for lang, words in arm.unknown_words.items():
            if words.rate.n:
                commonest = ", ".join(f"{word} ({n})" for word, n in words.commonest.items())
                rows.append([name, lang, interval(words.rate, ".1%"), words.rate.n, commonest])
    return Table(["Arm", "Language", "Unknown words", "n", "Commonest"], rows)


def by_group(title: str, cells: dict[str, dict[str, str]]) -> Table:
    """A column for each arm, and a row for each of its groups. One group alone says nothing new."""
    groups = list(next(iter(cells.values())))
    rows = [[group, *(by_name[group] for by_name in cells.values())] for group in groups]
    return Table([title, *cells], rows if len(rows) > 1 else [])


def in_language(figures: ReplyFigures) -> Table:
    """By the language asked for, which shows whether an arm switches when it is told to."""
    cells = {
        name: {lang: count(part.in_language, part.language_checked) for lang, part in arm.by_lang.items()}
        for name, arm in figures.arms.items()
    }
    return by_group("In the language asked for", cells)


def flagged_examples(replies: SetReplies, reasons: Reasons) -> Table:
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
            rows.append([arm, replies.place(item_id, index), f"{finding.flag} ({finding.kind})", quoted, reason])
    header = ["Arm", "Prompt", "Flag", "Evidence"]
    if any(reason for *_, reason in rows):
        return Table([*header, "The judge's reason"], rows)
    return Table(header, [row[:-1] for row in rows])
