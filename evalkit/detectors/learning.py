"""Learning one more language for py3langid's model, from a few pages of text."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from evalkit.detectors.identifier import feature_counts, identifier, labels

Floats = NDArray[np.float32]

# A few pages miss most of a language's letter sequences. The rest of the weight goes to the known languages like it.
OWN_WEIGHT = 0.2
# How many sightings of a sequence the blend is worth, against those in the text.
PRIOR = 3.0
# The line between the language and a rival, as a part of the way from a tie to the lead expected of the rival's text.
LINE = 0.3
# The expected lead counts up to this much. Far languages need no more room.
FAR = 0.5
# A language whose own text leads a rival by less than this, for each sequence, may be leading only by its topic.
MIN_DISTANCE = 0.35
# Text in a known language is less surprising to that language's model than this.
MAX_SURPRISE = 0.1
# Prompts are often in these, so it takes more to believe that one which looks like them is not.
_USUAL_IN_PROMPTS = ("en", "fr", "es", "pt")


@dataclass(frozen=True)
class Features:
    """A text's letter sequences, weighted as py3langid weighs them."""

    rows: NDArray[np.intp]
    weights: Floats

    @classmethod
    def of(cls, words: str) -> Features:
        counts = feature_counts(words)
        return cls(np.fromiter(counts, np.intp), np.log1p(np.fromiter(counts.values(), np.float32)))

    @property
    def total(self) -> float:
        return max(float(self.weights.sum()), 1.0)

    def known_scores(self) -> Floats:
        scores: Floats = self.weights @ identifier().nb_ptc[self.rows]
        return scores


@dataclass(frozen=True)
class Learnt:
    # The log probability of each letter sequence.
    weights: Floats
    # By the model's column: whether it is the language itself, and the lead that it is allowed for each sequence.
    own: NDArray[np.bool_]
    allowance: Floats
    # A neighbour's text could pass for it.
    too_close: bool

    def closest_rival(self, words: str) -> tuple[str, float]:
        """Its label, and its lead per square root of the text's length. Below zero, the text is in this language."""
        features = Features.of(words)
        known = features.known_scores()
        own = known[self.own].max(initial=float(features.weights @ self.weights[features.rows]))
        # Text that is strange to the rival too is no evidence for it.
        strange = np.maximum(-known - _entropies() * features.total - MAX_SURPRISE * features.total, 0)
        leads = known - own - self.allowance * features.total - strange
        leads[self.own | _no_language()] = -np.inf
        best = int(leads.argmax())
        return identifier().nb_classes[best], float(leads[best]) / features.total**0.5


def learn(lang: str, sentences: Sequence[str]) -> Learnt:
    features = [Features.of(words) for words in sentences]
    own = np.array([label in labels(lang) for label in identifier().nb_classes])
    weights = _fit(features)
    # How far each known language leads on text of its own. Its weights say that, with no text needed.
    expected = _surprise(weights[:, None]) - _entropies()
    half = len(features) // 2
    trial = _fit(features[:half])
    leads = [(one.weights @ trial[one.rows] - one.known_scores()) / one.total for one in features[half:]]
    distance = np.median(leads, axis=0)[~own].min()
    return Learnt(weights, own, LINE * np.minimum(expected, FAR), bool(distance < MIN_DISTANCE))


def in_no_known_language(lang: str, sentences: Sequence[str]) -> list[str]:
    """Those left after the ones that read as ordinary text in another language, a language at a time."""
    by_column = defaultdict(list)
    for words in sentences:
        features = Features.of(words)
        known = features.known_scores()
        best = int(known.argmax())
        by_column[best].append((words, -known[best] / features.total - _entropies()[best]))
    kept = set()
    for column, scored in by_column.items():
        surprise = np.median([surprise for _, surprise in scored])
        label = identifier().nb_classes[column]
        if label in labels(lang) or surprise > MAX_SURPRISE * (6 if label in _USUAL_IN_PROMPTS else 2):
            kept |= {words for words, _ in scored}
    # A few odd sentences among many in a known language are that language's, and would teach the wrong thing.
    return [words for words in sentences if words in kept] if len(kept) >= len(sentences) / 4 else []


def _fit(sentences: Sequence[Features]) -> Floats:
    known = identifier().nb_ptc
    counts = np.zeros(len(known), np.float32)
    for sentence in sentences:
        counts[sentence.rows] += sentence.weights
    seen = counts.nonzero()[0]
    # Expectation maximisation finds the blend of known languages that is most like the text.
    chances = np.exp(known[seen])
    blend = np.full(known.shape[1], 1 / known.shape[1], np.float32)
    for _ in range(15 if len(seen) else 0):
        blend *= (counts[seen] / (chances @ blend)) @ chances
        blend /= blend.sum()
    alike = blend > 0.001
    background = np.exp(known[:, alike]) @ blend[alike]
    # What the blend expects often and the text lacks, such as a neighbour's word for "is", becomes rare.
    background *= (counts + PRIOR) / (counts.sum() * background + PRIOR)
    background /= background.sum()
    weights: Floats = np.log(OWN_WEIGHT * counts / np.maximum(counts.sum(), 1) + (1 - OWN_WEIGHT) * background)
    return weights


@cache
def _no_language() -> NDArray[np.bool_]:
    return np.array([label == "zxx" for label in identifier().nb_classes])


@cache
def _entropies() -> Floats:
    """How surprising each known language finds its own text."""
    return _surprise(identifier().nb_ptc)


def _surprise(weights: Floats) -> Floats:
    """At each known language's text, for a model with these weights. In blocks, to spare memory."""
    known = identifier().nb_ptc
    total = np.zeros(known.shape[1], np.float32)
    for start in range(0, len(known), 2048):
        block = slice(start, start + 2048)
        total -= (np.exp(known[block]) * weights[block]).sum(axis=0)
    return total
