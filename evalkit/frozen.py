"""The base of every type that is read from a file and checked, and the kinds of field that several have."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


OneOrMore = BeforeValidator(_as_list)
Strings = Annotated[tuple[Annotated[str, Field(min_length=1)], ...], OneOrMore]
# The store and the engines hold numbers in 64 bits.
Count = Annotated[int, Field(ge=1, lt=2**63)]
