"""Hiding who wrote an answer. That needs no grammar: a name goes wherever it stands, unless the prompt has it."""

import re
from collections.abc import Sequence

import regex

from evalkit.language.languages import LANGUAGES
from evalkit.language.scripts import SCRIPTS, SENTENCE_ENDS, characters_of

MASK = "[name]"

# Their spellings in other scripts, and the phrases of each language, are in language/languages.toml.
_ONLY_MODELS = (
    r"chat ?gpt|gpt|meta ai|mixtral|ministral|qwen|tongyi(?: qianwen)?|smol ?lm|deepseek|chatglm|eurollm|nemotron|"
    r"internlm|baichuan|open ?assistant"
)
_ONLY_MAKERS = (
    r"open ?ai|google deepmind|deepmind|alibaba(?: cloud| group)?|hugging ?face|mistral ai|zhipu(?: ai)?|"
    r"allen institute for ai|lmsys"
)
# These are names where they have a capital.
_NAMED_MODELS = r"claude|gemma|gemini|mistral|vicuna|zephyr|olmo|command[ -][ra]|grok|glm|apertus|copilot"
_NAMED_MAKERS = r"anthropic|google|facebook|microsoft|cohere|ibm|nvidia|moonshot(?: ai)?|ai2"
# These are everyday words in some language, so a capital at the start of a sentence says nothing.
_EVERYDAY_MODELS = r"bard|llama|phi|falcon|alpaca|aya|granite|kimi|yi|hermes|tulu"
_EVERYDAY_MAKERS = r"meta|xai|tii"
_OTHER_MODELS = "|".join(name for language in LANGUAGES for name in language.models)
_OTHER_MAKERS = "|".join(name for language in LANGUAGES for name in language.makers)
_MODELS = "|".join([_ONLY_MODELS, _NAMED_MODELS, _EVERYDAY_MODELS, _OTHER_MODELS])
_MAKERS = "|".join([_ONLY_MAKERS, _NAMED_MAKERS, _EVERYDAY_MAKERS, _OTHER_MAKERS])
_VERSION = (
    r"(?:[- ]?\d(?:\.?[\p{Latin}\d])*+|-(?:it|chat|instruct|base|mini|(?-i:\p{Lu})[\p{Latin}\d]*+)\b"
    r"| (?:opus|sonnet|haiku|instruct)\b)"
)
_BEFORE = "|".join(phrase for language in LANGUAGES for phrase in language.before_name)
_AFTER = "|".join(phrase for language in LANGUAGES for phrase in language.after_name)
_KIND = "|".join(phrase for language in LANGUAGES for phrase in language.kinds)
_MADE = "|".join(phrase for language in LANGUAGES for phrase in language.made)
_START = f"(?<![{characters_of(script for script in SCRIPTS if script.phrases_start_words)}])"
_END = f"(?![{characters_of(script for script in SCRIPTS if script.phrases_end_words)}])"
# A full stop with no blank after it, as in "Qwen2.5", does not end a sentence.
_SENTENCE = re.compile(rf"(?:[^\n{SENTENCE_ENDS}]|\.(?=\S)){{1,600}}")
_CAPITAL = r"(?=(?-i:\p{Lu}))"
_CAPITALISED_EVERYDAY = regex.compile(
    rf"{_START}{_CAPITAL}(?:{_EVERYDAY_MODELS}|{_EVERYDAY_MAKERS}){_VERSION}*+{_END}", regex.I
)


def _whole_words(pattern: str) -> str:
    return f"{_START}(?:{pattern}){_END}"


class Mask:
    """The same for every arm: it knows the well-known names and the study's `mask`, and no arm's name."""

    def __init__(self, names: Sequence[str] = ()) -> None:
        longest_first = sorted(names, key=lambda name: (-len(name), name))
        models = "|".join([*map(regex.escape, longest_first), _MODELS])
        model = rf"{_START}(?:{models}){_VERSION}*{_END}"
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
        self._anywhere = _names_anywhere(longest_first)
        self._describes_self = regex.compile("|".join(cues), regex.I)
        # The full patterns are slow, and most answers hold no name.
        self._hint = re.compile(f"{models}|{_MAKERS}".lower())

    def __call__(self, text: str, asked: str = "") -> str:
        """`asked` is all that the judge is shown beside the answers."""
        if not self._hint.search(text.lower()):
            return text
        brought_up = {found.casefold() for found in self._name.findall(asked) + self._anywhere.findall(asked)}

        def hide(name: regex.Match[str]) -> str:
            return name[0] if name[0].casefold() in brought_up else MASK

        def hide_in(sentence: re.Match[str]) -> str:
            # Where a known phrase shows that a model describes itself, even a name that the prompt has tells.
            if self._name.search(sentence[0]) and self._describes_self.search(sentence[0]):
                return self._anywhere.sub(MASK, self._name.sub(MASK, sentence[0]))
            hidden = self._anywhere.sub(hide, sentence[0])
            # Beside another name, an everyday word with a capital is one too.
            return _CAPITALISED_EVERYDAY.sub(hide, hidden) if hidden != sentence[0] else hidden

        return _SENTENCE.sub(hide_in, text)


def _names_anywhere(own_names: Sequence[str]) -> regex.Pattern[str]:
    """Many languages join a prefix or an ending to a name, as in "nginguGemma" and "Googlen"."""
    start = rf"(?:{_START}|(?-i:(?<=\p{{Ll}})(?=\p{{Lu}})))"
    # A short name with an ending would be the start of too many words.
    own = [regex.escape(name) + (_END if len(name) < 5 else "") for name in own_names]
    sure = "|".join([*own, _ONLY_MODELS, _ONLY_MAKERS, _OTHER_MODELS, _OTHER_MAKERS])
    # "Claude Monet" and "Google Maps" are someone or something else.
    alone = rf"(?!\p{{Ll}}* (?-i:\p{{Lu}}\p{{Ll}})(?<! (?=(?:{_MODELS}|{_MAKERS}|pro|flash|research|lab|inc)\b)..))"
    named = rf"{_CAPITAL}(?>{_NAMED_MODELS}|{_NAMED_MAKERS})(?:{_VERSION}+|{alone})"
    everyday = rf"(?<=[\w,][ *\"“«(-]+){_CAPITALISED_EVERYDAY.pattern}{alone}"
    return regex.compile(rf"{start}(?:(?:{sure}){_VERSION}*|{named}|{everyday})", regex.I)
