"""Getting a judge's JSON from a server that cannot hold it to a schema. The answer is read as strictly either way."""

import re
from dataclasses import replace

import orjson

from evalkit.calls import Generate, Message, Reply, Request, Result

UNSUPPORTED = re.compile(r"response.format|json.schema|json.mode|structured.output|output.(config.)?format", re.I)
# This is about one schema, and the model may well take a smaller one.
TOO_LARGE = re.compile(r"grammar is too large|schema is too complex|too many states", re.I)
DESCRIPTION = "Your whole answer must be one JSON object that follows this JSON Schema:"


def described(request: Generate) -> tuple[Message, ...]:
    """The messages, with the schema written at the end of the first."""
    assert not isinstance(request.prompt, str)
    first, *rest = request.prompt
    return replace(first, content=f"{first.content}\n\n{DESCRIPTION}\n{request.schema}"), *rest


def has_fields(text: str, schema: str) -> bool:
    """Whether it is a JSON object with the schema's outermost fields."""
    try:
        answer = orjson.loads(text)
    except ValueError:
        return False
    return isinstance(answer, dict) and answer.keys() >= set(orjson.loads(schema).get("required", ()))


def with_answer_in_place(request: Request | None, result: Result) -> Result:
    """LM Studio applies the schema to a model's thinking, so that the answer arrives as the trace."""
    if not (isinstance(request, Generate) and request.schema and isinstance(result, Reply)):
        return result
    if result.text.strip() or not has_fields(result.reasoning, request.schema):
        return result
    return replace(result, text=result.reasoning, reasoning="")
