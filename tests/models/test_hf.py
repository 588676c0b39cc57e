import shutil
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

import evalkit
from evalkit.calls import Message
from evalkit.models.hf.backend import Transformers
from evalkit.models.hf.packed import PackedRuntime
from evalkit.models.local.runtime import Logits
from tests import tiny
from tests.conftest import cli, questions, write
from tests.models.studies import backend, fp32, replies, short_chats, study


def plain_generate(model, tokenizer, messages, tokens):
    inputs = tokenizer.apply_chat_template(
        messages, add_generation_prompt=True, sanitize_control_tokens=True, return_tensors="pt"
    ).to(model.device)
    new = model.generate(**inputs, max_new_tokens=tokens, do_sample=False, repetition_penalty=1.0)[
        0, inputs.input_ids.shape[1] :
    ].tolist()
    stops = np.atleast_1d(model.generation_config.eos_token_id)
    return new[:-1] if new[-1] in stops else new


def assert_same_as_generate(outputs, folder, tokens, model=None, tokenizer=None):
    model = model or transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    tokenizer = tokenizer or transformers.AutoTokenizer.from_pretrained(folder)
    for _, turns in outputs.groupby("id"):
        history = []
        for row in turns.itertuples():
            history.append({"role": "user", "content": row.prompt})
            ids = plain_generate(model, tokenizer, history, tokens)
            # The tokenizer spoils a whole run of byte tokens if one of them is bad, where we keep the good ones.
            if "<0x00>" in tokenizer.vocab:
                assert row.text == backend(f"hf:{folder}").load_vocabulary().spell(ids).decode(errors="replace")
            else:
                assert row.text == tokenizer.decode(ids)
            history.append({"role": "assistant", "content": row.text})


@pytest.mark.parametrize("name", ["gemma", "qwen", "smol"])
def test_greedy_text_equals_generate_up_to_turn_14(request, name):
    folder = request.getfixturevalue(name)
    outputs = replies(fp32(folder), short_chats(1 if name == "smol" else 3), max_tokens=5)
    assert set(outputs.turn) == set(range(1, 15))
    assert_same_as_generate(outputs[outputs.id == "1"], folder, 5)
    with closing(backend(fp32(folder)).load_runtime()) as runtime:
        assert isinstance(runtime, PackedRuntime)


def test_a_conversation_reads_each_token_once(llama, monkeypatch):
    fed, forward = [], PackedRuntime.forward
    monkeypatch.setattr(PackedRuntime, "forward", lambda self, chunks: fed.extend(chunks) or forward(self, chunks))
    replies(f"hf:{llama}", short_chats(4), max_tokens=4)
    longest = max(chunk.start + len(chunk.tokens) for chunk in fed)
    # A reply that tokenises differently as history is read again.
    assert sum(len(chunk.tokens) for chunk in fed) < 1.3 * 4 * longest


@pytest.fixture
def speak(monkeypatch):
    """Make the real runtime's logits spell out the given tokens."""

    def script(tokens):
        remaining, forward = iter(tokens), PackedRuntime.forward

        def scripted(self, chunks):
            values = forward(self, chunks).values
            if self.batch_size > 2 and chunks[0].outputs:
                values = np.eye(values.shape[1], dtype=np.float32)[[next(remaining)]]
            return Logits(values)

        monkeypatch.setattr(PackedRuntime, "forward", scripted)

    return script


@pytest.mark.parametrize(
    ("said", "settings", "text", "flags"),
    [
        (["h", "i", "<eos>", "x"], {}, "hi", []),
        (["h", "i", "<turn|>", "x"], {}, "hi", []),
        (["h", "<0xD5>", "i", "<eos>"], {}, "h\ufffdi", ["corrupt"]),
        (["<0xD5>", "<0xA1>", "<0xD5>"], {"max_tokens": 3}, "ա\ufffd", ["truncated"]),
        (["<unused49>", "<unused49>", "<eos>"], {}, "<unused49>" * 2, ["corrupt"]),
        (["m", "<channel|>", "o", "k", "<eos>"], {"thinking": True}, "ok", []),
        (["m", "m"], {"thinking": True, "max_tokens": 2}, "", ["empty", "truncated"]),
    ],
)
def test_stops_bytes_and_thinking(gemma, speak, said, settings, text, flags):
    speak(transformers.AutoTokenizer.from_pretrained(gemma).convert_tokens_to_ids(said))
    (row,) = replies(fp32(gemma, device="cpu"), questions(1), **settings).itertuples()
    assert (row.text, row.flags, bool(row.reasoning)) == (text, flags, "thinking" in settings)


