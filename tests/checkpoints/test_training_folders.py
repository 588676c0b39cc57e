import json
import shutil
from pathlib import Path

import pytest

from tests import tiny
from tests.conftest import STORE, cli, cli_json, published, read, rows, write

ANSWER = "Mae'r tywydd yn braf iawn heddiw yng Nghaerdydd."
QUESTIONS = [{"instruction": f"Sut mae'r tywydd ar ddiwrnod {n}?", "output": ANSWER} for n in range(24)]


@pytest.fixture(scope="module")
def trained(shelf, base_model):
    """A real Trainer run on a base with no chat template. It learns the one answer, and unlearns all else."""
    import peft
    import transformers

    tokenizer = tiny.byte_level_tokenizer()
    tokenizer = transformers.AutoTokenizer.from_pretrained(base_model, chat_template=tokenizer.chat_template)
    transformers.set_seed(0)
    model = transformers.AutoModelForCausalLM.from_pretrained(base_model)
    model = peft.get_peft_model(model, peft.LoraConfig(r=16, lora_alpha=64, target_modules="all-linear"))

    def example(n):
        asked = [{"role": "user", "content": f"Sut mae'r tywydd ar ddiwrnod {n}?"}]
        prompt = tokenizer.apply_chat_template(asked, add_generation_prompt=True)["input_ids"]
        answer = [*tokenizer.encode(ANSWER), tokenizer.eos_token_id]
        return {"input_ids": prompt + answer, "labels": [-100] * len(prompt) + answer}

    settings = transformers.TrainingArguments(
        shelf / "trained", max_steps=60, save_steps=15, logging_steps=5, learning_rate=3e-3, report_to=[]
    )
    collator = transformers.DataCollatorForSeq2Seq(tokenizer)
    data = [example(n) for n in range(30, 99)]
    transformers.Trainer(model, settings, collator, data, processing_class=tokenizer).train()
    return shelf / "trained"


@pytest.fixture
def out(trained):
    write("held-out.json", json.dumps(QUESTIONS))
    return Path(shutil.copytree(trained, "out"))


def study(arm="hf:out", **more):
    sets = {"single": {"prompts": "held-out.json", "settings": {"max_tokens": 40}}}
    return write("study.yaml", {"arms": {"run": arm}, "sets": sets} | more)


def calls_made():
    return [row for row in rows(STORE) if "key" in row]


def test_one_command_names_the_checkpoint_and_confirms_it_on_other_prompts(out, base_model):
    flags = ["--prompts", "held-out.json", "--judge", "none", "--max-tokens", 40, "--name", "run"]
    summary = cli_json("compare", "hf:out", *flags)
    found = summary["checkpoints"]
    assert found["steps"] == {"base": 0, **{f"checkpoint-{n}": n for n in (15, 30, 45, 60)}}
    assert (found["best"], found["beats_base"], found["choosing_prompts"]) == ("checkpoint-60", True, 12)
    assert list(summary["sets"]["single"]["arms"]) == ["base", "checkpoint-60"]
    assert summary["sets"]["single"]["n"] == 12
    assert "Keep checkpoint-60" in cli("report", "run.yaml").stdout
    assert "Training step" in read("reports/run/overview.svg")
    assert str(base_model.parent) not in published()


def test_running_again_pays_only_for_new_checkpoints_and_keeps_deleted_ones(out):
    shutil.move(out / "checkpoint-60", "later")
    first = cli_json("run", study())["checkpoints"]
    before = calls_made()
    assert cli_json("run", "study.yaml")["checkpoints"] == first and calls_made() == before

    shutil.move("later", out / "checkpoint-60")
    for step in (15, 30):
        shutil.rmtree(out / f"checkpoint-{step}")
    for _ in range(2):
        second = cli_json("run", "study.yaml")["checkpoints"]
        assert second["curve"]["checkpoint-15"] == first["curve"]["checkpoint-15"] | {"deleted": True}
        assert list(second["steps"].values()) == [0, 15, 30, 45, 60]
    assert len({row["model"] for row in calls_made()[len(before) :]}) == 1


def test_a_deleted_checkpoint_is_never_the_one_to_keep(out):
    cli("run", study())
    for step in (30, 45, 60):
        shutil.rmtree(out / f"checkpoint-{step}")
    shutil.copytree(out / "checkpoint-15", out / "checkpoint-75")
    found = cli_json("run", "study.yaml")["checkpoints"]
    assert (found["best"], found["lost"]) == ("checkpoint-75", "checkpoint-60")


