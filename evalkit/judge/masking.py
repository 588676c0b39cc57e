"""Hiding who wrote an answer. Only sentences in which a model describes itself are touched."""

import re
from collections.abc import Sequence

import regex

MASK = "[name]"

_MODELS = (
    r"chat ?gpt|gpt|claude|gemma|gemini|bard|llama|meta ai|mistral|mixtral|ministral|qwen|tongyi(?: qianwen)?|smol ?lm|"
    r"deepseek|phi|falcon|vicuna|alpaca|zephyr|olmo|aya|command[ -][ra]|granite|grok|kimi|(?:chat)?glm|yi|eurollm|"
    r"apertus|nemotron|copilot|hermes|tulu|internlm|baichuan|open ?assistant|"
    r"ջեմմա|գեմմա|քլոդ|जेम्मा|जेमा|क्वेन|च्याटजीपीटी|通义千问"
)
_MAKERS = (
    r"open ?ai|anthropic|google(?: deepmind)?|deepmind|meta|facebook|alibaba(?: cloud| group)?|hugging ?face|"
    r"microsoft|mistral ai|cohere|ibm|nvidia|xai|moonshot(?: ai)?|zhipu(?: ai)?|ai2|allen institute for ai|lmsys|tii|"
    r"գուգլ|गुगल|गूगल|अलिबाबा|阿里云|阿里巴巴"
)
# What stands before, or after, the name in "I am X".
_BEFORE = (
    r"i(?: am|['’]m)(?: called| named| known as)?|my name is|my name['’]s|call me|^\W*as(?! the\b)|"
    r"fy enw(?: i)? (?:yw|ydy|ydi)|f[iy] (?:yw|ydy|ydi)|"
    r"(?:rwy|dw ?i|rydw i|rwyf|dwi)(?:['’]n| yn)|^\W*fel|ես|իմ անունը|անունս|म|मेरो नाम|मैं|मेरा नाम|je suis|"
    r"je m['’]appelle|ich bin|ich heiße|soy|me llamo|sono|sou|ik ben|jestem|is mise|я|меня зовут|أنا|我是|私は|저는"
)
_AFTER = r"(?:y?dw|ydwyf) i|ydwyf|(?:yw|ydy|ydi) f(?:y |['’])enw|yw['’]r enw|is my name|here|եմ|हुँ|हूँ|हूं|です|입니다"
_KIND = (
    r"ai|llm|model\w*|modèle|\w*modell|assist[ae]nt\w*|asistente|chatbot|cynorthw\w+|deallusrwydd|fodel|gynorthw\w+|"
    r"մոդել\w*|օգնական\w*|բանականությ\w+|मोडेल|मोडल|मॉडल|सहायक|एआई|модель|ассистент|模型|助手"
)
_MADE = (
    r"i(?: was| am|['’]m| have been|['’]ve been) (?:\w+ ){0,2}(?:made|created|trained|developed|built|based|designed)|"
    r"^\W*(?:made|created|trained|developed|built) by|(?:made|created|trained|developed|built) me|"
    r"my (?:creator|developer|maker)s?|"
    r"fy (?:nghreu|natblygu|hyfforddi|ngwneud)|(?:ստեղծ|մշակ|վարժեց)վել եմ|ինձ (?:ստեղծ|մշակ)ել|"
    r"मलाई .{0,60}(?:बनाए|विकास गरे|तालिम दिए)\w*"
)
_START, _END = r"(?<![\p{Latin}\p{Armenian}\p{Cyrillic}\p{Devanagari}])", r"(?![\p{Latin}\p{Cyrillic}])"
_SENTENCE = re.compile(r"(?:[^\n.!?।։。]|\.(?=\S)){1,600}")


class Mask:
    """The same for every arm: it knows the well-known names and the study's `mask`, and no arm's name."""

    def __init__(self, names: Sequence[str] = ()) -> None:
        models = "|".join([*map(regex.escape, sorted(names, key=lambda name: (-len(name), name))), _MODELS])
        version = r"(?:[- ]?\d[\w.]*+|-\p{Latin}[\p{Latin}\d.]*+| (?:opus|sonnet|haiku|instruct)\b)*"
        model = rf"{_START}(?:{models}){version}{_END}"
        before, after, kind = (rf"{_START}(?:{part}){_END}" for part in (_BEFORE, _AFTER, _KIND))
        # In "Google Maps" the maker is part of a product's name.
        maker = rf"{_START}(?:{_MAKERS}){_END}(?! (?!Research|Lab|Inc|Corp|Platforms)(?-i:[A-Z][a-z]))"
        self._name = regex.compile(f"{maker}|{model}", regex.I)
        cues = [
            rf"{before}[\s*_\"“«:—-]{{0,4}}{model}(?!['’]s| (?-i:\p{{Lu}}\p{{Ll}}))",
            rf"{model}\S{{0,3}} ?{after}",
            rf"{before}(?! (?:not|sure|glad|happy|sorry|afraid)\b)(?: \S++){{0,6}}? ?{kind}",
            rf"this is {model}, (?:an?|your)(?: \S++){{0,3}}? {kind}",
            rf"{kind}(?: \S++){{0,6}} {after}",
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
        described = self._name.search(sentence) and self._describes_self.search(sentence)
        return self._name.sub(MASK, sentence) if described else sentence
