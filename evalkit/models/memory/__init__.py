"""A transformers model and its tokenizer that the user has loaded already, and may be training."""

from evalkit.frozen import Strings
from evalkit.models.live import LiveSpec
from evalkit.models.local.spec import LocalSpec
from evalkit.models.spec import Abilities


class Spec(LiveSpec, LocalSpec):
    backend = "InMemory"
    can = Abilities(logits=True, verified=True)

    # The PEFT adapters to run, by name. Left out, they are the active ones. An empty list gives the base model.
    adapters: Strings | None = None
