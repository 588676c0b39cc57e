"""Both local engines, against transformers' and llama.cpp's own behaviour."""

import ctypes
import json
import shutil
import socket
import subprocess
import time
import urllib.request
from contextlib import closing, suppress
from pathlib import Path

import llama_cpp
import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

import evalkit
from evalkit.calls import Message, Sampling
from evalkit.models import registry
from evalkit.models.base import Workspace
from evalkit.models.hf.backend import Transformers
from evalkit.models.hf.runtimes import PackedRuntime, PlainRuntime
from evalkit.models.local.runtime import Chunk, Logits
from evalkit.models.local.sampling import distribution
from evalkit.models.spec import ModelSpec
from tests import models
from tests.conftest import cli, cli_json, program, questions, read, rows, write

SAMPLED = {"temperature": 0.8, "top_p": 0.9, "min_p": 0.05, "repeat_penalty": 1.05, "seed": 1}
ENGINES = ["hf", "gguf"]


@pytest.fixture
def arm(request, llama, llama_gguf):
    return {"hf": f"hf:{llama}", "gguf": f"gguf:{llama_gguf}"}[request.param]


def study(arm, prompts="cy/single", limit=6, top=None, **settings):
    entry = {"prompts": prompts, "limit": limit, "settings": {"max_tokens": 8} | settings}
    return {"name": "s", "arms": {"m": arm}, "sets": {"set": entry}} | (top or {})


def replies(*arguments, out=".", **settings):
    results = evalkit.run(study(*arguments, **settings), out)
    assert results.complete
    return results.outputs


def backend(written):
    return registry.create(ModelSpec.model_validate(written), Workspace(Path(), Path()))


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


def fp32(folder, **options):
    return {"model": f"hf:{folder}", "dtype": "float32", **options}


def short_chats(count):
    return str(write("chat.jsonl", [{"turns": [f"Say {n} and {turn}." for turn in range(14)]} for n in range(count)]))


@pytest.mark.parametrize("name", ["gemma", "qwen", "smol"])
def test_greedy_text_equals_generate_up_to_turn_14(request, name):
    folder = request.getfixturevalue(name)
    outputs = replies(fp32(folder), short_chats(1 if name == "smol" else 3), max_tokens=5)
    assert set(outputs.turn) == set(range(1, 15))
    assert_same_as_generate(outputs[outputs.id == "1"], folder, 5)
    with closing(backend(fp32(folder)).load_runtime()) as runtime:
        assert isinstance(runtime, PackedRuntime)


def test_a_model_that_cannot_be_packed_runs_plainly(tmp_path):
    folder = models.tiny(tmp_path / "softcap", "Gemma2", sliding_window=16)
    assert isinstance(backend(fp32(folder)).load_runtime(), PlainRuntime)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder)
    assert_same_as_generate(replies(fp32(folder), short_chats(2), max_tokens=3), folder, 3, model)


def test_a_conversation_reads_each_token_once(llama, monkeypatch):
    fed, forward = [], PackedRuntime.forward
    monkeypatch.setattr(PackedRuntime, "forward", lambda self, chunks: fed.extend(chunks) or forward(self, chunks))
    replies(f"hf:{llama}", short_chats(4), max_tokens=4)
    longest = max(chunk.start + len(chunk.tokens) for chunk in fed)
    # A reply that tokenises differently as history is read again.
    assert sum(len(chunk.tokens) for chunk in fed) < 1.3 * 4 * longest


@pytest.mark.parametrize("arm", ENGINES, indirect=True)
def test_sampled_replies_depend_on_seed_and_prompt_alone(arm):
    first = replies(arm, limit=12, out="a", **SAMPLED).set_index("id").text
    replies(arm, limit=12, out="again", **SAMPLED)
    assert read("a/results/store.jsonl") == read("again/results/store.jsonl")
    alone = replies(arm, limit=5, out="b", top={"batch_size": 1}, **SAMPLED).set_index("id").text
    assert alone.to_dict().items() <= first.to_dict().items()
    assert list(replies(arm, limit=12, out="c", **SAMPLED | {"seed": 2}).text) != list(first)


