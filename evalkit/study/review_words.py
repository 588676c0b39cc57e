"""Every word of the review page. A study replaces any of them, for each language of its reviewers."""

import re

from pydantic import ValidationInfo, field_validator

from evalkit.frozen import Frozen

_BLANK = re.compile(r"\{\w*\}")


class ReviewWords(Frozen):
    title: str = "Which answer is better?"
    no_scripts: str = "This page cannot work in a preview. Download the file, and open it in a web browser."
    # Naming oneself.
    who: str = "Who is reviewing?"
    continue_as: str = "I am {name}"
    your_name: str = "Your name"
    start: str = "Start"
    name_needed: str = "Please type your name first."
    name_taken: str = "{name} has reviewed here before. If you are someone else, add something to your name."
    nameless_votes: str = "Votes made in this browser without a name: {count}. Are they yours?"
    they_are_mine: str = "Yes, they are mine"
    change_person: str = "Change person"
    correct_name: str = "Correct the spelling of my name"
    correct_name_help: str = "Your votes go with it. If you are not {name}, choose “Change person”."
    correct: str = "Correct it"
    # Before the first pair.
    instructions: str = (
        "Choose the answer that serves the user better and reads more naturally. Please go in order, and stop when "
        "you like. Then press Save, and send the file back."
    )
    keys: str = "Keys: A, B, T for equal, X if you cannot judge, and the arrows."
    languages: str = "Which languages can you judge?"
    no_language: str = "Language not stated"
    language_needed: str = "Please choose at least one language."
    go_on: str = "Go to the answers"
    # A pair.
    progress: str = "Pair {number} of {total}, {done} done"
    conversation: str = "A conversation of {total} turns, with one vote at its end. A and B never change places."
    turn: str = "Turn {number} of {total}"
    both_were_told: str = "Both were told"
    language_asked: str = "The answer should be in {language}."
    answer: str = "Answer {side}"
    same_answer: str = "A and B gave the same answer"
    no_answer: str = "No answer."
    cut_off: str = "Cut off by a length limit. Do not count the missing ending against it."
    raw_text: str = "Show raw text"
    formatted_text: str = "Show formatted"
    question: str = "Which answer is better?"
    conversation_question: str = "Which was better over all {total} turns?"
    a_better: str = "A is better"
    equal: str = "Equal"
    b_better: str = "B is better"
    cannot_judge: str = "I cannot judge this"
    undo: str = "Undo my vote"
    scores: str = "Scores and a note (optional)"
    not_scored: str = "Not scored"
    note: str = "Note"
    previous: str = "Previous"
    next: str = "Next"
    skip: str = "Skip"
    # Saving.
    save: str = "Save"
    unsaved: str = "Save ({count} unsaved)"
    saved: str = "Saved among your downloads. Please send that file back. Votes in it: {count}."
    cannot_remember: str = "This browser cannot remember your votes. Press Save before you close the page."
    finished: str = "That was the last pair. Thank you! Press Save, and send the file back."
    passed_over: str = "Go to the pairs without a vote ({count})"

    @field_validator("*")
    @classmethod
    def _can_be_shown(cls, text: str, info: ValidationInfo) -> str:
        english = cls.model_fields[str(info.field_name)].default
        if not text.strip():
            raise ValueError("it is empty. Leave it out to keep the English")
        if set(_BLANK.findall(text)) != set(_BLANK.findall(english)):
            raise ValueError(f"it needs the same words in braces as the English, which is '{english}'")
        return text
