"""What a model can be asked, and what it answers. No type here has a field for an arm's name."""

from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class Message:
    role: str
    content: str


# A conversation, which goes through the model's chat template, or raw text, which does not.
Prompt = tuple[Message, ...] | str


@dataclass(frozen=True)
class Sampling:
    """The defaults are neutral: greedy, with no penalty."""

    temperature: float = 0.0
    top_p: float = 1.0
    top_k: int = 0
    min_p: float = 0.0
    repeat_penalty: float = 1.0
    max_tokens: int = 1024
    seed: int = 0
    thinking: bool = False


# How many of the latest tokens the repeat penalty sees, as in llama.cpp.
PENALTY_WINDOW = 64


@dataclass(frozen=True)
class Generate:
    prompt: Prompt
    sampling: Sampling
    stop: tuple[str, ...] = ()
    # Set for a judge: the JSON schema of its answer, as text, because the order of its fields matters.
    schema: str | None = None


@dataclass(frozen=True)
class Score:
    """The log-probability of each continuation after the prompt."""

    prompt: Prompt
    continuations: tuple[str, ...]


@dataclass(frozen=True)
class ScoreText:
    """The log-probability of a whole document, in windows if it is longer than the context."""

    text: str
    # Whether each window repeats half of the one before. lm-eval's windows do not.
    overlap: bool = True


@dataclass(frozen=True)
class Trace:
    """Next-token distributions along a text, compared with those that the `reference` model left in a side file."""

    prompt: Prompt
    text: str
    reference: str
    # The fixes that change the reference's distributions, and so every comparison with them.
    reference_fixes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Recorded:
    """A reply that was made elsewhere."""

    text: str
    finish: str


Request = Generate | Score | ScoreText | Trace | Recorded


@dataclass(frozen=True)
class Usage:
    """`input` includes the cached tokens, and `output` the thinking."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    batched: bool = False

    def __add__(self, other: Usage) -> Usage:
        cached = self.cache_read + other.cache_read, self.cache_write + other.cache_write
        return Usage(self.input + other.input, self.output + other.output, *cached, self.batched or other.batched)


def token_count(reported: Any) -> int:
    """Servers also send "12" and 12.0. Anything that is no count is 0, which means unknown."""
    written = str(reported).strip().removesuffix(".0")
    return int(written) if written.isdecimal() and len(written) <= 12 else 0


# The `finish` of a dry run's stand-in for a reply.
PLANNED = "planned"

# Among a reply's `unmatched`: how a served model had to be asked, which a report says of a judge too.
ALWAYS_THINKS = "the model always thinks, although thinking is off"
EFFORT_DROPPED = "the model rejects reasoning_effort"
JSON_MODE = "the server took no schema, so it was asked in JSON mode with the format described in the prompt"
FORMAT_DESCRIBED = "the server took no schema, so the format was described in the prompt"
SCHEMA_IGNORED = "the server did not keep to the schema, so the format was described in the prompt too"


@dataclass(frozen=True)
class Reply:
    text: str
    # stop, length (the token limit), context (it filled up), refusal (the model's) or filtered (by the provider)
    finish: str
    reasoning: str = ""
    usage: Usage = Usage()
    # How it was made: the parameters sent to a server, or a local engine's batch set-up.
    setup: dict[str, Any] = field(default_factory=dict)
    # The settings that could not be applied, in words.
    unmatched: tuple[str, ...] = ()
    # The model's name, as the server gave it with this reply.
    answered_as: str = ""

    @property
    def cut(self) -> bool:
        return self.finish in ("length", "context")

    @property
    def filled_context(self) -> bool:
        """Most servers give the same `finish` as for the token limit, so the sign is a cut before that limit."""
        limit = self.setup.get("max_tokens") or self.setup.get("max_completion_tokens") or 0
        return self.finish == "context" or (self.finish == "length" and 0 < self.usage.output < limit)

    @property
    def filtered(self) -> bool:
        """A model that refuses does so in words, so a refusal with none is a filter's too."""
        return self.finish == "filtered" or (self.finish == "refusal" and not self.text)


@dataclass(frozen=True)
class Likelihoods:
    logprobs: tuple[float, ...]
    greedy: tuple[bool, ...]


@dataclass(frozen=True)
class Divergence:
    """A `Trace`'s result. `kl` has a value for each token."""

    logprob: float
    kl: tuple[float, ...]
    same_top: int
    worst_passage: str


@dataclass(frozen=True)
class Failure:
    message: str
    # A local model's overflow would happen again, so it is stored. Any other failure is tried again by the next run.
    kind: Literal["overflow", "error"] = "error"
    # As in EvalkitError: for the user's eyes, and never stored.
    server_said: str = ""


Result = Reply | Likelihoods | Divergence | Failure


@dataclass(frozen=True)
class Call:
    key: str
    # None for a result that an earlier run asked for.
    request: Request | None
