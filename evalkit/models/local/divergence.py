"""KL divergence from a reference model, through a small summary of each of its next-token distributions.

The summary holds the TOP likeliest tokens exactly. The divergence within the remaining tail is estimated from SAMPLED
tokens drawn evenly from it, with an estimator that is unbiased, never negative, and zero for equal models.
"""

import io
import math
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from evalkit.calls import Divergence, Result, Trace
from evalkit.disk import write_file
from evalkit.models.local.runtime import Floats, Logits, Runtime
from evalkit.models.local.scheduler import Sequence
from evalkit.models.local.scoring import TEXT_WINDOW
from evalkit.models.local.template import ChatFormat
from evalkit.models.local.work import NOT_FINITE, Work, first_token, windows
from evalkit.text import digest

TOP = 128
SAMPLED = 128
_BLOCK = 64
PASSAGE_TOKENS = 24
_TINY = 1e-30
# Windows that overlap read each token twice, and wide ones are slow. So a text of more characters than this is read
# as if it had been cut into lines. Its request says so among its fixes, which gives it a key of its own.
LONG_TEXT, SHORT_WINDOWS, _SHORT_WINDOW = 20_000, "short-windows", 512


def side_file(scratch: Path, request: Trace) -> Path:
    return scratch / "logits" / f"{digest(request)}.npz"


def trace(request: Trace, runtime: Runtime, chat: ChatFormat, scratch: Path, is_reference: bool) -> Work:
    """The reference writes its side file. Every other model is run on the tokens in that file."""
    vocabulary, path = runtime.vocabulary, side_file(scratch, request)
    overlap = SHORT_WINDOWS not in request.reference_fixes
    if is_reference:
        context = chat.encode(chat.render(request.prompt)) or [first_token(vocabulary)]
        tokens = context + vocabulary.encode(request.text)
        first = len(context)
        size = min(runtime.context, TEXT_WINDOW if overlap else _SHORT_WINDOW)
        bos = vocabulary.bos if vocabulary.adds_bos else None
        shape = (len(tokens) - first, TOP + SAMPLED)
        ids = np.zeros(shape, np.int32)
        log_probs = np.zeros(shape, np.float32)
        tails = np.zeros(shape[0], np.float32)
    else:
        with np.load(path) as saved:
            tokens = saved["tokens"].tolist()
            first, size, *window_start = saved["layout"].tolist()
            bos = window_start[0] if window_start else None
            ids, log_probs, tails = saved["ids"], saved["log_probs"], saved["tails"]
    # For each token of the text: the divergence, its log-probability under this model, and whether the models agree.
    kl = np.zeros(len(ids))
    text_log_probs = np.zeros(len(ids))
    same_top = np.zeros(len(ids), bool)

    class Window(Sequence):
        def __init__(self, window: list[int], predicted: int, done: int) -> None:
            super().__init__(window[:-1], predicted - 1)
            self.offset = done - self.wanted

        def read(self, logits: Logits, rows: range) -> None:
            for at, row in enumerate(rows, self.wanted + self.offset):
                # Rows beyond the tokenizer's are padding, which a GGUF may have dropped.
                shifted = logits.row(row)[: vocabulary.size] - logits.peaks[row]
                if not math.isfinite(logits.peaks[row]):
                    text_log_probs[at] = math.nan
                    continue
                if is_reference:
                    ids[at], log_probs[at], tails[at], total = summarise(shifted)
                else:
                    kl[at], total = diverge(shifted, ids[at], log_probs[at], float(tails[at]))
                text_log_probs[at] = shifted[tokens[first + at]] - total
                same_top[at] = logits.best[row] == ids[at, 0]

    sequences: list[Sequence] = []
    done = 0
    for window, predicted in windows(tokens, first, size, overlap, bos):
        sequences.append(Window(window, predicted, done))
        done += len(window) - predicted

    def result() -> Result:
        if not np.isfinite(text_log_probs).all():
            return NOT_FINITE
        if is_reference:
            packed = io.BytesIO()
            np.savez(
                packed,
                tokens=tokens,
                layout=[first, size] if bos is None else [first, size, bos],
                ids=ids,
                log_probs=log_probs,
                tails=tails,
            )
            write_file(path, [packed.getvalue()])
        # The passage where the models differ most.
        kl_by_passage = np.convolve(kl, np.ones(min(PASSAGE_TOKENS, len(kl))), "valid")
        start = first + int(kl_by_passage.argmax())
        passage = vocabulary.decode(vocabulary.spell(tokens[start : start + PASSAGE_TOKENS])).strip("\ufffd")
        return Divergence(float(text_log_probs.sum()), tuple(kl.round(7).tolist()), int(same_top.sum()), passage)

    return Work(sequences, result)


def summarise(shifted: Floats) -> tuple[NDArray[np.intp], Floats, float, float]:
    """The top and the sampled ids, their log-probabilities, the tail's mass, and the log of the total weight."""
    weights = np.zeros(math.ceil(len(shifted) / _BLOCK) * _BLOCK, np.float32)
    np.exp(shifted, out=weights[: len(shifted)])
    top = np.argpartition(shifted, -TOP)[-TOP:]
    top = top[np.lexsort((top, -shifted[top]))]
    head = float(weights[top].sum(dtype=np.float64))
    weights[top] = 0
    # A running sum over the whole vocabulary is slow, so find the block first, and then the token within it.
    blocks = weights.reshape(-1, _BLOCK)
    running = np.concatenate([[0], blocks.sum(1).cumsum(dtype=np.float64)])
    tail = float(running[-1])
    marks = (np.arange(SAMPLED) + 0.5) / SAMPLED * tail
    block = np.clip(np.searchsorted(running, marks) - 1, 0, len(blocks) - 1)
    within = (blocks[block].cumsum(1) < (marks - running[block])[:, None]).sum(1)
    sampled = np.minimum(block * _BLOCK + np.minimum(within, _BLOCK - 1), len(shifted) - 1)
    ids = np.concatenate([top, sampled])
    total = math.log(head + tail)
    return ids, shifted[ids] - total, tail / (head + tail), total


def diverge(shifted: Floats, ids: NDArray[np.int32], log_p: Floats, tail_p: float) -> tuple[float, float]:
    """KL(reference, candidate) in nats, and the log of the candidate's total weight."""
    weights = np.exp(shifted)
    head = float(weights[ids[:TOP]].sum(dtype=np.float64))
    weights[ids[:TOP]] = 0
    tail = float(weights.sum())
    total = math.log(head + tail)
    log_ratio = log_p.astype(np.float64) - (shifted[ids] - total)
    tail_ratio = math.log(max(tail_p, _TINY) / max(tail / (head + tail), _TINY))
    inside = np.clip(log_ratio[TOP:] - tail_ratio, -20, None)
    within_tail = float(np.mean(inside + np.expm1(-inside)))
    from_top = float(np.exp(log_p[:TOP]) @ log_ratio[:TOP])
    from_tail = tail_p * (tail_ratio + within_tail)
    return max(0.0, from_top + from_tail), total
