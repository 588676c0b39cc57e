"""Telling compatible servers apart, and what each does in its own way."""

from typing import Any

from evalkit.calls import PENALTY_WINDOW, Generate, Sampling
from evalkit.models.openai.providers import PROVIDERS
from evalkit.models.remote.backend import Body

# These take a penalty of 0 to mean none, and hold a model to a schema.
KNOWN = ("llama-server", "vllm", "ollama", "lmstudio", "openai")
_OWNERS = {"llamacpp": "llama-server", "vllm": "vllm", "library": "ollama", "organization_owner": "lmstudio"}


def recognise(entry: dict[str, Any]) -> str | None:
    """The kind of server, from a model's entry in its list."""
    owner = str(entry.get("owned_by"))
    # Ollama lists [HOST/]NAMESPACE/MODEL:TAG as owned by its namespace.
    *folders, name = str(entry.get("id")).split("/")
    return _OWNERS.get(owner) or ("ollama" if folders[-1:] == [owner] and ":" in name else None)


def is_tgi(entry: dict[str, Any]) -> bool:
    """TGI lists a model as its own owner."""
    return "id" in entry and entry.get("owned_by") == entry["id"]


def ollama_cut(request: Generate, counted: int) -> bool:
    """Ollama cuts input with no error, and the only sign is its count of tokens.

    Earlier versions fill the context, or all but one token. Later ones keep half of it and two or three tokens more.
    """
    assert not isinstance(request.prompt, str)
    if any((counted - over).bit_count() == 1 and counted - over >= 2048 for over in (-1, 0, 2, 3)):
        return True
    # With a context of another size: every word takes a token at least.
    return 0 < counted < sum(len(message.content.split()) for message in request.prompt)


def dialect(server: str | None, sampling: Sampling) -> tuple[Body, list[str]]:
    """The samplers beyond OpenAI's, under the server's own names, and what that server cannot do."""
    samples, penalised = sampling.temperature > 0, sampling.repeat_penalty != 1
    cutoffs = {"top_k": sampling.top_k, "min_p": sampling.min_p}
    thinking = {"chat_template_kwargs": {"enable_thinking": sampling.thinking}}
    penalty = {"repeat_penalty": sampling.repeat_penalty}
    body: Body = {}
    match server:
        case "llama-server":
            order = ["penalties", "top_k", "top_p", "min_p", "temperature"]
            body = {**cutoffs, **penalty, **thinking, "repeat_last_n": PENALTY_WINDOW, "samplers": order}
            gaps = {}
        case "vllm":
            body = {**cutoffs, **thinking, "repetition_penalty": sampling.repeat_penalty}
            gaps = {
                f"vLLM's repeat penalty sees all tokens, not the last {PENALTY_WINDOW}": penalised,
                "vLLM applies temperature before top_p and min_p, not after": samples
                and (sampling.top_p < 1 or sampling.min_p > 0),
            }
        case "ollama":
            gaps = {
                "Ollama ignores repeat_penalty and uses the Modelfile's": True,
                "Ollama ignores top_k and min_p and uses the Modelfile's": samples,
            }
        case "lmstudio":
            body = {**cutoffs, **penalty}
            gaps = {"LM Studio may ignore min_p": samples, "LM Studio may ignore the thinking setting": True}
        case str() if server in PROVIDERS and PROVIDERS[server].more_samplers:
            body = {**cutoffs, "repetition_penalty": sampling.repeat_penalty}
            gaps = {
                "the provider may ignore top_k and min_p": samples and any(cutoffs.values()),
                f"the provider's repeat penalty may be ignored, or see more than {PENALTY_WINDOW} tokens": penalised,
            }
        case str() if server == "openai" or server in PROVIDERS:
            gaps = {
                "the API has no top_k": samples and sampling.top_k > 0,
                "the API has no min_p": samples and sampling.min_p > 0,
                "the API has no repeat_penalty": penalised,
            }
        case _:
            body = {**cutoffs, **penalty, **thinking, "repetition_penalty": sampling.repeat_penalty}
            gaps = {"the server is of an unknown kind, and may ignore top_k, min_p, repeat_penalty and thinking": True}
    return body, [gap for gap, matters in gaps.items() if matters]
