"""Small lm-eval tasks with local data."""

from tests.conftest import write

CHOICES = [["Caerdydd", "Caernarfon", "Caer"], ["mae hi'n braf", "mae hi'n oer iawn", "na"], ["A", "B", "C"]]


SHAPES = {
    "choice": {},
    "empty": {"doc_to_text": "", "target_delimiter": ""},
    "rolling": {
        "output_type": "loglikelihood_rolling",
        "doc_to_text": "",
        "doc_to_target": "{{question * 12}}",
        "doc_to_choice": None,
        "metric_list": [{"metric": "bits_per_byte"}],
    },
    "written": {
        "output_type": "generate_until",
        "doc_to_target": "{{choices[0]}}",
        "doc_to_choice": None,
        "generation_kwargs": {"until": ["e"], "max_gen_toks": 6},
        "metric_list": [{"metric": "exact_match"}],
    },
}


def task(shape="choice", name="mine", size=9):
    docs = [{"question": f"Beth yw rhif {n}?", "choices": CHOICES[n % 3], "answer": n % 2} for n in range(size)]
    config = {
        "task": name,
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": str(write(f"tasks/{name}.jsonl", docs))}},
        "test_split": "test",
        "output_type": "multiple_choice",
        "doc_to_text": "Q: {{question}}\nA:",
        "doc_to_choice": "choices",
        "doc_to_target": "answer",
        "metric_list": [{"metric": "acc"}, {"metric": "acc_norm"}],
    } | SHAPES[shape]
    return str(write(f"tasks/{name}.yaml", {key: value for key, value in config.items() if value is not None}))