@pytest.mark.parametrize("sampling", [Sampling(0.3, 0.9, 0, 0.05, 1.05), Sampling(1.5, 0.7, 20, 0, 1.3), Sampling(1.0)])
def test_both_engines_sample_as_llama_cpp_does(llama, llama_gguf, sampling):
    found = []
    for written in (f"gguf:{llama_gguf}", fp32(llama)):
        with closing(backend(written).load_runtime()) as runtime:
            history = runtime.vocabulary.encode("Sut mae'r tywydd yng Nghaerdydd heddiw? " * 8)
            logits = runtime.forward([Chunk(0, 0, history, 1)]).row(0).copy()
        tokens, probabilities = distribution(logits, history, sampling)
        found.append(np.bincount(tokens, probabilities, len(logits)))

    chain = llama_cpp.llama_sampler_chain_init(llama_cpp.llama_sampler_chain_default_params())
    for sampler in (
        llama_cpp.llama_sampler_init_penalties(len(logits), 64, sampling.repeat_penalty, 0, 0),
        llama_cpp.llama_sampler_init_top_k(sampling.top_k),
        llama_cpp.llama_sampler_init_top_p(sampling.top_p, 1),
        llama_cpp.llama_sampler_init_min_p(sampling.min_p, 1),
        llama_cpp.llama_sampler_init_temp(sampling.temperature),
        llama_cpp.llama_sampler_init_dist(0),
    ):
        llama_cpp.llama_sampler_chain_add(chain, sampler)
    for token in history:
        llama_cpp.llama_sampler_accept(chain, token)
    data = (llama_cpp.llama_token_data * len(logits))(*((n, logit, 0) for n, logit in enumerate(logits)))
    candidates = llama_cpp.llama_token_data_array(data, len(logits), -1, False)
    llama_cpp.llama_sampler_apply(chain, ctypes.byref(candidates))
    theirs = np.zeros(len(logits))
    for entry in candidates.data[: candidates.size]:
        theirs[entry.id] = entry.p
    assert len(history) > 64
    assert np.abs(found[1] - theirs).sum() < 1e-4 and np.abs(found[0] - theirs).sum() < 0.05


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


def test_a_gguf_keeps_tokens_over_32_bytes(llama, tmp_path):
    from transformers.convert_slow_tokenizer import bytes_to_unicode

    word = "विश्वविद्यालय"
    last = transformers.AutoTokenizer.from_pretrained(llama).convert_ids_to_tokens(999)
    path = models.write_gguf(
        llama, tmp_path / "m.gguf", rename={last: "".join(bytes_to_unicode()[b] for b in word.encode())}
    )
    assert backend(f"gguf:{path}").load_vocabulary().piece(999).decode() == word


def test_a_split_gguf_runs_and_a_missing_part_is_named(llama, llama_gguf, tmp_path):
    models.write_gguf(llama, tmp_path / "m.gguf", split=12)
    assert list(replies("gguf:m-00001-of-00002.gguf").text) == list(replies(f"gguf:{llama_gguf}").text)
    Path("m-00002-of-00002.gguf").unlink()
    assert "m-00002-of-00002.gguf" in cli("run", write("s.yaml", study("gguf:m-00001-of-00002.gguf")), status=2).stderr


def test_a_gguf_is_found_in_a_hub_repository_by_its_quant(llama_gguf, tmp_path, monkeypatch):
    for name in ("m-Q4_K_M", "m-IQ4_K_M", "m.q8_0", "mmproj-Q8_0"):
        shutil.copy(llama_gguf, tmp_path / f"{name}.gguf")
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda *args, **options: tmp_path)
    assert [backend(f"gguf:me/m:{quant}").files[0].name for quant in ("Q4_K_M", "Q8_0")] == [
        "m-Q4_K_M.gguf",
        "m.q8_0.gguf",
    ]


def test_real_weights_answer_alike_as_safetensors_and_as_gguf(smol, smol_f16):
    write("p.txt", "What is the capital of France?\nWhat colour is the sky?\n")
    source, converted = (list(replies(arm, "p.txt").text) for arm in (fp32(smol), f"gguf:{smol_f16}"))
    assert source == converted and "Paris" in source[0]


