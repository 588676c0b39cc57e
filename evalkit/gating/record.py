"""What a run keeps of a gate."""

from evalkit.frozen import Frozen
from evalkit.runner.jobs import Keys


class Limits(Frozen):
    kl: float
    margin: float


class ModelRecord(Frozen):
    bytes: int
    files: dict[str, str]
    mismatches: list[str] = []
    # Differences that are llama.cpp's own, and no fault of the conversion.
    notes: list[str] = []
    # By corpus: a key for each document.
    traces: dict[str, Keys] = {}
    # For a model in Ollama, one that mends its mismatches.
    modelfile: str | None = None


class GateRecord(Frozen):
    limits: Limits
    # By corpus, the target language's first: each document's size in bytes.
    corpora: dict[str, list[int]]
    own_text: bool
    # By arm, the reference first.
    models: dict[str, ModelRecord]