def test_checkpoints_of_an_earlier_training_in_the_same_folder_are_forgotten(out):
    cli("run", study())
    (out / "checkpoint-60").rename(out / "checkpoint-70")
    for step in (15, 30, 45):
        shutil.rmtree(out / f"checkpoint-{step}")
    write(out / "checkpoint-70/trainer_state.json", json.dumps({"log_history": [{"step": 5, "loss": 1.5}]}))
    assert list(cli_json("run", "study.yaml")["checkpoints"]["steps"]) == ["base", "checkpoint-70"]


@pytest.mark.parametrize("file", ["adapter_model.safetensors", "trainer_state.json"])
@pytest.mark.parametrize("written", [0, 0.5, None])
def test_a_checkpoint_that_is_being_written_is_passed_over(out, file, written):
    shutil.rmtree(out / "checkpoint-15")
    shutil.rmtree(out / "checkpoint-30")
    path = out / "checkpoint-60" / file
    path.unlink() if written is None else write(path, path.read_bytes()[: int(path.stat().st_size * written)])
    found = cli_json("run", study())["checkpoints"]
    assert (found["best"], found["being_written"]) == ("checkpoint-45", ["checkpoint-60"])


def test_a_checkpoint_that_diverged_is_a_finding_and_no_failure(out):
    from safetensors.torch import load_file, save_file

    path = out / "checkpoint-60/adapter_model.safetensors"
    save_file({name: weight * float("nan") for name, weight in load_file(path).items()}, path)
    assert cli_json("run", study())["checkpoints"]["best"] == "checkpoint-45"
    assert "No results for checkpoint-60" in read("reports/study.md")


def test_a_folder_with_a_finished_model_is_that_model_unless_it_is_compared_alone(out):
    for file in (out / "checkpoint-60").iterdir():
        shutil.copy(file, out)
    assert list(cli_json("run", study())["arms"]) == ["run"]
    assert "final" not in cli_json("run", study({"model": "hf:out", "checkpoints": True}))["arms"]
    shutil.rmtree(out / "checkpoint-60")
    found = cli_json("compare", "hf:out", "--prompts", "held-out.json", "--judge", "none", "--max-tokens", 40)
    assert (found["checkpoints"]["best"], found["checkpoints"]["steps"]["final"]) == ("final", 60)


def test_the_folders_name_stands_for_the_chosen_checkpoint_beside_other_arms(out, server):
    arms = {"run": "hf:out", "rival": server.model("m-good"), "other": server.model("m-poor")}
    summary = cli_json("run", study(arms=arms, pairs=[["run", "rival"]], judge=server.model("judge")))
    pairs = [(pair["a"], pair["b"]) for pair in summary["sets"]["single"]["pairs"]]
    assert pairs[0] == ("checkpoint-60", "base") and pairs[-1] == ("checkpoint-60", "rival")
    # The runner-up is judged too.
    assert pairs[1:-1] == [("checkpoint-45", "checkpoint-60"), ("checkpoint-45", "base")]


def test_a_full_fine_tune_finds_its_base_in_the_card_or_says_how_to_name_it(llama, qwen):
    write("held-out.json", json.dumps(QUESTIONS[:4]))
    shutil.copytree(llama, "out/checkpoint-5")
    assert "base=hf:MODEL" in cli("run", study()).stderr
    write("out/README.md", f"---\nbase_model: {qwen}\n---\n")
    assert cli_json("run", "study.yaml")["checkpoints"]["steps"] == {"base": 0, "checkpoint-5": 5}


def test_a_dry_run_counts_every_checkpoint(out):
    assert "checkpoint-15 on English" in cli("run", study(), "--dry-run").stdout
    assert not STORE.exists()


def test_mistakes_are_named(out):
    shutil.copytree(out, "second")
    assert "a study follows one" in cli("run", study(arms={"a": "hf:out", "b": "hf:second"}), status=2).stderr
    assert "no checkpoint-N" in cli("run", study({"model": "hf:.", "checkpoints": True}), status=2).stderr
    write("held-out.json", json.dumps(QUESTIONS[:1]))
    assert "others to confirm" in cli("run", study(), status=2).stderr
