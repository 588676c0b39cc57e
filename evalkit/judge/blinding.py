"""From an arm's transcript to what a judge or a reviewer may see of it."""

from evalkit.judge.cases import Answer, Case, Question
from evalkit.judge.masking import Mask
from evalkit.replies.transcript import Transcript
from evalkit.study.prompts import Item
from evalkit.study.spec import Study


def empty_case(study: Study, set_name: str, item: Item) -> Case:
    """All that a judge learns about an item, before any answers are put in."""
    questions = tuple(Question(turn.prompt, turn.lang, turn.context, turn.reference) for turn in item.turns)
    return Case(study.sets[set_name].rubric, questions, (), study.shared_system(set_name, item), item.category)


def masked(transcript: Transcript, mask: Mask) -> tuple[Answer, ...]:
    shown = (text for turn in transcript.item.turns for text in (turn.message, turn.reference))
    asked = "\n".join(filter(None, shown))
    return tuple(Answer(mask(reply.text, asked), reply.cut) for reply in transcript.replies)
