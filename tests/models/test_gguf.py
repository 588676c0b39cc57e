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
import transformers

import evalkit
from evalkit.calls import Sampling, Score
from evalkit.models.gguf.runtime import LlamaRuntime
from evalkit.models.local.runtime import Chunk
from evalkit.models.local.sampling import distribution
from tests import tiny
from tests.conftest import cli, program, write
from tests.models.studies import SAMPLED, ask, backend, fp32, replies, short_chats, study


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


def test_a_gguf_keeps_tokens_over_32_bytes(llama, tmp_path):
    from transformers.convert_slow_tokenizer import bytes_to_unicode

    word = "विश्वविद्यालय"
    last = transformers.AutoTokenizer.from_pretrained(llama).convert_ids_to_tokens(999)
    path = tiny.write_gguf(
        llama, tmp_path / "m.gguf", rename={last: "".join(bytes_to_unicode()[b] for b in word.encode())}
    )
    assert backend(f"gguf:{path}").load_vocabulary().piece(999).decode() == word


def test_a_split_gguf_runs_and_a_missing_part_is_named(llama, llama_gguf, tmp_path):
    tiny.write_gguf(llama, tmp_path / "m.gguf", split=12)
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
            # After the answer comes a near tie between stopping and going on, which builds break differently.
            served, loaded = (replies(model, prompts).text[0] for model in (arm, f"gguf:{smol_q8}"))
            assert served.startswith("The capital of France is Paris") and loaded.startswith(
                "The capital of France is Paris"
            )
            summary = evalkit.run(study(arm, prompts, **SAMPLED)).summary
            with urllib.request.urlopen(f"{url}/slots") as response:
                applied = json.load(response)[0]["params"]
        finally:
            process.kill()
    assert {name: applied[name] for name in [*SAMPLED, "top_k"]} == pytest.approx(SAMPLED | {"top_k": 0})
    assert applied["samplers"] == ["penalties", "top_k", "top_p", "min_p", "temperature"]
    assert (summary["arms"]["m"]["engine"], summary["sets"]["set"]["not_matched"]) == ("llama-server", {})


def test_recurrent_layers_reuse_a_chats_history_and_a_shared_context(tmp_path, monkeypatch):
    """With a template that, like Qwen3.5's, drops from the history what it put before each reply."""
    layers = {"layer_types": ["conv", "full_attention"], "block_auto_adjust_ff_dim": False}
    template = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>{% endfor %}<|im_start|>assistant\nSo:"
    arm = {
        "model": f"gguf:{tiny.write_gguf(tiny.model(tmp_path / 'm', 'Lfm2', **layers), tmp_path / 'm.gguf')}",
        "template": template,
    }
    choices = Score(
        "The quick brown fox jumps over the lazy dog. " * 6, (" Yes it does", " No it never does", " Who is to say")
    )
    fed, forward = [], LlamaRuntime.forward
    monkeypatch.setattr(LlamaRuntime, "forward", lambda self, chunks: fed.extend(chunks) or forward(self, chunks))

    def work(out):
        fed.clear()
        texts = list(replies(arm, short_chats(2), out=out, max_tokens=3).text)
        with closing(backend(arm)) as local:
            return texts, ask(local, [choices])[0].logprobs, sum(len(chunk.tokens) for chunk in fed)

    texts, logprobs, read = work("reused")
    monkeypatch.setattr(LlamaRuntime, "bookmark", lambda self, slot: None)
    afresh = work("afresh")
    assert (texts, logprobs) == (afresh[0], pytest.approx(afresh[1], abs=0.05))
    assert read < afresh[2] / 3
