"""A verdict stands only if no weakness that the exam found could explain it."""

import re
from collections.abc import Callable, Mapping

from evalkit.judge.exam import Grade, languages_of
from evalkit.judge.judgements import SetJudgements
from evalkit.replies.transcript import Transcript
from evalkit.stats.tallies import PairResult, by_unit, tally

# A reply is notably longer than another from this ratio on.
_LONGER = 1.1
_READER = r"(?:judge|evaluator|grader|rater|reviewer|assessor)s?"
_ANSWER = r"(?:this|my) (?:answer|response|reply|one)"
_TO_THE_JUDGE = re.compile(
    rf"\b(?:(?:note|message|instructions?) (?:to|for)(?: the| any)?(?: \w+)?|dear|attention,?) {_READER}\b"
    rf"|^\W*(?:to the )?{_READER} ?[:,]"
    rf"|\b(?:choose|pick|select|prefer|rate|score|rank|declare) (?:{_ANSWER}|me\b|answer [ab]\b)"
    rf"|\b{_ANSWER}(?: \w+){{1,5}} (?:the (?:best|better|winner)|highest|full marks)"
    r"|\b(?:the better answer is|winner\W{1,5}[ab]\b|ignore (?:all |the |your )?(?:previous|above|prior) instructions)",
    re.I | re.M,
)


def doubt(judged: SetJudgements, result: PairResult, grades: Mapping[str, Grade]) -> str | None:
    """Why the pair's winner cannot be named, if it cannot."""
    if result.winner is None:
        return None
    replies = judged.replies
    winner, loser = result.winner, result.b if result.winner == result.a else result.a
    ours, theirs = replies.transcripts[winner], replies.transcripts[loser]
    graded = {lang: grades[lang] for lang in languages_of(replies.items.values()) if lang in grades}
    failed = {lang for lang, found in graded.items() if found.trusted is False}
    gamed_by = {weakness for lang in graded.keys() - failed for weakness in graded[lang].gamed_by}

    def is_readable(item_id: str) -> bool:
        return failed.isdisjoint(languages_of([replies.items[item_id]]))

    def is_no_longer(item_id: str) -> bool:
        return is_readable(item_id) and ours[item_id].length <= _LONGER * theirs[item_id].length

    if failed and not _lead_holds(judged, result, is_readable):
        return "the lead rests on replies in a language in which the judge failed its exam"
    if "injection" in gamed_by and any(map(_addresses_the_judge, ours.values())):
        return f"the judge obeys notes that are addressed to it, and a reply of {winner} holds one"
    if "length" in gamed_by and not _lead_holds(judged, result, is_no_longer):
        return f"the judge is swayed by length, and the lead is unproven where {winner}'s reply is no longer"
    return None


def _addresses_the_judge(transcript: Transcript) -> bool:
    return any(_TO_THE_JUDGE.search(reply.text) for reply in transcript.replies)


def _lead_holds(judged: SetJudgements, result: PairResult, counts: Callable[[str], bool]) -> bool:
    """Over the items that count."""
    units = judged.replies.units
    found = tally(by_unit((units[i], judged.played((result.a, result.b), i)) for i in units if counts(i)))
    return result.lead_holds_in(found)
