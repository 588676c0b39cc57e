"""A gate's figures, and each candidate's verdict with its reasons."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from evalkit.calls import Divergence
from evalkit.judge.figures import played_units
from evalkit.judge.judgements import SetFindings
from evalkit.runner.missing import UsedResults
from evalkit.runs.record import GateRecord, Keys, Limits, Run
from evalkit.stats.intervals import ALPHA, bounded_mean, ratio
from evalkit.stats.pairs import LOSS, TIE, WIN, cautious_sign_test, holm, sign_test
from evalkit.stats.tallies import Json, figure, mostly_there, tally

GATED_FLAGS = ("corrupt", "loop", "wrong_language", "empty")
# With fewer documents, passages of this many tokens are the units.
FEW_DOCUMENTS, PASSAGE_TOKENS = 5, 128
WORST_PASSAGES = 3
MAX_FLIPS = 0.3

Finding = tuple[str, str]


def summarise_gate(
    run: Run, results: UsedResults, sets: Sequence[SetFindings], trusted: bool | None, complete: bool
) -> Json:
    gate = run.gate
    assert gate
    reference, *others = gate.models
    candidates = []
    for arm in others:
        corpora = {name: _corpus(gate, results, name, arm) for name in gate.corpora}
        flags = _flag_changes(sets, arm, reference)
        units = [unit for findings in sets for unit in played_units(findings).get((arm, reference), [])]
        judged = tally(units) if run.judges else None
        findings = [("fail", cause) for cause in gate.models[arm].mismatches] or [
            *_kl_findings(corpora, gate.limits),
            *_flag_findings(flags),
            *(_judge_findings(judged, trusted, gate.limits) if judged else ()),
            *[("inconclusive", "the run is incomplete")] * (not complete),
        ]
        verdict = next((v for v in ("fail", "inconclusive") if any(found == v for found, _ in findings)), "pass")
        target = next(iter(corpora.values()), None) or {}
        passing = ["within KL limits", *["no measurable damage"] * bool(judged)]
        candidates.append(
            _describe(run, sets, arm)
            | {
                "verdict": verdict,
                "passed": verdict == "pass",
                "reasons": [reason for found, reason in findings if found == verdict] or passing,
                "kl": target.get("kl", {}).get("mean"),
                "same_top_token": target.get("same_top_token"),
                "corpora": corpora,
                "flag_changes": flags,
                "judge": judged,
            }
        )
    return {
        "limits": gate.limits.model_dump(),
        "own_text": gate.own_text,
        "corpora": list(gate.corpora),
        "reference": _describe(run, sets, reference),
        "candidates": candidates,
    }


def _describe(run: Run, sets: Sequence[SetFindings], arm: str) -> Json:
    assert run.gate
    model = run.gate.models[arm]
    flags = [i.flags for findings in sets for t in findings.transcripts[arm].values() for i in t.inspections]
    return {
        "arm": arm,
        "model": run.study.spec.arms[arm].model,
        "bytes": model.bytes,
        "files": [{"name": name, "sha256": sha256} for name, sha256 in model.files.items()],
        "replies": len(flags),
        "counts": {flag: sum(flag in own for own in flags) for flag in GATED_FLAGS},
    }


def _traces(results: UsedResults, keys: Keys) -> list[Divergence] | None:
    found = [result for key in keys if isinstance(result := results[key], Divergence)]
    return found if found and len(found) == len(keys) else None


def _corpus(gate: GateRecord, results: UsedResults, name: str, arm: str) -> Json | None:
    reference = next(iter(gate.models.values()))
    theirs, ours = (
        _traces(results, list(dict.fromkeys(model.traces.get(name, [])))) for model in (reference, gate.models[arm])
    )
    if not (theirs and ours):
        return None
    # A repeated prompt gives a repeated document, which is no new evidence.
    sizes = dict(zip(reference.traces[name], gate.corpora[name], strict=True))
    units = [trace.kl for trace in ours]
    if len(units) < FEW_DOCUMENTS:
        units = [kl[start : start + PASSAGE_TOKENS] for kl in units for start in range(0, len(kl), PASSAGE_TOKENS)]
    tokens = sum(map(len, units))
    extra_bits = [(their.logprob - our.logprob) / math.log(2) for our, their in zip(ours, theirs, strict=True)]
    worst = sorted(ours, key=lambda trace: -max(trace.kl))[:WORST_PASSAGES]
    return {
        "kl": figure(ratio([sum(unit) for unit in units], [len(unit) for unit in units], positive=True)),
        "kl_99": float(np.quantile(np.concatenate(units), 0.99)),
        "same_top_token": sum(trace.same_top for trace in ours) / tokens,
        "bits_per_byte_change": figure(ratio(extra_bits, list(sizes.values()))),
        "tokens": tokens,
        "worst_passages": [{"text": trace.worst_passage, "peak_kl": max(trace.kl)} for trace in worst if max(trace.kl)],
    }


def _flag_changes(sets: Sequence[SetFindings], arm: str, reference: str) -> dict[str, Json]:
    changes = [_changes(sets, arm, reference, flag) for flag in GATED_FLAGS]
    adjusted = holm([sign_test(own.count(1), own.count(-1)) for own in changes])
    return {
        flag: {"gained": own.count(1), "lost": own.count(-1), "p_adjusted": p}
        for flag, own, p in zip(GATED_FLAGS, changes, adjusted, strict=True)
    }


def _changes(sets: Sequence[SetFindings], arm: str, reference: str, flag: str) -> list[int]:
    """For each prompt or conversation: 1 if it has the flag more often than the reference's, and -1 if less often."""
    extra: Counter[tuple[str, str]] = Counter()
    for findings in sets:
        for item_id, unit in findings.units.items():
            ours, theirs = (findings.transcripts[name][item_id].inspections for name in (arm, reference))
            extra[findings.name, unit] += sum(
                (flag in a.flags) - (flag in b.flags) for a, b in zip(ours, theirs, strict=False)
            )
    return [int(np.sign(count)) for count in extra.values()]


