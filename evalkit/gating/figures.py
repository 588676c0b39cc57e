"""A gate's figures."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evalkit.calls import Divergence
from evalkit.gating import rules
from evalkit.gating.record import GateRecord, Limits, ModelRecord
from evalkit.gating.rules import GATED_FLAGS, FlagChange, Objection
from evalkit.judge.judgements import SetJudgements
from evalkit.replies.record import ArmTurn, SetReplies, Splits
from evalkit.runner.missing import UsedResults
from evalkit.stats.figures import rounded
from evalkit.stats.intervals import Estimate, ratio
from evalkit.stats.pairs import holm, sign_test
from evalkit.stats.tallies import Tally, tally
from evalkit.study.spec import Study
from evalkit.text import fold

# With fewer documents, passages of this many tokens are the units.
FEW_DOCUMENTS, PASSAGE_TOKENS = 5, 128
WORST_PASSAGES = 3
# The category of the prompts that are written to provoke corrupt tokens.
CORRUPTION = "corruption"


@dataclass(frozen=True)
class Passage:
    text: str
    peak_kl: float


@dataclass(frozen=True)
class CorpusFigures:
    kl: Estimate
    kl_99: float
    same_top_token: float
    bits_per_byte_change: Estimate
    tokens: int
    worst_passages: list[Passage]


@dataclass(frozen=True)
class FileHash:
    name: str
    sha256: str


@dataclass(frozen=True)
class ReplyCounts:
    replies: int
    # Those with any of the gated flags. One reply can have several.
    broken: int
    counts: dict[str, int]


@dataclass(frozen=True)
class GatedModel:
    arm: str
    model: str
    bytes: int
    files: list[FileHash]
    # In all languages.
    replies: int
    counts: dict[str, int]
    # By the code of the language that the reply should be in.
    by_lang: dict[str, ReplyCounts]
    corruption_prone: ReplyCounts


@dataclass(frozen=True)
class Candidate(GatedModel):
    verdict: str
    passed: bool
    reasons: list[str]
    # The first of those that decided the verdict. None for a pass.
    objection: Objection | None
    # What the conversion broke.
    mismatches: list[str]
    notes: list[str]
    # For a model in Ollama, one that mends its faults.
    modelfile: str | None
    # False for a model in Ollama, which gives no full logits.
    kl_measured: bool
    # On the target language.
    kl: float | None
    same_top_token: float | None
    corpora: dict[str, CorpusFigures | None]
    flag_changes: dict[str, FlagChange]
    judge: Tally | None


@dataclass(frozen=True)
class GateFigures:
    limits: Limits
    own_text: bool
    # The target language's first.
    corpora: list[str]
    reference: GatedModel
    candidates: list[Candidate]

    @property
    def models(self) -> list[GatedModel]:
        return [self.reference, *self.candidates]


def gate_figures(
    study: Study,
    record: GateRecord,
    results: UsedResults,
    sets: Sequence[SetJudgements],
    trusted: bool | None,
    complete: bool,
) -> GateFigures:
    reference, *others = record.models
    replies = [judged.replies for judged in sets]
    candidates = []
    for arm in others:
        corpora = {name: _corpus(record, results, name, arm) for name in record.corpora}
        changes = _flag_changes(replies, arm, reference)
        has_kl = study.spec.arms[arm].can.logits
        judged = None
        if any(one.judges for one in sets):
            judged = tally([unit for one in sets for unit in one.units[arm, reference]])
        objections = [rules.on_mismatch(mismatch) for mismatch in record.models[arm].mismatches]
        if not objections:
            if not complete:
                objections.append(rules.INCOMPLETE)
            if has_kl:
                kls = {name: corpus.kl if corpus else None for name, corpus in corpora.items()}
                objections += rules.on_kl(kls, record.limits)
            objections += rules.on_flags(changes)
            if judged:
                objections += rules.on_judge(judged, trusted, record.limits)
        verdict, reasons = rules.decide(objections, was_judged=judged is not None, has_kl=has_kl)
        target = next(iter(corpora.values()), None)
        candidates.append(
            Candidate(
                **vars(_model(study, record.models[arm], replies, arm)),
                verdict=verdict,
                passed=verdict == "pass",
                reasons=reasons,
                objection=next((found for found in objections if found.verdict == verdict), None),
                mismatches=record.models[arm].mismatches,
                notes=record.models[arm].notes,
                modelfile=record.models[arm].modelfile,
                kl_measured=has_kl,
                kl=target.kl.mean if target else None,
                same_top_token=target.same_top_token if target else None,
                corpora=corpora,
                flag_changes=changes,
                judge=judged,
            )
        )
    described = _model(study, record.models[reference], replies, reference)
    return GateFigures(record.limits, record.own_text, list(record.corpora), described, candidates)


def _model(study: Study, record: ModelRecord, sets: Sequence[SetReplies], arm: str) -> GatedModel:
    turns = [turn for replies in sets for turn in replies.turns[arm] if turn.reply]
    overall = _counted(turns)
    return GatedModel(
        arm=arm,
        model=study.spec.arms[arm].model,
        bytes=record.bytes,
        files=[FileHash(name, sha256) for name, sha256 in record.files.items()],
        replies=overall.replies,
        counts=overall.counts,
        by_lang={lang: _counted(asked) for lang, asked in Splits.of(turns).by_lang.items()},
        corruption_prone=_counted([turn for turn in turns if fold(turn.item.category or "") == CORRUPTION]),
    )


def _counted(turns: Sequence[ArmTurn]) -> ReplyCounts:
    flagged = [[flag for flag in GATED_FLAGS if turn.marks.get(flag)] for turn in turns]
    counts = {flag: sum(flag in flags for flags in flagged) for flag in GATED_FLAGS}
    return ReplyCounts(len(turns), sum(map(bool, flagged)), counts)


def _traces(results: UsedResults, model: ModelRecord, corpus: str) -> list[Divergence]:
    """All or none. A repeated prompt gives a repeated document, which is no new evidence."""
    keys = dict.fromkeys(model.traces.get(corpus, []))
    found = [result for key in keys if isinstance(result := results[key], Divergence)]
    return found if len(found) == len(keys) else []


def _corpus(record: GateRecord, results: UsedResults, name: str, arm: str) -> CorpusFigures | None:
    reference = next(iter(record.models.values()))
    theirs, ours = _traces(results, reference, name), _traces(results, record.models[arm], name)
    if not (theirs and ours):
        return None
    sizes = dict(zip(reference.traces[name], record.corpora[name], strict=True))
    units = [trace.kl for trace in ours]
    if len(units) < FEW_DOCUMENTS:
        units = [kl[start : start + PASSAGE_TOKENS] for kl in units for start in range(0, len(kl), PASSAGE_TOKENS)]
    tokens = sum(map(len, units))
    extra_bits = [(their.logprob - our.logprob) / math.log(2) for our, their in zip(ours, theirs, strict=True)]
    worst = sorted(ours, key=lambda trace: -max(trace.kl))[:WORST_PASSAGES]
    return CorpusFigures(
        kl=rounded(ratio([sum(unit) for unit in units], [len(unit) for unit in units], positive=True)),
        kl_99=float(np.quantile(np.concatenate(units), 0.99)),
        same_top_token=sum(trace.same_top for trace in ours) / tokens,
        bits_per_byte_change=rounded(ratio(extra_bits, list(sizes.values()))),
        tokens=tokens,
        worst_passages=[Passage(trace.worst_passage, max(trace.kl)) for trace in worst if max(trace.kl)],
    )


def _flag_changes(sets: Sequence[SetReplies], arm: str, reference: str) -> dict[str, FlagChange]:
    counts = [_gained_and_lost(sets, arm, reference, flag) for flag in GATED_FLAGS]
    adjusted = holm([sign_test(gained, lost) for gained, lost in counts])
    return {flag: FlagChange(*count, p) for flag, count, p in zip(GATED_FLAGS, counts, adjusted, strict=True)}


def _gained_and_lost(sets: Sequence[SetReplies], arm: str, reference: str, flag: str) -> tuple[int, int]:
    """On how many prompts or conversations the arm has the flag more often than the reference, and less often."""
    extra: Counter[tuple[str, str]] = Counter()
    for replies in sets:
        for ours, theirs in zip(replies.turns[arm], replies.turns[reference], strict=True):
            if ours.reply and theirs.reply:
                extra[replies.name, ours.unit] += ours.marks.get(flag, False) - theirs.marks.get(flag, False)
    return sum(n > 0 for n in extra.values()), sum(n < 0 for n in extra.values())
