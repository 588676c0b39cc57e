"""Studies as a part of a model card: short, and from the side of the card's own model."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from urllib.parse import quote

from evalkit.calls import Sampling
from evalkit.language.codes import language_name
from evalkit.render.markdown import Table, Verbatim, blocks, bullets, folded, markdown_text, section, words_in_sight
from evalkit.render.numbers import label, listed, plural, shortened
from evalkit.replies.section import FAULTS_IN_WORDS, unknown_words
from evalkit.report import scoreboard
from evalkit.report.answer import Answer
from evalkit.report.findings import head_to_head
from evalkit.report.first_screen import remark, remarks_in_markdown
from evalkit.report.layout import INCOMPLETE
from evalkit.report.study import BROKEN_MEANS, PLOT, StudyLayout
from evalkit.runs.summary import Summary
from evalkit.study.spec import Settings
from evalkit.suites.section import suites_section

_STANDOUTS = 2
_INVENTED_WORDS = 5
_SYSTEM_PROMPT = 200


@dataclass(frozen=True)
class Entry:
    layout: StudyLayout
    # The card's own model, if the study has it.
    arm: str | None
    # The published folder's path from the card, if there is one.
    evidence: str | None


@dataclass(frozen=True)
class _Block:
    content: Table | Verbatim
    # Where there is no room for all, the highest is folded away first. 0 never is.
    rank: int


def card_section(entries: Sequence[Entry], room: int) -> Verbatim:
    """With at most `room` words in sight. The first study has the first claim on them."""
    studies = [list(_blocks(entry, named=len(entries) > 1)) for entry in entries]
    foldable = [(number, block) for number, found in enumerate(studies) for block in found if block.rank]
    away: list[_Block] = []

    def written() -> Verbatim:
        parts = []
        for entry, found in zip(entries, studies, strict=True):
            parts += [block.content for block in found if block not in away]
            more = [block.content for block in found if block in away]
            parts.append(folded("More figures, caveats and method", blocks(*more, _detail(entry.layout))))
        return blocks(*parts)

    for _, block in sorted(foldable, key=lambda entry: (entry[1].rank, entry[0]), reverse=True):
        if words_in_sight(written().source) > room:
            away.append(block)
    return written()


def _blocks(entry: Entry, named: bool) -> Iterator[_Block]:
    summary, answer = entry.layout.summary, Answer(entry.layout.run, entry.arm, to_author=False)
    arm, folder = answer.arm, quote(entry.evidence or "")
    opening = " ".join(answer.sentences() if summary.complete else [INCOMPLETE, *answer.sentences()])
    title = f"**{markdown_text(summary.name)}.** " if named else ""
    yield _Block(Verbatim(title + markdown_text(opening)), 0)
    yield _Block(blocks(scoreboard.overview(summary), Verbatim(BROKEN_MEANS if summary.sets else "")), 3)
    # The plot is from the strongest arm's side, and the table from the card's own.
    if folder and entry.layout.first_screen().plot:
        yield _Block(Verbatim(f"![The results at a glance]({folder}/{PLOT})"), 0)
    own = [found for found in answer.findings if arm in found.arms]
    yield _Block(head_to_head(own if len(own) > 1 else [], arm), 6)
    remarks = [remark(found) for found in summary.stands_out if arm in (found.worse.arm, found.better.arm)]
    yield _Block(remarks_in_markdown(remarks[:_STANDOUTS], Verbatim(f"{folder}/replies.html") if folder else None), 4)
    yield _Block(_titled(f"Known limitations of {arm}", list(_limitations(summary, arm))), 2)
    yield _Block(_titled("Models", list(_models(entry.layout))), 1)
    yield _Block(_titled("How they were tested", list(_settings(entry.layout))), 5)
    if folder:
        yield _Block(section("report/evidence.md", folder=Verbatim(folder), name=entry.evidence), 0)


def _titled(title: str, lines: Sequence[str]) -> Verbatim:
    return blocks(Verbatim(f"**{markdown_text(title)}**"), bullets(lines)) if lines else Verbatim("")


def _limitations(summary: Summary, name: str) -> Iterator[str]:
    arms = [figures.replies.arms[name] for figures in summary.sets.values() if name in figures.replies.arms]
    if not (replies := sum(arm.replies for arm in arms)):
        return
    counts = {words: sum(arm.flags[flag] for arm in arms) for flag, words in FAULTS_IN_WORDS.items()}
    found = [f"{count:,} {words}" for words, count in sorted(counts.items(), key=lambda entry: -entry[1]) if count]
    yield f"Of {plural(replies, 'reply')}, {listed(found) or 'none was flagged'}."
    passed, asked = sum(arm.facts.passed for arm in arms), sum(arm.facts.n for arm in arms)
    if passed < asked:
        yield f"It misses the expected fact in {asked - passed:,} of {plural(asked, 'reply')} that have one."
    spelling = [words for arm in arms for words in arm.unknown_words.values() if words.commonest]
    if worst := max(spelling, key=lambda words: words.rate.mean or 0, default=None):
        examples = ", ".join(list(worst.commonest)[:_INVENTED_WORDS])
        yield f"It may invent words: up to {worst.rate.mean:.1%} are not in the dictionary, such as {examples}."


def _models(layout: StudyLayout) -> Iterator[str]:
    summary = layout.summary
    for name, arm in summary.arms.items():
        is_screened_out = summary.checkpoints and not any(name in s.replies.arms for s in summary.sets.values())
        if is_screened_out:
            continue
        said = [arm.model.removeprefix("hf:")]
        if arm.model.startswith("file:") and arm.engine != "file":
            said = [arm.engine]
        if isinstance(adapters := arm.options.get("adapters"), tuple):
            said.append(f"with {listed(adapters)}")
        if quantization := arm.options.get("quantization"):
            said.append(f"in {quantization}")
        if system := arm.options.get("system"):
            said.append(f"with the system prompt “{shortened(str(system), _SYSTEM_PROMPT)}”")
        yield f"{name}: {', '.join(said)}"
    if summary.judge.models:
        yield f"Judge, blind to the names: {listed(summary.judge.models)}"


def _settings(layout: StudyLayout) -> Iterator[str]:
    for name, figures in layout.summary.sets.items():
        replies, system = figures.replies, layout.run.study.spec.sets[name].system
        source = "built in, model-written" if replies.prompts.version else replies.prompts.written_by
        asked = Counter(turn.lang for item in layout.run.study.sets[name].items for turn in item.turns)
        language = f" in {language_name(lang)}" if (lang := asked.most_common(1)[0][0]) else ""
        said = f"{name}: {plural(replies.n, replies.unit)}{language} ({source}); {_in_words(replies.settings)}"
        if system:
            said += f"; system prompt “{shortened(system, _SYSTEM_PROMPT)}”"
        if replies.not_matched:
            said += f"; not quite the same for {listed(list(replies.not_matched))}"
        yield f"{said}."


def _in_words(settings: Settings) -> str:
    changed = {name: value for name, value in settings if value != getattr(Sampling, name)}
    said = [] if settings.temperature else ["no sampling"]
    said += [
        f"{label(name).lower()} {value}" for name, value in changed.items() if name not in ("max_tokens", "thinking")
    ]
    return ", ".join([*said, *(["thinking on"] if settings.thinking else []), f"up to {settings.max_tokens:,} tokens"])


def _detail(layout: StudyLayout) -> Verbatim:
    """Without the figures of a judge that failed its exam."""
    tables: list[Table | Verbatim] = []
    for name, figures in layout.summary.sets.items():
        found = [*scoreboard.splits(figures, figures.judged.trusted is not False), unknown_words(figures.replies)]
        if any(found):
            tables += [Verbatim(f"**{markdown_text(name)}**"), *found]
    made = Verbatim(f"Made with evalkit {markdown_text(layout.summary.version)}.")
    return blocks(*tables, suites_section(layout.summary.suites), bullets(layout.caveats()), layout.method(), made)
