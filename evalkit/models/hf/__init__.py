"""Models in the Hugging Face format, through transformers."""

from typing import Literal, Self

from evalkit.frozen import Strings
from evalkit.models.local.spec import LocalSpec
from evalkit.privacy import public_path


class Spec(LocalSpec):
    backend = "Transformers"
    libraries = ("torch", "transformers")

    dtype: Literal["float32", "bfloat16", "float16"] | None = None
    device: str | None = None
    quantization: Literal["nf4", "int8"] | None = None
    adapters: Strings = ()
    tokenizer: str | None = None
    loader: str | None = None
    trust_remote_code: bool = False
    # Take a training folder's checkpoints, even though it holds a finished model too.
    checkpoints: bool = False

    def locations(self) -> list[str]:
        return [*super().locations(), *self.adapters, self.tokenizer or "", self.loader or ""]

    def public(self) -> Self:
        shortened = {
            "adapters": tuple(map(public_path, self.adapters)),
            "tokenizer": self.tokenizer and public_path(self.tokenizer),
            "loader": self.loader and public_path(self.loader),
        }
        return super().public().model_copy(update=shortened)
