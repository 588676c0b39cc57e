"""The data sets here are local copies of the hub's layouts, in the hub's own cache. The prompts are made up."""

import json
from pathlib import Path

import pandas as pd
import pytest
import yaml

from evalkit.errors import InputError
from evalkit.study.hub import read_hub_prompts
from evalkit.study.public import AYA, AYA_REVISION, public_set
from tests.conftest import cli, cli_json, read, write


@pytest.fixture
def publish(monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)

    def publish(repo, name, rows):
        folder = tmp_path / "hub" / f"datasets--{repo.replace('/', '--')}"
        write(folder / "refs/main", AYA_REVISION)
        path = write(folder / "snapshots" / AYA_REVISION / name, rows)
        if path.suffix == ".parquet":
            pd.DataFrame(rows).to_parquet(path)

    return publish


def asked(source, lang=None):
    return [item.turns[0].prompt for item in read_hub_prompts(source, lang).items]


def test_the_test_split_comes_before_validation_and_training_is_read_only_by_name(publish):
    publish("me/set", "data/train-0.jsonl", [{"prompt": "train"}])
    publish("me/set", "latest.jsonl", [{"prompt": "latest"}])
    with pytest.raises(InputError, match="no test or validation file"):
        asked("hf:me/set")
    assert asked("hf:me/set/data/train-0.jsonl") == ["train"]
    publish("me/set", "data/validation.json", [{"prompt": "validation"}])
    assert asked("hf:me/set") == ["validation"]
    for shard in "01":
        publish("me/set", f"data/test-{shard}.parquet", [{"prompt": f"test {shard}"}])
    assert asked("hf:me/set") == ["test 0", "test 1"]


def test_rows_are_chosen_by_language_and_script(publish):
    varieties = ["arb Arab", "arb Latn", "ary Arab", "zho Hant", "zho Hans", "swh Latn", "als Latn", "ind Latn"]
    table = [{"id": 1, "prompt": name, "language": name[:3], "script": name[4:]} for name in varieties]
    publish("me/set", "test.parquet", table)
    for lang, name in {"ar": "arb Arab", "zh": "zho Hans", "sw": "swh Latn", "sq": "als Latn"}.items():
        assert asked("hf:me/set", lang) == [name]
    with pytest.raises(InputError, match="no prompts in Malay"):
        asked("hf:me/set", "ms")


def test_folders_are_never_mixed(publish):
    for name in ("yor_Latn", "hau_Latn"):
        publish("me/set", f"{name}/test.jsonl", [{"prompt": name}])
    assert asked("hf:me/set", "yo") == asked("hf:me/set/yor_Latn") == ["yor_Latn"]
    with pytest.raises(InputError, match="Name one"):
        asked("hf:me/set")


@pytest.mark.parametrize(("source", "message"), [("hf:set", "OWNER/DATASET"), ("hf:me/absent", "did not give")])
def test_a_wrong_name_is_explained(publish, source, message):
    with pytest.raises(InputError, match=message):
        asked(source)


def test_peoples_prompts_come_before_machine_translation():
    folders = [public_set(lang).folder for lang in ("yo", "hi", "sw")]
    assert folders == ["aya_human_annotated", "dolly_human_edited", "dolly_machine_translated"]
    assert public_set("ti") is None


def test_compare_takes_a_public_set_and_report_needs_no_hub(publish, server):
    table = [{"id": 1, "prompt": f"Ìbéèrè {code}", "language": code, "script": "Latn"} for code in ("yor", "tur")]
    publish(AYA, "aya_human_annotated/test-00000-of-00001.parquet", table)
    models = [json.dumps(server.model(name)) for name in ("m-good", "m-poor")]
    summary = cli_json("compare", *models, "--lang", "yo", "--judge", "none", "--name", "yo")
    assert {name: figures["n"] for name, figures in summary["sets"].items()} == {"single": 1, "english": 20}
    assert "written by people" in read("reports/yo.md")
    Path("hub").rename("gone")
    cli("report", "yo.yaml")
    cli("init", "--lang", "yo")
    assert yaml.safe_load(read("study.yaml"))["sets"]["single"]["prompts"] == public_set("yo").source


def test_rows_that_name_no_language_are_not_left_out_in_silence(publish, caplog):
    publish(
        "me/set", "test.jsonl", [{"prompt": f"in {name}", "language": name} for name in ("Welsh", "Wlesh", "", "en")]
    )
    assert asked("hf:me/set", "cy") == ["in Welsh"]
    assert "2 rows ('Wlesh', '')" in caplog.text
