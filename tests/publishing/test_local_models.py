import json

import evalkit
from tests.checkpoints.test_training_folders import out, trained  # noqa: F401
from tests.conftest import cli, read, rows
from tests.publishing.folders import EVAL, all_text


def test_a_training_folder_is_published_and_its_best_checkpoint_is_an_arm(out, shelf):  # noqa: F811
    cli(
        "compare",
        f"hf:{out.resolve()}",
        "--prompts",
        "held-out.json",
        "--max-tokens",
        8,
        "--limit",
        16,
        "--name",
        "run",
    )
    cli("publish", "run", EVAL)
    assert "finalists" in cli("verify", EVAL).stdout
    assert str(shelf) not in all_text() and str(out.resolve().parent) not in all_text()
    assert rows(EVAL / "prompts-for-choosing.jsonl")
    best = json.loads(read(EVAL / "summary.json"))["checkpoints"]["best"]
    assert evalkit.compare({best: "file:eval"}, judge=None).complete


def test_a_model_in_memory_and_a_gate_are_published(llama, llama_gguf, shelf):
    import transformers

    pair = (
        transformers.AutoModelForCausalLM.from_pretrained(llama),
        transformers.AutoTokenizer.from_pretrained(llama),
    )
    compared = evalkit.compare({"tuned": pair}, ["Un?", "Dau?"], judge=None, max_tokens=4)
    gated = evalkit.gate(f"hf:{llama}", [f"gguf:{llama_gguf}"], limit=2, max_tokens=4)
    for results, folder in ((compared, "compared"), (gated, "gated")):
        assert evalkit.verify(evalkit.publish(results, folder)).differences == []
        assert str(shelf) not in all_text(folder)
