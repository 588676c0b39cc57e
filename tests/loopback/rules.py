"""What the APIs accept, and the ways in which a scripted answer can go."""

from dataclasses import dataclass, field

KEY = "sk-loopback-secret-0123456789"
OPENAI_FIELDS = {
    *("model", "messages", "max_completion_tokens", "temperature", "top_p", "frequency_penalty", "presence_penalty"),
    *("seed", "reasoning_effort", "response_format"),
}
ANTHROPIC_FIELDS = {"model", "messages", "system", "max_tokens", "thinking", "output_config"}
THINKING_TOKENS = 200


@dataclass
class Refusal(Exception):
    status: int
    message: str
    headers: dict = field(default_factory=dict)
    # In place of the usual shape.
    body: object = None


class Drop(Exception):
    """Close the connection with no answer."""


@dataclass
class Said:
    text: str
    cut: bool = False
    refused: bool = False
    reasoning: str = ""


def demand(condition, message, status=400):
    if not condition:
        raise Refusal(status, message)


def check_schema(schema):
    known = {"type", "properties", "required", "additionalProperties", "enum", "items"}
    demand(schema.keys() <= known, "unsupported keyword")
    if schema["type"] == "array":
        check_schema(schema["items"])
    if schema["type"] == "object":
        demand(schema.get("additionalProperties") is False, "objects must be closed")
        demand(schema["required"] == list(schema["properties"]), "every field must be required")
        for child in schema["properties"].values():
            check_schema(child)
