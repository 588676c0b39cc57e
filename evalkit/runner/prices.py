"""What calls cost, in US dollars."""

from collections.abc import Iterable
from dataclasses import dataclass

from evalkit.calls import Generate, Request, Usage
from evalkit.models.remote.spec import RemoteSpec
from evalkit.models.spec import ModelSpec

BYTES_PER_TOKEN = 4
_MESSAGE_TOKENS = 4


@dataclass(frozen=True)
class Price:
    """For one token."""

    input: float = 0
    output: float = 0
    cache_read: float = 0
    cache_write: float = 0

    def of(self, usage: Usage) -> float:
        fresh = usage.input - usage.cache_read - usage.cache_write
        cached = usage.cache_read * self.cache_read + usage.cache_write * self.cache_write
        # genai-prices does not know that both batch APIs charge half.
        return (fresh * self.input + cached + usage.output * self.output) / (2 if usage.batched else 1)


def find_price(spec: ModelSpec) -> Price | None:
    """None where it is unknown."""
    if not isinstance(spec, RemoteSpec):
        return Price()
    if spec.price:
        sent, received = (per_million / 1e6 for per_million in spec.price)
        return Price(sent, received, sent, sent)
    import genai_prices

    def each(**counts: int) -> float:
        # A thousand tokens, because very long prompts are charged at a higher rate.
        usage = genai_prices.Usage(**{f"{name}_tokens": 1000 * count for name, count in counts.items()})
        return float(genai_prices.calc_price(usage, spec.target, provider_id=spec.priced_as).total_price) / 1000

    try:
        return Price(each(input=1), each(output=1), each(input=1, cache_read=1), each(input=1, cache_write=1))
    except LookupError:
        return None


def is_batched(spec: ModelSpec) -> bool:
    return isinstance(spec, RemoteSpec) and spec.batch


def total_cost(costs: Iterable[float | None]) -> float | None:
    listed = list(costs)
    return None if None in listed else round(sum(filter(None, listed)), 6)


def guess_input_tokens(request: Request, spec: ModelSpec) -> float:
    """With no tokenizer at hand. Counting bytes allows for scripts that need more tokens for each letter."""
    prompt = getattr(request, "prompt", "")
    texts = [prompt] if isinstance(prompt, str) else [message.content for message in prompt]
    texts += getattr(request, "continuations", [getattr(request, "text", "")])
    # The hosted APIs show the schema to the model. Other servers make a grammar of it.
    if isinstance(request, Generate) and not (isinstance(spec, RemoteSpec) and spec.base_url):
        texts.append(request.schema or "")
    return sum(len(text.encode()) / BYTES_PER_TOKEN + _MESSAGE_TOKENS for text in texts if text)


def worst_cost(request: Request, spec: ModelSpec, price: Price) -> float:
    """No token is shorter than a byte."""
    if not isinstance(request, Generate):
        return 0
    sent = round(guess_input_tokens(request, spec) * BYTES_PER_TOKEN)
    written = sent if price.cache_write > price.input else 0
    return price.of(Usage(sent, request.sampling.max_tokens, cache_write=written, batched=is_batched(spec)))
