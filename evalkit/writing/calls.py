"""Asking for one message, or one reference, at a time and in plain text, so that a model needs no JSON."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from evalkit.calls import PLANNED, Generate, Message, Reply, Sampling
from evalkit.language.codes import language_name
from evalkit.runner.jobs import Job, Model, Task
from evalkit.study.prompts import Turn
from evalkit.writing.checks import message_fault, reference_fault, reply_fault, tidied
from evalkit.writing.outline import Slot, Step

TRIES = 3
_WRITER = (
    "You write the messages that people send to a chat assistant. Write as a native speaker would, with the names, "
    "places and customs of those who speak the language. Give only the message. Never answer it or explain it."
)


@dataclass
class Draft:
    slot: Slot
    turns: list[Turn] = field(default_factory=list)
    # Why each rejected try was rejected.
    faults: list[str] = field(default_factory=list)

    @property
    def whole(self) -> bool:
        return len(self.turns) == len(self.slot.steps)


def writing_task(name: str, slots: Sequence[Slot], model: Model, max_tokens: int) -> Task[str, Draft]:
    jobs = {slot.id: _write(slot, max_tokens) for slot in slots}
    return Task("generate", f"the {name} set", model, jobs, 2 * sum(len(slot.steps) for slot in slots))


def _write(slot: Slot, max_tokens: int) -> Job[Draft]:
    draft = Draft(slot)
    for step in slot.steps:
        if not (message := (yield from _message(draft, step, max_tokens))):
            break
        reference = yield from _reference(draft, step, message, max_tokens)
        draft.turns.append(Turn(message, step.reply_lang, reference=reference, kind=step.kind))
    return draft


def _message(draft: Draft, step: Step, max_tokens: int) -> Job[str | None]:
    slot, earlier = draft.slot, [turn.prompt for turn in draft.turns]
    asked = [Message("system", _WRITER)]
    for example in step.examples:
        asked += [Message("user", _instruction(step, "en", "anything", [])), Message("assistant", example)]
    asked.append(Message("user", _instruction(step, slot.lang, slot.topic, earlier)))

    def fault(reply: Reply) -> str | None:
        seen = [*step.examples, *earlier]
        return reply_fault(reply, slot.lang) or message_fault(tidied(reply.text), step.wanted(slot.lang), seen)

    text = yield from _first_sound(draft, asked, 0.7, max_tokens, fault)
    return text and tidied(text)


def _instruction(step: Step, lang: str, topic: str, earlier: Sequence[str]) -> str:
    wanted = f"Write one message in {language_name(lang)}, about {topic}, that {step.wanted(lang)}."
    if not earlier:
        return wanted
    sent = "\n".join(f"- {message}" for message in earlier)
    return f"The writer has sent these so far:\n{sent}\n\n{wanted} It must make sense whatever the assistant replied."


def _reference(draft: Draft, step: Step, message: str, max_tokens: int) -> Job[str | None]:
    asked = [Message("system", f"Answer correctly and briefly, in {language_name(step.reply_lang)}.")]
    for turn in draft.turns:
        asked += [Message("user", turn.prompt), Message("assistant", turn.reference or "…")]
    asked.append(Message("user", message))
    fault = partial(reference_fault, lang=step.reply_lang, message=message)
    return (yield from _first_sound(draft, asked, 0.5, max_tokens, fault))


def _first_sound(
    draft: Draft, asked: Sequence[Message], temperature: float, max_tokens: int, fault: Callable[[Reply], str | None]
) -> Job[str | None]:
    for seed in range(TRIES):
        _, result = yield Generate(tuple(asked), Sampling(temperature, max_tokens=max_tokens, seed=seed))
        if not isinstance(result, Reply):
            draft.faults.append("no reply")
            break
        if result.finish == PLANNED or not (found := fault(result)):
            return result.text.strip()
        draft.faults.append(found)
    return None
