import pytest

from evalkit.errors import InputError
from evalkit.suites import lm_eval_tasks
from evalkit.suites.auto import tasks_for
from tests.conftest import cli, cli_json, questions, write
from tests.suites.tasks import task


def test_tasks_are_those_of_the_language_and_its_script():
    assert tasks_for("hy") == ["belebele_hye_Armn", "multiblimp_hye", "global_piqa_nonparallel_cloze_hye_armn"]
    assert all(lm_eval_tasks._folders_defining([name]) for name in tasks_for("hy"))
    assert tasks_for("ne-Latn") == ["belebele_npi_Latn"]
    assert tasks_for("ku") == ["multiblimp_kmr"]
    with pytest.raises(InputError, match="no task in Cornish"):
        tasks_for("kw")


def test_auto_follows_the_prompts_and_not_the_english_set(llama, monkeypatch):
    # A named task's data is on the hub, so a local task of the same name stands in.
    load = lm_eval_tasks.load
    monkeypatch.setattr(lm_eval_tasks, "load", lambda name, folder: load(task(name=name), folder))
    study = {"arms": {"a": f"hf:{llama}"}, "suites": {"tasks": "auto", "limit": 2}}
    assert "Add 'lang'" in cli("run", write("study.yaml", study), status=2).stderr
    brief = {"limit": 1, "settings": {"max_tokens": 2}}
    sets = {"english": {"prompts": "en/single", **brief}, "own": {"prompts": questions(1, lang="ti"), **brief}}
    assert "belebele_tir_Ethi" in str(cli_json("run", write("study.yaml", study | {"sets": sets}))["suites"])
    cli("report", "study.yaml")
