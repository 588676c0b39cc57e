"""Small studies of one local model."""

from pathlib import Path

import evalkit
from evalkit.calls import Call
from evalkit.models import registry
from evalkit.models.base import Feed, Workspace
from tests.conftest import write

SAMPLED = {"temperature": 0.8, "top_p": 0.9, "min_p": 0.05, "repeat_penalty": 1.05, "seed": 1}


def study(arm, prompts="cy/single", limit=6, top=None, **settings):
    entry = {"prompts": prompts, "limit": limit, "settings": {"max_tokens": 8} | settings}
    return {"name": "s", "arms": {"m": arm}, "sets": {"set": entry}} | (top or {})


def replies(*arguments, out=".", **settings):
    results = evalkit.run(study(*arguments, **settings), out)
    assert results.complete
    return results.outputs


def backend(written):
    return registry.create(registry.parse(written), Workspace(Path(), Path()))


def fp32(folder, **options):
    return {"model": f"hf:{folder}", "dtype": "float32", **options}


def short_chats(count):
    return str(write("chat.jsonl", [{"turns": [f"Say {n} and {turn}." for turn in range(14)]} for n in range(count)]))


def ask(local, requests):
    feed = Feed("")
    feed.waiting.extend(Call(str(number), request) for number, request in enumerate(requests))
    results = {int(call.key): result for call, result in local.serve(feed)}
    return [results[number] for number in range(len(requests))]
