"""What a user would write instead. Each prints its result as JSON."""

import asyncio
import contextlib
import json
import sys
from pathlib import Path


def bare_openai(url, prompts, concurrency):
    from openai import AsyncOpenAI

    async def main():
        client, slots = AsyncOpenAI(base_url=url, api_key="none"), asyncio.Semaphore(concurrency)

        async def ask(prompt):
            async with slots:
                return await client.chat.completions.create(model="m", messages=[{"role": "user", "content": prompt}])

        return await asyncio.gather(*map(ask, Path(prompts).read_text().splitlines()))

    return len(asyncio.run(main()))


def inspect_ai(url, prompts, concurrency):
    import inspect_ai
    from inspect_ai.dataset import Sample

    task = inspect_ai.Task(dataset=[Sample(line) for line in Path(prompts).read_text().splitlines()])
    options = {"model_base_url": url, "model_args": {"api_key": "none"}, "max_connections": concurrency}
    (log,) = inspect_ai.eval(task, model="openai-api/loopback/m", display="none", **options)
    assert log.status == "success" and not any(sample.error for sample in log.samples)
    return len(log.samples)


def _conversations(path):
    return [json.loads(line)["turns"] for line in Path(path).read_bytes().splitlines()]


def llama_loop(model, prompts, max_tokens, threads):
    from llama_cpp import Llama

    llama = Llama(model, n_ctx=1024, n_threads=threads, n_threads_batch=threads, verbose=False)
    asked = ([{"role": "user", "content": prompt}] for (prompt,) in _conversations(prompts))
    replies = (llama.create_chat_completion(messages, temperature=0, max_tokens=max_tokens) for messages in asked)
    return [reply["choices"][0]["message"]["content"] for reply in replies]


def generate_loop(folder, prompts, max_tokens, dtype, device):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(folder)
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=dtype).to(device)
    replies = []
    for (prompt,) in _conversations(prompts):
        messages = [{"role": "user", "content": prompt}]
        inputs = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt").to(device)
        tokens = model.generate(**inputs, max_new_tokens=max_tokens, do_sample=False)[0, inputs.input_ids.shape[1] :]
        replies.append(tokenizer.decode(tokens, skip_special_tokens=True))
    return replies


def generate_batch(folder, prompts, max_tokens):
    """All prompts in one batch, and for conversations one batch a turn."""
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(folder, padding_side="left")
    model = AutoModelForCausalLM.from_pretrained(folder, dtype="float32")

    def answer(histories):
        inputs = tokenizer.apply_chat_template(histories, add_generation_prompt=True, padding=True, return_tensors="pt")
        tokens = model.generate(**inputs, max_new_tokens=max_tokens, do_sample=False)[:, inputs.input_ids.shape[1] :]
        return tokenizer.batch_decode(tokens, skip_special_tokens=True)

    return _converse(_conversations(prompts), answer)


def rank_adapters(folder, prompts, max_tokens, batch):
    """Loads and merges each checkpoint, generates in batches, and gives each one's mean chrF."""
    from peft import AutoPeftModelForCausalLM
    from sacrebleu import sentence_chrf
    from transformers import AutoTokenizer

    rows, scores = json.loads(Path(prompts).read_bytes()), {}
    for path in Path(folder).glob("checkpoint-*"):
        tokenizer = AutoTokenizer.from_pretrained(path, padding_side="left")
        model = AutoPeftModelForCausalLM.from_pretrained(path, dtype="float32").merge_and_unload()
        replies = []
        for start in range(0, len(rows), batch):
            asked = [[{"role": "user", "content": row["instruction"]}] for row in rows[start : start + batch]]
            inputs = tokenizer.apply_chat_template(asked, add_generation_prompt=True, padding=True, return_tensors="pt")
            tokens = model.generate(**inputs, max_new_tokens=max_tokens, do_sample=False)
            replies += tokenizer.batch_decode(tokens[:, inputs.input_ids.shape[1] :], skip_special_tokens=True)
        total = sum(sentence_chrf(reply, [row["output"]]).score for reply, row in zip(replies, rows, strict=True))
        scores[path.name] = round(total / len(rows), 1)
    return scores


def _converse(scripts, answer):
    histories = [[] for _ in scripts]
    for turns in zip(*scripts, strict=True):
        for history, turn in zip(histories, turns, strict=True):
            history.append({"role": "user", "content": turn})
        for history, reply in zip(histories, answer(histories), strict=True):
            history.append({"role": "assistant", "content": reply})
    return [message["content"] for history in histories for message in history[1::2]]


def llama_server(program, model, prompts, max_tokens, slots, threads):
    """With its own defaults otherwise, flash attention included, and a client for each slot."""
    import socket
    import subprocess
    import time
    from concurrent.futures import ThreadPoolExecutor
    from urllib.request import Request, urlopen

    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    scripts, url = _conversations(prompts), f"http://127.0.0.1:{port}"

    def answer(histories):
        body = json.dumps({"messages": histories[0], "temperature": 0, "max_tokens": max_tokens}).encode()
        with urlopen(Request(f"{url}/v1/chat/completions", body, {"content-type": "application/json"})) as response:
            return [json.load(response)["choices"][0]["message"]["content"]]

    context = slots * (512 if len(scripts[0]) == 1 else 1536)
    command = map(str, [program, "-m", model, "--port", port, "-np", slots, "-c", context, "-t", threads])
    with subprocess.Popen(list(command), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:
                with contextlib.suppress(OSError), urlopen(f"{url}/health"):
                    break
                time.sleep(0.02)
            with ThreadPoolExecutor(slots) as clients:
                return [reply for chat in clients.map(lambda s: _converse([s], answer), scripts) for reply in chat]
        finally:
            server.kill()


def lm_eval_generate(folder, prompts, max_tokens, dtype, device, batch_size):
    from lm_eval.api.instance import Instance
    from lm_eval.models.huggingface import HFLM

    model = HFLM(folder, device=device, dtype=dtype, batch_size=batch_size)
    options = {"max_gen_toks": max_tokens, "do_sample": False}

    def answer(histories):
        prompts = map(model.apply_chat_template, histories)
        return model.generate_until([Instance("generate_until", {}, (prompt, options), 0) for prompt in prompts])

    return _converse(_conversations(prompts), answer)


def lm_eval_score(folder, task, shots, limit, batch_size):
    import lm_eval
    from lm_eval.models.huggingface import HFLM
    from lm_eval.tasks import TaskManager

    model = HFLM(folder, device="cpu", dtype="float32", batch_size=batch_size)
    manager = TaskManager(include_defaults=False)
    found = lm_eval.simple_evaluate(
        model, tasks=[task], num_fewshot=shots, limit=limit, task_manager=manager, bootstrap_iters=0
    )
    (samples,), (results,) = found["samples"].values(), found["results"].values()
    return results["acc,none"], [logprob for sample in samples for logprob, _ in sample["filtered_resps"]]


def janitor(corpus, items):
    from lm_eval.decontamination.janitor import Janitor

    cleaner = Janitor()
    for (item,) in _conversations(items):
        cleaner.register_contaminant_python(item)
    with Path(corpus).open(encoding="utf-8") as lines:
        return sum(cleaner.clean_python(text := json.loads(line)["text"]) != [text] for line in lines)


if __name__ == "__main__":
    with contextlib.redirect_stdout(sys.stderr):
        result = globals()[sys.argv[1]](*json.loads(sys.argv[2]))
    print(json.dumps(result))
