"""Short of memory, on any kind of machine, a run slows down for a while and its replies stay the same."""

import pytest
import torch

from evalkit.models.hf.packed import PackedRuntime
from evalkit.models.local.runtime import CacheFull
from tests import zoo
from tests.models.studies import fp32, replies

PROMPTS = {"prompts": "en/single", "limit": 24, "max_tokens": 80}


@pytest.fixture
def passes(monkeypatch):
    """Each pass's chunks. `passes.before` is called with them, and may raise."""

    class Passes(list):
        before = staticmethod(lambda chunks: None)

    seen, forward = Passes(), PackedRuntime.forward

    def watched(self, chunks):
        # The first three are the probe that chooses the runtime.
        if len(seen) > 3:
            seen.before(chunks)
        seen.append(chunks)
        return forward(self, chunks)

    monkeypatch.setattr(PackedRuntime, "forward", watched)
    return seen


def test_a_full_cache_shrinks_the_batch_until_there_is_room_again(llama, passes):
    expected = list(replies(fp32(llama), out="roomy", **PROMPTS).text)
    passes.clear()

    def cramped(chunks):
        if chunks[-1].slot > 2 and len(passes) < 20:
            raise CacheFull

    passes.before = cramped
    assert list(replies(fp32(llama), **PROMPTS).text) == expected
    assert max(map(len, passes[10:20])) <= 3 and max(map(len, passes)) > 16


@pytest.mark.parametrize(
    "words",
    [
        "DefaultCPUAllocator: can't allocate memory: you tried to allocate 9 bytes",
        "DefaultCPUAllocator: not enough memory: you tried to allocate 9 bytes",
        "MPS backend out of memory (MPS allocated: 9 GB)",
    ],
)
def test_a_spike_half_way_through_a_pass_costs_no_slots(shelf, tmp_path, passes, words):
    """With recurrent layers, whose states the failed pass has half changed."""
    model = fp32(zoo.build("qwen3.5-text", tmp_path / "m"), device="cpu")
    expected = list(replies(model, out="roomy", **PROMPTS | {"max_tokens": 20}).text)
    passes.clear()

    def spike(module, arguments):
        if (
            type(module).__name__.endswith("Attention")
            and len(passes) > 3
            and sum(len(c.tokens) for c in passes[-1]) > 300
        ):
            raise RuntimeError(words)

    with torch.nn.modules.module.register_module_forward_pre_hook(spike):
        assert list(replies(model, **PROMPTS | {"max_tokens": 20}).text) == expected
    assert max(map(len, passes)) > 12


def test_the_wanted_positions_are_picked_with_an_index_that_suits_any_device(llama, monkeypatch):
    """On two GPUs, accelerate moves every tensor among the arguments to the first, and the last layer is on the second."""
    import transformers

    given, forward = [], transformers.LlamaForCausalLM.forward

    def watched(self, input_ids, logits_to_keep=0, position_ids=None, **options):
        given.append(logits_to_keep)
        return forward(self, input_ids, position_ids=position_ids, logits_to_keep=logits_to_keep, **options)

    monkeypatch.setattr(transformers.LlamaForCausalLM, "forward", watched)
    assert len(replies(fp32(llama))) == 6
    assert given and not any(map(torch.is_tensor, given))


def test_weights_in_16_bits_are_widened_where_the_processor_lacks_them(monkeypatch):
    from evalkit.models.hf import products

    if not products._on_x86():
        pytest.skip("this is for x86 processors")
    monkeypatch.setattr(products, "_is_native", lambda dtype: dtype == torch.float32)
    monkeypatch.setattr(products, "_WIDENED", 1000)
    layer, rows = torch.nn.Linear(48, 70, dtype=torch.bfloat16), torch.randn(1, 5, 48, dtype=torch.bfloat16)
    expected = torch.nn.functional.linear(rows.float(), layer.weight.float(), layer.bias.float()).bfloat16()
    layer.__class__ = products._InPlace
    with torch.inference_mode():
        torch.testing.assert_close(layer(rows), expected)
    assert layer.weight.dtype == torch.bfloat16