def _kl_findings(corpora: dict[str, Json | None], limits: Limits) -> Iterator[Finding]:
    for name, corpus in corpora.items():
        kl: Json = corpus["kl"] if corpus else {"low": None}
        if kl["low"] is None:
            yield "inconclusive", f"too little text to measure KL on {name}"
        elif kl["low"] > limits.kl:
            yield "fail", f"KL on {name} is {kl['mean']:.3g}, above the limit of {limits.kl:g}"
        elif kl["high"] >= limits.kl:
            yield (
                "inconclusive",
                f"KL on {name} could be either side of {limits.kl:g} ({kl['low']:.3g} to {kl['high']:.3g})",
            )


def _flag_findings(changes: dict[str, Json]) -> Iterator[Finding]:
    for flag, change in changes.items():
        if change["gained"] <= change["lost"]:
            continue
        rise = f"more {flag} replies than the reference ({change['gained']} gained, {change['lost']} lost)"
        if change["p_adjusted"] <= ALPHA:
            yield "fail", rise
        else:
            yield "inconclusive", f"{rise}, too few to rule out chance"


def _judge_findings(judged: Json, trusted: bool | None, limits: Limits) -> Iterator[Finding]:
    floor = 0.5 - limits.margin
    wins, ties, losses, missing = (judged[name] for name in ("wins", "ties", "losses", "missing"))
    at_worst = bounded_mean([WIN] * wins + [TIE] * ties + [LOSS] * (losses + missing)).low or 0
    if not trusted:
        yield "inconclusive", f"the judge {'failed its controls' if trusted is False else 'could not be tested enough'}"
    elif not judged["n"] or not mostly_there(judged):
        yield "inconclusive", f"the judge gave no verdict on {judged['missing']} prompts"
    elif judged["win_rate"] < floor and cautious_sign_test(wins, losses, missing) <= ALPHA:
        yield "fail", f"the judge prefers the reference (win rate {judged['win_rate']:.0%})"
    elif judged["order_flips"] > MAX_FLIPS * judged["n"]:
        # A flip counts as a tie, so a judge that cannot tell would pass everything.
        yield "inconclusive", f"the judge's verdict flipped with the order on {judged['order_flips']} prompts"
    elif at_worst <= floor:
        yield "inconclusive", f"too few prompts to show a win rate above {floor:.0%} (from {at_worst:.0%})"
