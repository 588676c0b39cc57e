"""Writing a Modelfile whose TEMPLATE writes what a source's chat template does."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass

from evalkit.calls import Message
from evalkit.errors import InputError
from evalkit.models.local.template import ChatFormat
from evalkit.models.ollama.manifest import Manifest

_SYSTEM, _USER, _ANSWER = (Message(role, f"evalkit0{role}") for role in ("system", "user", "assistant"))
_CONTENT = re.compile("evalkit0(?:system|user|assistant)")
_TEMPLATE = """\
{{{{- if .System }}}}{before_system}{{{{ .System }}}}{after_system}
{{{{- else }}}}{opening}{{{{ end }}}}
{{{{- range $i, $_ := .Messages }}}}
{{{{- $last := eq (len (slice $.Messages $i)) 1 }}}}
{{{{- if eq .Role "user" }}}}{{{{ .Content }}}}
{{{{- if $last }}}}{closing}
{{{{- else }}}}{after_user}{{{{ end }}}}
{{{{- else if eq .Role "assistant" }}}}{thinking}{{{{ .Content }}}}
{{{{- if not $last }}}}{after_answer}{{{{ end }}}}
{{{{- end }}}}
{{{{- end }}}}"""
# Ollama learns from these tags that a model can think, and how to keep its trace apart.
_THINKING = "{{ if and $last .Thinking }}<think>{{ .Thinking }}</think>{{ end }}"


@dataclass(frozen=True)
class _Pieces:
    """What a template writes around the messages."""

    before_system: str
    after_system: str
    # Before the first message, where there is no system prompt.
    opening: str
    after_user: str
    after_answer: str
    # After the last message.
    closing: str


def go_template(chat: ChatFormat, added_bos: str) -> str | None:
    """Without the BOS that Ollama adds itself. None if the source's format is not the same for every turn."""
    plain, thinking = _pieces(chat, False, added_bos), _pieces(chat, True, added_bos)
    if not (plain and thinking):
        return None
    parts = {name: _either(text, getattr(thinking, name)) for name, text in vars(plain).items()}
    return _TEMPLATE.format(**parts, thinking=_THINKING if "</think>" in str(chat.source) else "")


def _pieces(chat: ChatFormat, thinking: bool, added_bos: str) -> _Pieces | None:
    def around(*messages: Message) -> list[str]:
        return _CONTENT.split(as_read(chat, messages, thinking).removeprefix(added_bos))

    turns = (_USER, _ANSWER, _USER, _ANSWER, _USER)
    try:
        opening, after_user, after_answer, closing = around(*turns[:3])
        rest = [after_user, after_answer, after_user, after_answer, closing]
        if around(_USER) != [opening, closing] or around(*turns) != [opening, *rest]:
            return None
    except InputError, ValueError:
        return None
    try:
        with_system = around(_SYSTEM, *turns)
    except InputError:
        with_system = [opening, *rest]
    if with_system == [opening, *rest]:
        # The source has no place for a system prompt, so one goes before the first message.
        return _Pieces(opening, "\n\n", opening, after_user, after_answer, closing)
    if with_system[2:] != rest:
        return None
    return _Pieces(with_system[0], with_system[1], opening, after_user, after_answer, closing)


def as_read(chat: ChatFormat, conversation: Sequence[Message], thinking: bool) -> str:
    """What the source's template writes, with the BOS that its tokenizer adds."""
    text = chat.render(tuple(conversation), thinking)
    bos = chat.vocabulary.named_tokens.get("bos_token", "") if chat.vocabulary.adds_bos else ""
    return bos + text.removeprefix(bos)


def _either(plain: str, thinking: str) -> str:
    if plain == thinking:
        return _literal(plain)
    return f"{{{{ if $.Think }}}}{_literal(thinking)}{{{{ else }}}}{_literal(plain)}{{{{ end }}}}"


def _literal(text: str) -> str:
    """Quoted, so that no space or line break is lost when the file is copied from a terminal or a page."""
    return f"{{{{ {json.dumps(text, ensure_ascii=False)} }}}}" if text else ""


def modelfile(name: str, manifest: Manifest, template: str | None, stops: Sequence[str], context: int) -> str:
    lines = [f"FROM {name}"]
    if manifest.system or manifest.has_messages or manifest.has_renderer:
        lines = [
            f"# FROM {name} would keep its SYSTEM, MESSAGE and RENDERER lines, so name your GGUF file here.",
            f"# 'ollama show --modelfile {name}' gives the path of Ollama's own copy.",
            "FROM ./model.gguf",
        ]
    if template:
        lines.append(f'TEMPLATE """{template}"""')
    else:
        lines.append(
            "# Write the TEMPLATE yourself: the source's does not treat every turn alike, so none was derived."
        )
    lines += [f'PARAMETER stop "{stop}"' for stop in stops]
    lines += [f"PARAMETER {key} {value}" for key, value in [("num_ctx", context), *manifest.other_parameters]]
    return "\n".join(lines) + "\n"
