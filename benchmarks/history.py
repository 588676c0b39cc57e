"""A small study in a store of many past ones, against a new store: python -m benchmarks.history [PAST_STUDIES]"""

import json
import re
import shutil
import sys
from pathlib import Path
from statistics import median

from benchmarks.common import evalkit, read_jsonl, run_study, work_in_scratch_folder
from evalkit.store.lines import line_for, stamp_of
from tests.loopback import Server

STORE = "results/store.jsonl"
PAST_PROMPTS, VOTES = 110, 100
COMMANDS = {
    "run": ("run", "small.yaml"),
    "--dry-run": ("run", "small.yaml", "--dry-run"),
    "report": ("report", "small"),
    "card": ("card", "small", "README.md"),
    "review": ("review", "small"),
    "publish": ("publish", "small", "eval"),
}


def study(server, name, questions):
    Path("prompts.txt").write_text("".join(f"{question}\n" for question in questions))
    arms = {arm: server.model(arm) for arm in ("m-good", "m-poor", "m-other")}
    sets = {"set": {"prompts": "prompts.txt", "lang": "en"}}
    return {"name": name, "arms": arms, "judge": server.model("judge"), "sets": sets}


def past_study(records, number):
    """The lines of a real study under new keys, with a finished batch and a file of votes."""
    used = {}
    for record in records:
        if "key" in record:
            key = f"{number:04x}{record['key'][4:]}"
            yield (line := line_for(record | {"key": key}))
            used[key], model = stamp_of(line), record["model"]
        elif record["type"] == "run":
            run = json.loads(re.sub(r'"[0-9a-f]{4}([0-9a-f]{28}")', rf'"{number:04x}\1', json.dumps(record["value"])))
            run["used"], run["study"]["spec"]["name"] = used, f"past-{number}"
            yield line_for({"type": "run", "name": f"past-{number}", "value": run})
        elif number == 0:
            yield line_for(record)
    for keys in (list(used), []):
        yield line_for({"type": "batch", "name": f"batch-{number}", "value": {"model": model, "keys": keys}})
    votes = [{"pair": key, "winner": "A", "time": 10**12 + n} for n, key in enumerate(list(used)[:VOTES])]
    yield line_for({"type": "votes", "name": f"file-{number}", "value": {"reviewer": "R", "votes": votes, "time": 1}})


def build(server, count):
    _, out = run_study(study(server, "past", (f"Tell me about topic {n}." for n in range(PAST_PROMPTS))))
    records = [{name: part for name, part in row.items() if name != "crc"} for row in read_jsonl(out / STORE)]
    (path := Path("old") / STORE).parent.mkdir(parents=True)
    with path.open("wb") as file:
        for number in range(count):
            file.writelines(past_study(records, number))
    print(f"{count} past studies of {len(records)} lines each: {path.stat().st_size >> 20} MB")
    print(f"The first command, which makes the index: {evalkit('report', 'past-0', '--out', 'old')}")


def compare(server):
    measured = {(name, out): [] for name in COMMANDS for out in ("new", "old")}
    for attempt in range(3):
        shutil.rmtree("new", ignore_errors=True)
        small = study(server, "small", (f"What of thing {n}, take {attempt}?" for n in range(3)))
        Path("small.yaml").write_text(json.dumps(small))
        for (name, out), runs in measured.items():
            Path("README.md").write_text("# A model\n")
            runs.append(evalkit(*COMMANDS[name], "--out", out))
    for name in COMMANDS:
        said = []
        for field, unit in (("seconds", "s"), ("cpu", "s CPU"), ("megabytes", "MB")):
            old, new = (median(getattr(run, field) for run in measured[name, out]) for out in ("old", "new"))
            said.append(f"{old:.2f} {unit} against {new:.2f} ({old / new:.2f}x)")
        print(f"{name}: {'; '.join(said)}; target 1.3x")


if __name__ == "__main__":
    with work_in_scratch_folder(), Server() as running:
        build(running, int(sys.argv[1]) if sys.argv[1:] else 300)
        compare(running)
