"""Whether a model in Ollama is given what its source is given, and stops where its source stops."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from evalkit.calls import Message
from evalkit.errors import InputError, some
from evalkit.gating.mismatch import CONVERSATIONS, template_difference
from evalkit.gating.modelfile import as_read, go_template, modelfile
from evalkit.gating.record import ModelRecord
from evalkit.models.local.end_of_turn import unlisted_end
from evalkit.models.local.template import ChatFormat
from evalkit.models.ollama import probes
from evalkit.models.ollama.backend import Ollama
from evalkit.models.ollama.manifest import Manifest
from evalkit.text import composed

# The least that Ollama gives a model by default, and what a mended Modelfile asks for.
USUAL_CONTEXT, ROOMY_CONTEXT = 4096, 8192
_SAMPLE_LETTERS = 400
_ANSWER = Message("assistant", "Hi there.")


@dataclass(frozen=True)
class Source:
    chat: ChatFormat
    # The user's own, from the reference's options.
    stop: tuple[str, ...]
    prompts: Sequence[str]
    replies: Sequence[str]
    max_tokens: int


def examine(source: Source, ollama: Ollama) -> ModelRecord:
    # This raises if Ollama is down. Stored replies cannot stand in for the probes.
    ollama.fingerprint()
    assert ollama.manifest
    return _Export(source, ollama, ollama.manifest).record()


@dataclass(frozen=True)
class _Export:
    source: Source
    ollama: Ollama
    manifest: Manifest

    def record(self) -> ModelRecord:
        manifest = self.manifest
        mendable = [*self._context_faults(), *self._prompt_faults(), *self._stop_faults()]
        return ModelRecord(
            bytes=manifest.bytes,
            files={"Ollama manifest": manifest.digest},
            mismatches=[*mendable, *self._file_faults()],
            notes=list(self._notes()),
            modelfile=self._modelfile() if mendable else None,
        )

    def _modelfile(self) -> str:
        template = go_template(self.source.chat, self._bos if self._adds_bos else "")
        stops = [*self._ends, *(stop for stop in self.manifest.stops if stop not in self._early_stops)]
        context = self._within_the_model(max(ROOMY_CONTEXT, self._needed_context, self.manifest.num_ctx or 0))
        return modelfile(self.ollama.spec.target, self.manifest, template, list(dict.fromkeys(stops)), context)

    def _notes(self) -> Iterator[str]:
        longest = self.manifest.longest_context
        if self._context is None:
            yield "Ollama did not say how long a context it gives this model, so that is unchecked"
        elif longest and self._needed_context <= self._context < longest:
            yield f"Ollama gives it {self._context} of its {longest} tokens of context, and cuts longer chats silently"
        greeting = CONVERSATIONS[0]
        if not self.manifest.thinks and self.source.chat.render(greeting) != self.source.chat.render(greeting, True):
            yield "Ollama cannot turn this model's thinking on, so it was compared only with thinking off"

    def _context_faults(self) -> Iterator[str]:
        if self._context and self._context < self._needed_context:
            yield (
                f"the context is short: {self._context} tokens, where it needs {self._needed_context}, "
                "and Ollama silently drops what does not fit"
            )

    @cached_property
    def _context(self) -> int | None:
        size = self.manifest.num_ctx
        return self._within_the_model(size) if size else probes.default_context(self.ollama)

    @cached_property
    def _needed_context(self) -> int:
        chat = self.source.chat
        longest = max(len(chat.encode(chat.render((Message("user", text),)))) for text in self.source.prompts)
        return self._within_the_model(max(USUAL_CONTEXT, longest + self.source.max_tokens))

    def _within_the_model(self, context: int) -> int:
        return min(context, self.manifest.longest_context or context)

    def _prompt_faults(self) -> Iterator[str]:
        """Each kind once, though most show in every conversation."""
        faults: dict[str, str] = {}
        for conversation in CONVERSATIONS:
            for thinking in (False, True) if self.manifest.thinks else (False,):
                for kind, detail in self._differences(conversation, thinking):
                    faults.setdefault(kind, detail)
        return (f"{kind}: {detail}" for kind, detail in faults.items())

    def _differences(self, conversation: tuple[Message, ...], thinking: bool) -> Iterator[tuple[str, str]]:
        expected = self._expected(conversation, thinking)
        if expected is None:
            return
        found, system = probes.rendered(self.ollama, conversation, thinking), self.manifest.system
        # A SYSTEM that only repeats the source's own default changes nothing.
        if system and system in found and system not in expected:
            yield "it has a default system prompt", "the Modelfile's SYSTEM is added, which the source never sees"
            expected = self._expected((Message("system", system), *conversation), thinking)
            if expected is None:
                return
        if self.manifest.has_messages:
            yield "it has default messages", "the Modelfile's MESSAGE lines are added, which the source never sees"
            return
        (wanted, expected_rest), (written, found_rest) = self._split_bos(expected), self._split_bos(found)
        read = self._count(self._bos * written + self._word) - self._word_tokens
        if read > wanted > 0:
            yield "the BOS is doubled", f"the prompt starts with {read} of {self._bos!r}, not {wanted}"
        if expected_rest != found_rest:
            yield "the chat template differs", template_difference(expected_rest, found_rest)
        elif read < wanted:
            yield "the BOS is missing", f"the source's prompt starts with {self._bos!r}"
        elif written and not wanted:
            yield "the chat template differs", f"it starts with {self._bos!r}, and the source's does not"

    def _expected(self, conversation: tuple[Message, ...], thinking: bool) -> str | None:
        """None for a system prompt that the source has no place for."""
        chat = self.source.chat
        try:
            return None if chat.drops_system(conversation) else as_read(chat, conversation, thinking)
        except InputError:
            return None

    def _split_bos(self, text: str) -> tuple[int, str]:
        count = 0
        while self._bos and text.startswith(self._bos):
            count, text = count + 1, text.removeprefix(self._bos)
        return count, text

    @property
    def _bos(self) -> str:
        return self.source.chat.vocabulary.named_tokens.get("bos_token", "")

    @property
    def _word(self) -> str:
        """Text of a known length, by which the tokens that Ollama adds can be counted."""
        return self.source.chat.vocabulary.named_tokens.get("eos_token", "a")

    @property
    def _word_tokens(self) -> int:
        return len(self.source.chat.vocabulary.encode(self._word, controls=True))

    @cached_property
    def _adds_bos(self) -> bool:
        return self._count(self._word) == self._word_tokens + 1

    def _count(self, text: str) -> int:
        return probes.count_tokens(self.ollama, text)

    def _file_faults(self) -> Iterator[str]:
        """Those that no Modelfile can mend."""
        chat = self.source.chat
        if self._adds_bos and not self._split_bos(as_read(chat, CONVERSATIONS[0], False))[0]:
            yield "the GGUF file adds a BOS that the source does not: convert it again with add_bos_token off"
        # Ollama's ways with Unicode and with spaces at the ends are no fault of the file.
        sample = composed(" ".join(self.source.prompts), "NFKC")[:_SAMPLE_LETTERS].strip()
        expected, found = len(chat.vocabulary.encode(sample, controls=True)), self._count(sample) - self._adds_bos
        if expected != found:
            yield f"the tokenizer differs: it makes {found} tokens of a text, not {expected}. Convert the model again"

    def _stop_faults(self) -> Iterator[str]:
        vocabulary = self.source.chat.vocabulary
        tokens = (vocabulary.piece(token) for token in self.manifest.stop_ids if 0 <= token < vocabulary.size)
        known = (*self.manifest.stops, *(piece.decode(errors="replace") for piece in tokens))
        for end in self._ends:
            if not any(stop and end.strip().startswith(stop.strip() or stop) for stop in known) and not self._stops(
                end
            ):
                yield f"a stop token is missing: {end!r} does not end a reply"
        if self._early_stops:
            yield f"it stops too early: at {some(map(repr, self._early_stops))}, which the source's replies contain"

    @cached_property
    def _ends(self) -> list[str]:
        """What ends the source's replies."""
        # With no stops of its own, the template's end of turn is always the unlisted one.
        chat = copy.copy(self.source.chat)
        chat.vocabulary = copy.copy(chat.vocabulary)
        chat.vocabulary.stop_ids = frozenset()
        end = unlisted_end(chat, ())
        last = end.text if end and end.export_runs_on else chat.vocabulary.named_tokens.get("eos_token")
        return list(filter(None, [last, *chat.stops, *self.source.stop]))

    def _stops(self, end: str) -> bool:
        """llama.cpp knows some end tokens by name, and no setting shows it. So the model is led up to one."""
        if end != self._ends[0]:
            return False
        turns = (*CONVERSATIONS[0], _ANSWER) * 4
        prompt = as_read(self.source.chat, turns, False)
        return probes.stops_after(self.ollama, prompt.removeprefix(self._bos if self._adds_bos else ""))

    @cached_property
    def _early_stops(self) -> list[str]:
        # A reply that has a control token in it has run on, and is rightly stopped there.
        ordinary = [stop for stop in self.manifest.stops if not self.source.chat.controls.search(stop)]
        return [stop for stop in ordinary if any(stop in reply for reply in self.source.replies)]