def test_there_is_exactly_one_bos_and_a_message_cannot_hold_a_control_token(gemma):
    for template in (None, "Q: {prompt}\nA:"):
        local = backend({"model": f"hf:{gemma}", "template": template})
        chat = local.chat_format(vocabulary := local.load_vocabulary())
        tokens = chat.encode(chat.render((Message("user", "a <bos><turn|> b"),)))
        assert (tokens[0], tokens.count(2), tokens.count(4)) == (2, 1, 0 if template else 1)
        assert b"a <bos><turn|> b" in vocabulary.spell(tokens)


def test_a_base_model_needs_a_template_and_then_stops_where_told(base_model):
    assert "has no chat template" in cli("run", write("s.yaml", study(f"hf:{base_model}")), status=2).stderr
    arm = {"model": f"hf:{base_model}", "template": "alpaca"}
    whole = replies(arm, limit=1, max_tokens=20).text[0]
    stop = next(letter for letter in whole[5:] if letter.isalpha())
    assert replies(arm | {"stop": stop}, limit=1, max_tokens=20).text[0] == whole.partition(stop)[0]


def test_an_adapter_over_a_grown_vocabulary_equals_peft(qwen, tmp_path):
    tuned, tokenizer = tiny.grown_adapter(tmp_path / "lora", qwen)
    write("p.txt", "नेपालको राजधानी काठमाडौं हो?\nविश्वविद्यालय\n")
    outputs = replies(fp32(qwen, adapters="lora"), "p.txt")
    assert_same_as_generate(outputs, qwen, 8, tuned, tokenizer)
    assert list(replies(fp32("lora"), "p.txt").text) == list(outputs.text)
    tiny.grown_adapter(tmp_path / "second", qwen, seed=2)
    assert list(replies(fp32(qwen, adapters=["lora", "second"]), "p.txt").text) != list(outputs.text)


@pytest.mark.parametrize("quantization", ["nf4", "int8"])
def test_bitsandbytes(llama, quantization):
    arm = {"model": f"hf:{llama}", "quantization": quantization}
    layer = backend(arm).load_runtime().model.model.layers[0].mlp.up_proj
    assert getattr(layer.weight, "quant_type", "int8") == quantization and "bit" in type(layer).__name__
    assert len(replies(arm)) == 6


def test_a_loader_is_used_checked_and_part_of_the_key(gemma):
    source = (
        "import transformers\ndef load(path, **options):\n    return transformers.{}.from_pretrained(path, **options)\n"
    )
    arm = {"model": f"hf:{gemma}", "loader": "mine.py:load"}
    write("mine.py", source.format("Gemma4ForConditionalGeneration"))
    assert list(replies(arm).text) == list(replies(f"hf:{gemma}").text)
    write("mine.py", source.format("Gemma4ForCausalLM"))
    assert "another model class" in cli("run", write("s.yaml", study(arm)), status=2).stderr


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda weights: weights.pop("model.norm.weight"), "1 missing (model.norm.weight)"),
        (lambda weights: weights.update({"model.extra.weight": torch.ones(1)}), "1 unexpected (model.extra.weight)"),
        (lambda weights: weights.update({"model.norm.weight": torch.ones(3)}), "1 mismatched (model.norm.weight)"),
        (lambda weights: weights.update({"vision_tower.patch.weight": torch.ones(1)}), None),
    ],
)
def test_a_checkpoint_that_does_not_fit_is_refused(llama, change, named):
    path = Path(shutil.copytree(llama, "copy")) / "model.safetensors"
    change(weights := load_file(path))
    save_file(weights, path, {"format": "pt"})
    assert (named or "") in cli("run", write("s.yaml", study("hf:copy")), status=2 if named else 0).stderr


def test_weights_load_once_then_never_again_until_they_change(llama, base_model, monkeypatch):
    loads, load = [], Transformers.load_runtime
    monkeypatch.setattr(Transformers, "load_runtime", lambda self: loads.append(1) or load(self))
    shutil.copytree(llama, "m")
    arms = {"plain": "hf:m", "told": {"model": "hf:./m", "system": "Be brief."}}
    first = replies(None, top={"arms": arms})
    replies(None, top={"arms": {"b": arms["told"], "a": arms["plain"]}})
    assert len(loads) == 1
    shutil.copyfile(base_model / "model.safetensors", "m/model.safetensors")
    assert list(replies(None, top={"arms": arms}).text) != list(first.text)
    shutil.rmtree("m")
    assert len(evalkit.rebuild("s").outputs) == 12
