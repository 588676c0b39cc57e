"""Hosted providers that speak Chat Completions. Each row makes a prefix, as in gemini:MODEL."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Provider:
    url: str
    key_variable: str
    # Its id in genai-prices.
    priced_as: str
    # The model that `compare` and `init` take as the judge when they find this key.
    judge: str
    # Whether it has top_k, min_p and repetition_penalty.
    more_samplers: bool = False
    seed_name: str = "seed"


# Keys are looked for in this order.
PROVIDERS = {
    "gemini": Provider(
        "https://generativelanguage.googleapis.com/v1beta/openai", "GEMINI_API_KEY", "google", "gemini-3.8-flash"
    ),
    "openrouter": Provider(
        "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY", "openrouter", "google/gemini-3.8-flash", True
    ),
    "xai": Provider("https://api.x.ai/v1", "XAI_API_KEY", "x-ai", "grok-4.7"),
    "deepseek": Provider("https://api.deepseek.com/v1", "DEEPSEEK_API_KEY", "deepseek", "deepseek-v4-pro"),
    "mistral": Provider(
        "https://api.mistral.ai/v1", "MISTRAL_API_KEY", "mistral", "mistral-medium-latest", seed_name="random_seed"
    ),
    "groq": Provider("https://api.groq.com/openai/v1", "GROQ_API_KEY", "groq", "openai/gpt-oss-120b"),
    "cerebras": Provider("https://api.cerebras.ai/v1", "CEREBRAS_API_KEY", "cerebras", "gpt-oss-120b"),
    "together": Provider("https://api.together.xyz/v1", "TOGETHER_API_KEY", "together", "openai/gpt-oss-120b", True),
}
