"""Hiding who wrote an answer. Only sentences in which a model describes itself are touched."""

import re
from collections.abc import Sequence

import regex

from evalkit.language.languages import LANGUAGES
from evalkit.language.scripts import SCRIPTS, SENTENCE_ENDS, characters_of

MASK = "[name]"

# Their spellings in other scripts, and the phrases of each language, are in language/languages.toml.
_LATIN_MODELS = (
    r"chat ?gpt|gpt|claude|gemma|gemini|bard|llama|meta ai|mistral|mixtral|ministral|qwen|tongyi(?: qianwen)?|smol ?lm|"
    r"deepseek|phi|falcon|vicuna|alpaca|zephyr|olmo|aya|command[ -][ra]|granite|grok|kimi|(?:chat)?glm|yi|eurollm|"
    r"apertus|nemotron|copilot|hermes|tulu|internlm|baichuan|open ?assistant"
)
_LATIN_MAKERS = (
    r"open ?ai|anthropic|google(?: deepmind)?|deepmind|meta|facebook|alibaba(?: cloud| group)?|hugging ?face|"
    r"microsoft|mistral ai|cohere|ibm|nvidia|xai|moonshot(?: ai)?|zhipu(?: ai)?|ai2|allen institute for ai|lmsys|tii"
)
_MODELS = "|".join([_LATIN_MODELS, *(name for language in LANGUAGES for name in language.models)])
_MAKERS = "|".join([_LATIN_MAKERS, *(name for language in LANGUAGES for name in language.makers)])
_BEFORE = "|".join(phrase for language in LANGUAGES for phrase in language.before_name)
_AFTER = "|".join(phrase for language in LANGUAGES for phrase in language.after_name)
_KIND = "|".join(phrase for language in LANGUAGES for phrase in language.kinds)
_MADE = "|".join(phrase for language in LANGUAGES for phrase in language.made)
_START = f"(?<![{characters_of(script for script in SCRIPTS if script.phrases_start_words)}])"
_END = f"(?![{characters_of(script for script in SCRIPTS if script.phrases_end_words)}])"
# A full stop with no blank after it, as in "Qwen2.5", does not end a sentence.
_SENTENCE = re.compile(rf"(?:[^\n{SENTENCE_ENDS}]|\.(?=\S)){{1,600}}")


def _whole_words(pattern: str) -> str:
    return f"{_START}(?:{pattern}){_END}"


class Mask:
    """The same for every arm: it knows the well-known names and the study's `mask`, and no arm's name."""

    def __init__(self, names: Sequence[str] = ()) -> None:
        longest_first = sorted(names, key=lambda name: (-len(name), name))
        models = "|".join([*map(regex.escape, longest_first), _MODELS])
        version = r"(?:[- ]?\d[\w.]*+|-\p{Latin}[\p{Latin}\d.]*+| (?:opus|sonnet|haiku|instruct)\b)*"
        model = rf"{_START}(?:{models}){version}{_END}"
        before, after, kind = _whole_words(_BEFORE), _whole_words(_AFTER), _whole_words(_KIND)
        # In "Google Maps" the maker is part of a product's name.
        maker = rf"{_whole_words(_MAKERS)}(?! (?!Research|Lab|Inc|Corp|Platforms)(?-i:[A-Z][a-z]))"
        self._name = regex.compile(f"{maker}|{model}", regex.I)
        cues = [
            # "I am Gemma", but not "I am Claude Monet"
            rf"{before}[\s*_\"“«:—-]{{0,4}}{model}(?!['’]s| (?-i:\p{{Lu}}\p{{Ll}}))",
            # "Gemma ydw i"
            rf"{model}\S{{0,3}} ?{after}",
            # "I am a language model"
            rf"{before}(?! (?:not|sure|glad|happy|sorry|afraid)\b)(?: \S++){{0,6}}? ?{kind}",
            # "This is Claude, an AI"
            rf"this is {model}, (?:an?|your)(?: \S++){{0,3}}? {kind}",
            # "Model iaith ydw i"
            rf"{kind}(?: \S++){{0,6}} {after}",
            # "I was trained"
            rf"{_START}(?:{_MADE})",
        ]
        self._describes_self = regex.compile("|".join(cues), regex.I)
        # The full patterns are slow, and most answers hold no name.
        self._hint = re.compile(f"{models}|{_MAKERS}".lower())

    def __call__(self, text: str) -> str:
        if not self._hint.search(text.lower()):
            return text
        return _SENTENCE.sub(self._sentence, text)

    def _sentence(self, found: re.Match[str]) -> str:
        sentence = found[0]
        if self._name.search(sentence) and self._describes_self.search(sentence):
            return self._name.sub(MASK, sentence)
        return sentence
