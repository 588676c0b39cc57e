"""What a language costs in each model's tokens."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from evalkit.errors import InputError
from evalkit.models import registry
from evalkit.models.base import Workspace
from evalkit.models.local.backend import Local
from evalkit.models.spec import ModelSpec
from evalkit.readers.texts import read_texts, read_texts_by_language
from evalkit.render.markdown import Table
from evalkit.render.numbers import interval
from evalkit.stats.intervals import Estimate, ratio
from evalkit.text import words


@dataclass(frozen=True)
class TokenCount:
    model: str
    text: str
    documents: int
    words: int
    tokens: int
    tokens_per_word: float | None
    low: float | None
    high: float | None
    ratio_to_english: float | None
    ratio_low: float | None
    ratio_high: float | None


def count_tokens(models: Mapping[str, ModelSpec], files: Sequence[Path], english: Path | None) -> Iterator[TokenCount]:
    corpora: dict[str, list[str]] = defaultdict(list)
    for path in files:
        for lang, texts in read_texts_by_language(path).items():
            corpora[lang or path.name] += texts
    if english:
        parallel = read_texts(english)
        if uneven := [name for name, texts in corpora.items() if len(texts) != len(parallel)]:
            raise InputError(
                f"{english} has {len(parallel)} texts and {uneven[0]} has {len(corpora[uneven[0]])}. "
                "Parallel text has a translation for each, in the same order."
            )
        corpora["en"] = parallel
    sizes = {name: [len(words(text)) for text in texts] for name, texts in corpora.items()}
    for model, spec in models.items():
        backend = registry.create(spec, Workspace(Path(), Path()))
        if not isinstance(backend, Local):
            raise InputError(f"{spec.model} has no tokenizer here. Name an hf: or a gguf: model.")
        vocabulary = backend.load_vocabulary()
        counts = {name: [len(vocabulary.encode(text)) for text in texts] for name, texts in corpora.items()}
        for name, tokens in counts.items():
            per_word = ratio(tokens, sizes[name])
            # Rows tagged `en` in the same file count as parallel if they are as many.
            parallel_counts = counts.get("en", [])
            relative = ratio(tokens, parallel_counts) if len(parallel_counts) == len(tokens) else None
            yield TokenCount(
                model=model,
                text=name,
                documents=len(tokens),
                words=sum(sizes[name]),
                tokens=sum(tokens),
                tokens_per_word=per_word.mean,
                low=per_word.low,
                high=per_word.high,
                ratio_to_english=relative.mean if relative else None,
                ratio_low=relative.low if relative else None,
                ratio_high=relative.high if relative else None,
            )


def table(counts: Sequence[TokenCount]) -> Table:
    rows = []
    for count in counts:
        per_word = Estimate(count.tokens_per_word, count.low, count.high, count.documents)
        relative = Estimate(count.ratio_to_english, count.ratio_low, count.ratio_high, count.documents)
        rows.append([count.model, count.text, count.words, count.tokens, interval(per_word), interval(relative)])
    return Table(["Model", "Text", "Words", "Tokens", "Tokens per word", "Ratio to English"], rows)
