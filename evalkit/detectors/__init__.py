"""Findings that need no judge. docs/detectors.md gives each rule."""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from itertools import islice

from evalkit.detectors.corruption import find_corruption
from evalkit.detectors.echoes import find_echo, find_over_quoting, find_repeated_turn, find_short_echo
from evalkit.detectors.findings import Code, Finding
from evalkit.detectors.language import Language, check_language
from evalkit.detectors.lessons import Lesson
from evalkit.detectors.loops import find_loop
from evalkit.detectors.ruts import find_rut
from evalkit.text import ends_mid_letter

FLAGS = (
    "loop",
    "corrupt",
    "wrong_language",
    "empty",
    "truncated",
    "echo",
    "repeated_turn",
    "over_quoting",
    "same_reply",
)
# A reply with any of these is broken, whatever it says.
BROKEN = ("loop", "corrupt", "wrong_language", "empty", "echo", "same_reply")
MAX_CORRUPT_SPANS = 1000


@dataclass(frozen=True)
class Inspection:
    findings: tuple[Finding, ...]
    language: Language

    @property
    def flags(self) -> list[str]:
        return sorted({finding.flag for finding in self.findings}, key=FLAGS.index) if self.findings else []


def find_damage(text: str, cut: bool = False, prompt: str = "") -> list[Finding]:
    """Loops, corrupt tokens and a cut ending."""
    whole = text.rstrip("\ufffd") if cut and ends_mid_letter(text) else text
    code = Code(whole)
    findings = []
    if loop := find_loop(whole, code) or find_rut(whole, code, cut):
        findings.append(loop)
    findings.extend(islice(find_corruption(whole, code, prompt), MAX_CORRUPT_SPANS))
    if cut:
        findings.append(Finding("truncated", "cut off", max(0, len(whole) - 1), len(text)))
    return findings


def inspect(
    text: str,
    lang: str | None = None,
    *,
    cut: bool = False,
    prompt: str = "",
    context: str | None = None,
    earlier: Sequence[str] = (),
    lesson: Lesson | None = None,
    reference: str | None = None,
    stock: Container[str] = (),
) -> Inspection:
    """`stock` holds the replies that this arm gives whatever it is asked."""
    language = check_language(text, Code(text), lang, lesson)
    findings = find_damage(text, cut, prompt)
    if language.finding:
        findings.append(language.finding)
    if not text.strip():
        findings.append(Finding("empty", "no answer", 0, len(text)))
    instruction = prompt.removeprefix(context or "").strip()
    if echo := find_echo(text, instruction, cut) or find_short_echo(text, instruction, reference):
        findings.append(echo)
    if text.strip() in stock:
        findings.append(Finding("same_reply", "also given to other prompts", 0, len(text)))
    if repeated := find_repeated_turn(text, earlier):
        findings.append(repeated)
    if context and (quoting := find_over_quoting(text, context)):
        findings.append(quoting)
    return Inspection(tuple(findings), language)
