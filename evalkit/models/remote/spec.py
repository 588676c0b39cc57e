"""The options of every model behind an address."""

import re
from typing import Annotated, Literal, Self
from urllib.parse import SplitResult, urlsplit

from pydantic import Field, field_validator

from evalkit.models.spec import Abilities, ModelSpec
from evalkit.privacy import public_url

Dollars = Annotated[float, Field(ge=0, le=1_000_000)]


def web_address(url: str) -> SplitResult | None:
    """None for anything else, and never an error, whose message would quote the password."""
    try:
        parts = urlsplit(url)
        return parts if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 else None
    except ValueError:
        return None


class RemoteSpec(ModelSpec):
    can = Abilities(judge="schema")

    revision: str | None = None
    base_url: str | None = None
    api_key_env: str | None = None
    concurrency: int = Field(8, ge=1, le=1000)
    timeout: float = Field(300, gt=0, le=10**9)
    batch: bool = False
    effort: Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"] | None = None
    # For a million tokens, in and out.
    price: tuple[Dollars, Dollars] | None = None

    @property
    def priced_as(self) -> str:
        """The provider's id in genai-prices."""
        return self.engine

    def locations(self) -> list[str]:
        return [*super().locations(), self.base_url or ""]

    def public(self) -> Self:
        return super().public().model_copy(update={"base_url": self.base_url and public_url(self.base_url)})

    @field_validator("base_url")
    @classmethod
    def _plain_url(cls, url: str | None) -> str | None:
        if url is None:
            return None
        if (parts := web_address(url)) is None:
            raise ValueError("must be an address such as http://127.0.0.1:8080/v1")
        if parts.username or parts.password or parts.query:
            raise ValueError("cannot hold a password or a query. Name the key's variable with api_key_env")
        return url.rstrip("/")

    @field_validator("api_key_env")
    @classmethod
    def _variable_name(cls, name: str | None) -> str | None:
        if name is not None and not re.fullmatch(r"[A-Z_][A-Z0-9_]*", name):
            raise ValueError("must be the name of an environment variable, in capitals, and not the key itself")
        return name
