"""A real local Ray cluster. Left alone it probes outside addresses, so it runs where there is only loopback."""

import json
import os
import subprocess
import sys
from collections import Counter

import pytest

from tests.conftest import cli, program, read, rows, write

pytestmark = pytest.mark.slow

# The first worker to start on a second shard is killed.
LOADER = """
import os, signal, transformers
from evalkit.models.local.backend import Local

def load(path, **options):
    with open({log!r}, "a") as log:
        print(os.getpid(), file=log)
    if os.environ.get("KILL_ONE"):
        serve = Local.serve
        def dying(self, feed):
            if not os.path.exists({log!r} + ".killed"):
                open({log!r} + ".killed", "w").close()
                os.kill(os.getpid(), signal.SIGKILL)
            return serve(self, feed)
        Local.serve = dying
    return transformers.AutoModelForCausalLM.from_pretrained(path, **options)
"""


def isolated(*arguments, **variables):
    prefix = [
        program("unshare"),
        "--net",
        "--map-root-user",
        "sh",
        "-c",
        f'{program("ip")} link set lo up && exec "$@"',
        "-",
    ]
    if subprocess.run([*prefix, "true"], capture_output=True).returncode:
        pytest.skip("no network namespace can be made here")
    environment = os.environ | {"RAY_USAGE_STATS_ENABLED": "0", "HF_HUB_OFFLINE": "1"} | variables
    command = [*prefix, sys.executable, "-m", "evalkit", *arguments, "--ray", "local"]
    done = subprocess.run(command, env=environment, capture_output=True, encoding="utf-8", timeout=400)
    assert done.returncode == 0, done.stderr
    return done


def test_ray_gives_the_same_outputs_even_when_a_worker_dies(llama, qwen, tmp_path):
    write("mine.py", LOADER.format(log=str(tmp_path / "loads")))
    arms = {path.name: {"model": f"hf:{path}", "dtype": "float32", "loader": "mine.py:load"} for path in (llama, qwen)}
    short = {"max_tokens": 4}
    sets = {
        "single": {"prompts": "cy/single", "limit": 60, "settings": short},
        "chat": {"prompts": "en/chat", "limit": 1, "settings": short},
    }
    cli("run", write("s.yaml", {"arms": arms, "sets": sets}), "--out", "here")
    write("loads", "")
    assert "worker died" in isolated("run", "s.yaml", KILL_ONE="1").stderr
    assert read("results/s/outputs.jsonl") == read("here/results/s/outputs.jsonl")
    assert Counter(Counter(row["key"] for row in rows("results/store.jsonl") if "key" in row).values()) == {
        1: 2 * (74 + 60)
    }
    assert len(set(read("loads").split())) >= 2


def test_ray_spreads_the_files_of_an_overlap_scan():
    for number in range(3):
        write(f"corpus/{number}.txt", f"dim byd\nun dau tri {number}\n")
    arguments = ("overlap", "corpus", "--against", str(write("items.txt", "un dau tri 2\n")), "--json")
    found = json.loads(isolated(*arguments).stdout)
    assert found == json.loads(cli(*arguments).stdout) and found["results"][0]["items"] == 1
