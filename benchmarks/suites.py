"""Likelihood tasks beside lm-eval's HFLM: python -m benchmarks.suites DATA"""

import json
import sys
from pathlib import Path

from benchmarks.common import peer, read_jsonl, run_study, show_ratio, work_in_scratch_folder, write_jsonl
from tests import tiny

BATCH_SIZES = (1, 4, 16)


def task(name, docs):
    files = {"train": write_jsonl(f"{name}-train.jsonl", docs[-3:]), "test": write_jsonl(f"{name}.jsonl", docs[:-3])}
    config = {
        "task": name,
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": files},
        "test_split": "test",
        "fewshot_split": "train",
        "fewshot_config": {"sampler": "first_n"},
        "output_type": "multiple_choice",
        "doc_to_text": "Question: {{question}}\nAnswer:",
        "doc_to_choice": "choices",
        "doc_to_target": "answer",
        "metric_list": [{"metric": "acc"}],
    }
    Path(f"{name}.yaml").write_text(json.dumps(config))
    return f"{name}.yaml"


def arc(path):
    return [
        {
            "question": row["instruction"],
            "choices": [row[f"option_{c}"] for c in "abcd"],
            "answer": "ABCD".index(row["answer"]),
        }
        for row in json.loads(path.read_bytes())
        if row["answer"] in "ABCD" and all(row.get(f"option_{c}") for c in "abcd")
    ]


def main(data):
    folder = tiny.download()
    grammar = [
        {"question": row["input"][1]["content"], "choices": ["Y", "N"], "answer": "YN".index(row["ideal"])}
        for row in read_jsonl(data / "tasks/welsh-grammar.jsonl")
    ]
    for work, path, shots, limit, target, sizes in (
        ("Nepali ARC, sentence choices", task("ne", arc(data / "tasks/arc-ne.json")), 0, 24, 2, BATCH_SIZES),
        ("Armenian ARC, fixed 3-shot", task("hy", arc(data / "tasks/arc-hy.json")), 3, 12, 5, BATCH_SIZES[:2]),
        ("Welsh grammar, letter choices", task("cy", grammar), 0, 297, 1, (16, 64)),
    ):
        suites = {"tasks": path, "num_fewshot": shots, "limit": limit}
        ours, out = run_study({"arms": {"m": {"model": f"hf:{folder}", "dtype": "float32"}}, "suites": suites})
        runs = {size: peer("lm_eval_score", folder, path, shots, limit, size) for size in sizes}
        theirs = min(runs.values(), key=lambda run: run.seconds)
        show_ratio(f"{work}, {limit} items", ours, theirs, target)
        found = [
            value
            for row in read_jsonl(out / "results/store.jsonl")
            for value in row.get("result", {}).get("logprobs", ())
        ]
        accuracy, expected = theirs.json
        gap = max(min(abs(one - other) for other in found) for one in expected)
        print(
            f"  accuracy {ours.json['suites'][Path(path).stem]['m']['acc']['mean']:.4f} and {accuracy:.4f}; largest gap {gap:.1e}"
        )
        print("  lm-eval by batch size:", {size: str(run) for size, run in runs.items()})


if __name__ == "__main__":
    data = Path(sys.argv[1]).resolve()
    with work_in_scratch_folder():
        main(data)
