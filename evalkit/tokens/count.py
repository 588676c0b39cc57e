"""What a language costs in each model's tokens."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from evalkit.errors import InputError
from evalkit.models import registry
from evalkit.models.base import Workspace
from evalkit.models.local.backend import Local
from evalkit.models.spec import ModelSpec
from evalkit.readers.texts import read_texts, read_texts_by_language
from evalkit.stats.intervals import ratio
from evalkit.text import words


def count_tokens(
    models: Mapping[str, ModelSpec], files: Sequence[Path], english: Path | None
) -> Iterator[dict[str, Any]]:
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
        for name, own in counts.items():
            per_word = ratio(own, sizes[name])
            # Rows tagged `en` in the same file count as parallel if they are as many.
            relative = ratio(own, counts["en"]) if len(counts.get("en", ())) == len(own) else None
            yield {
                "model": model,
                "text": name,
                "documents": len(own),
                "words": sum(sizes[name]),
                "tokens": sum(own),
                "tokens_per_word": per_word.mean,
                "low": per_word.low,
                "high": per_word.high,
                "ratio_to_english": relative and relative.mean,
                "ratio_low": relative and relative.low,
                "ratio_high": relative and relative.high,
            }