@pytest.mark.parametrize("arm", ENGINES, indirect=True)
def test_a_turn_that_does_not_fit_is_an_error_and_never_a_cut(arm):
    failed = cli("run", write("s.yaml", study({"model": arm, "context": 200}, short_chats(1))), status=3)
    assert "does not fit the context of 200" in failed.stderr
    assert 0 < len(rows("results/s/outputs.jsonl")) < 14


def test_a_base_model_needs_a_template_and_then_stops_where_told(base_model):
    assert "has no chat template" in cli("run", write("s.yaml", study(f"hf:{base_model}")), status=2).stderr
    arm = {"model": f"hf:{base_model}", "template": "alpaca"}
    whole = replies(arm, limit=1, max_tokens=20).text[0]
    stop = next(letter for letter in whole[5:] if letter.isalpha())
    assert replies(arm | {"stop": stop}, limit=1, max_tokens=20).text[0] == whole.partition(stop)[0]


def test_an_adapter_over_a_grown_vocabulary_equals_peft(qwen, tmp_path):
    tuned, tokenizer = models.grown_adapter(tmp_path / "lora", qwen)
    write("p.txt", "नेपालको राजधानी काठमाडौं हो?\nविश्वविद्यालय\n")
    outputs = replies(fp32(qwen, adapters="lora"), "p.txt")
    assert_same_as_generate(outputs, qwen, 8, tuned, tokenizer)
    assert list(replies(fp32("lora"), "p.txt").text) == list(outputs.text)
    models.grown_adapter(tmp_path / "second", qwen, seed=2)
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


def test_running_out_of_memory_shrinks_the_batch(llama, monkeypatch):
    expected, forward = list(replies(fp32(llama), limit=12, out="roomy").text), PackedRuntime.forward

    def cramped(self, chunks):
        if chunks[-1].slot > 2:
            raise MemoryError
        return forward(self, chunks)

    monkeypatch.setattr(PackedRuntime, "forward", cramped)
    assert list(replies(fp32(llama), limit=12).text) == expected


@pytest.mark.parametrize("arm", ENGINES, indirect=True)
def test_a_local_judge_always_gives_a_reading(arm):
    write("a.jsonl", [{"id": f"q{n}", "text": f"Answer number {n} is here."} for n in range(3)])
    write("b.jsonl", [{"id": f"q{n}", "text": "No."} for n in range(3)])
    top = {"arms": {"a": "file:a.jsonl", "b": "file:b.jsonl"}, "judge": arm}
    summary = cli_json("run", write("s.yaml", study(None, questions(3), top=top)))
    figures = summary["sets"]["set"]
    assert (
        figures["pairs"][0]["n"],
        figures["arms"]["a"]["scores"]["task"]["n"],
        summary["judge"]["overall"]["n"],
    ) == (3, 3, 6)


def test_a_real_llama_server_applies_our_settings(smol_q8):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    # Defaults of its own, which must not leak in.
    own = ["--temp", "2", "--repeat-penalty", "3", "--top-k", "2", "-np", "1", "-c", "2048", "-t", "2", "--slots"]
    command = [program("llama-server"), "-m", smol_q8, "--host", "127.0.0.1", "--port", str(port), *own]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            for _ in range(600):
                with suppress(OSError), urllib.request.urlopen(f"{url}/health"):
                    break
                time.sleep(0.1)
            arm = {"model": "openai:smol", "base_url": f"{url}/v1"}
            prompts = str(write("p.txt", "What is the capital of France?\n"))
            assert replies(arm, prompts).text[0] == replies(f"gguf:{smol_q8}", prompts).text[0]
            summary = evalkit.run(study(arm, prompts, **SAMPLED)).summary
            with urllib.request.urlopen(f"{url}/slots") as response:
                applied = json.load(response)[0]["params"]
        finally:
            process.kill()
    assert {name: applied[name] for name in [*SAMPLED, "top_k"]} == pytest.approx(SAMPLED | {"top_k": 0})
    assert applied["samplers"] == ["penalties", "top_k", "top_p", "min_p", "temperature"]
    assert (summary["arms"]["m"]["engine"], summary["sets"]["set"]["not_matched"]) == ("llama-server", {})
