"""Turning a conversation into tokens."""

import json
import re
from collections.abc import Sequence
from datetime import date
from typing import Any, NoReturn

from jinja2 import Template, TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from evalkit.calls import Message, Prompt
from evalkit.errors import InputError
from evalkit.models.local.vocabulary import Vocabulary

ALPACA = (
    "Below is an instruction that describes a task. Write a response that appropriately completes the request.\n\n"
    "### Instruction:\n{prompt}\n\n### Response:\n"
)
# Some templates print today's date, which would make yesterday's stored replies stale.
_FIXED_DATE = date(2025, 1, 1)
# A noncharacter. It breaks up a control token's text inside a message until the template has been applied.
_BREAK = "\ufdd0"
_MATCHES_NOTHING = "(?!)"
# Put into a template, to see where it comes out.
_PROBE = "evalkit0probe"


class ChatFormat:
    """A Jinja chat template, or a plain format with `{prompt}` in it."""

    def __init__(self, vocabulary: Vocabulary, template: str | None, model: str) -> None:
        self.vocabulary = vocabulary
        self.source = template or vocabulary.chat_template
        self.model = model
        self.plain = bool(template) and "{%" not in str(template) and "{{" not in str(template)
        self._jinja: Template | None = None
        longest_first = sorted(filter(None, vocabulary.control_tokens), key=len, reverse=True)
        any_control = "|".join(map(re.escape, longest_first)) or _MATCHES_NOTHING
        self.controls = re.compile(f"({any_control})")

    def render(self, prompt: Prompt, thinking: bool = False) -> str:
        """The text that the model continues. A last message from the assistant starts its reply."""
        if isinstance(prompt, str):
            return prompt
        if not self.source:
            raise InputError(
                f"{self.model} has no chat template, and evalkit will not guess one. Give it the format that it was "
                'trained on, such as template: alpaca or template: "Q: {prompt}\\nA:" with stop: "\\nQ:".'
            )
        messages = [Message(message.role, self.inert(message.content)) for message in prompt]
        started = ""
        if messages[-1].role == "assistant":
            started = messages.pop().content
        if self.plain:
            return _fill(self.source, messages) + started
        try:
            return self.apply(messages, thinking) + started
        except InputError as error:
            if has_system(prompt) and self._accepts(messages[1:], thinking):
                raise InputError(
                    f"The chat template of {self.model} takes no system prompt. Remove 'system' and put its words in "
                    f"the first message, or give the model a 'template' that has a system role. {error}"
                ) from None
            raise

    def drops_system(self, prompt: Prompt, thinking: bool = False) -> bool:
        """Whether the prompt has a system message that the template leaves out without a word."""
        if isinstance(prompt, str) or not has_system(prompt):
            return False
        try:
            return _PROBE not in self.render((Message("system", _PROBE), *prompt[1:]), thinking).lower()
        except InputError:
            return False

    def inert(self, text: str) -> str:
        """Text from users and models, marked so that it cannot become a control token."""
        return self.controls.sub(lambda found: found[0][0] + _BREAK + found[0][1:], text)

    def encode(self, rendered: str) -> list[int]:
        """With exactly one BOS, where the model uses it."""
        vocabulary = self.vocabulary
        if _BREAK in rendered:
            tokens = []
            # The split gives text and control tokens by turns.
            for index, part in enumerate(self.controls.split(rendered)):
                tokens += vocabulary.encode(part.replace(_BREAK, ""), controls=index % 2 == 1)
        else:
            tokens = vocabulary.encode(rendered, controls=True)
        if vocabulary.adds_bos and vocabulary.bos is not None and tokens[:1] != [vocabulary.bos]:
            tokens.insert(0, vocabulary.bos)
        return tokens

    @property
    def stops(self) -> tuple[str, ...]:
        """A base model goes on to write the next turn itself, which starts as the format does."""
        if not (self.plain and self.source):
            return ()
        lines = self.source.partition("{prompt}")[0].replace("{system}", "").splitlines()
        return tuple(f"\n{line.strip()}" for line in lines if line.strip())

    def _accepts(self, messages: Sequence[Message], thinking: bool) -> bool:
        try:
            self.apply(messages, thinking)
        except InputError:
            return False
        return True

    def apply(self, messages: Sequence[Message], thinking: bool = False, generation_prompt: bool = True) -> str:
        """What the Jinja template writes for exactly these messages."""
        try:
            self._jinja = self._jinja or _compile(str(self.source))
            return self._jinja.render(
                messages=[dict(vars(message)) for message in messages],
                add_generation_prompt=generation_prompt,
                enable_thinking=thinking,
                tools=None,
                documents=None,
                **self.vocabulary.named_tokens,
            )
        except (TemplateError, TypeError) as error:
            raise InputError(f"The chat template of {self.model} failed: {error}") from None


def has_system(prompt: Prompt) -> bool:
    return not isinstance(prompt, str) and bool(prompt) and prompt[0].role == "system"


def _fill(form: str, messages: Sequence[Message]) -> str:
    system = messages[0].content if messages[0].role == "system" else ""
    before, _, after = form.partition("{prompt}")
    # What stands before the last blank line is a preamble, which a conversation needs only once.
    preamble, gap, opening = before.rpartition("\n\n")
    text = (preamble + gap).replace("{system}", system)
    if system:
        messages = messages[1:]
        if "{system}" not in before:
            text = f"{system}\n\n{text}"
    for message in messages:
        if message.role == "user":
            text += opening.replace("{system}", system) + message.content + after
        else:
            text += message.content + "\n\n"
    return text


def _compile(source: str) -> Template:
    def refuse(message: str) -> NoReturn:
        raise TemplateError(message)

    def to_json(value: Any, ensure_ascii: bool = False, **options: Any) -> str:
        return json.dumps(value, ensure_ascii=ensure_ascii, **options)

    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = to_json
    environment.globals.update(raise_exception=refuse, strftime_now=_FIXED_DATE.strftime)
    # transformers' {% generation %} only marks the assistant's tokens for training.
    return environment.from_string(re.sub(r"(\{%-?\s*)(end)?generation(\s*-?%\})", r"\1\2with\3", source))
