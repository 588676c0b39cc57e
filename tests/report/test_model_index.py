from pathlib import Path

import pytest
import yaml

from evalkit.errors import InputError
from evalkit.report.model_index import OURS, with_results

THEIRS = (
    "  - task: {type: x}  # theirs\n    dataset: {name: d, type: d}\n    metrics:\n    - {type: acc, value: 1.10}\n"
)
THEIRS_READ = yaml.safe_load(THEIRS)
FLOW = "{task: {type: x},   dataset: {name: d, type: d}, metrics: [{type: acc, value: 1.10}]}"


def ours(*names):
    metrics = [{"type": "task", "value": 4}]
    return [{"dataset": {"name": name, "type": name, "config": OURS}, "metrics": [*metrics]} for name in names]


def edit(source, name, results, newline="\n"):
    return with_results(source, name, results, newline, Path("README.md"))


def by_name(source):
    return {model["name"]: model.get("results") for model in yaml.safe_load(source)["model-index"]}


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("source", "left"),
    [
        ("", {}),
        ("language: no  # Norwegian\n", {}),
        ("model-index:\nlicense: mit\n", {}),
        ("model-index: []\n", {}),
        ("model-index:\n- name: v4\n", {}),
        ("model-index: [{name: v4}]\n", {}),
        ("model-index:\n- name: mine\n  results: []\nlicense: mit\n", {"mine": []}),
        ("model-index:\n  - name: v4\n    source: mine\n    results: []\n", {"v4": []}),
        (f"model-index:\n- name: v4\n  results:\n{THEIRS}# kept\nlicense: mit\n", {"v4": THEIRS_READ}),
        (f"model-index:\n- name: rival\n  results:\n{THEIRS}", {"rival": THEIRS_READ}),
        (f"model-index: [{{name: v4, results: [{FLOW}]}}]\n", {"v4": THEIRS_READ}),
        (f"model-index:\n- {{name: rival, results: [{FLOW}]}}\n", {"rival": THEIRS_READ}),
    ],
)
def test_our_results_move_to_the_name_given_and_no_others_do(source, left, newline):
    source = source.replace("\n", newline)
    first = edit(source, "v4", ours("old", "older"), newline)
    assert by_name(first)["v4"][-2:] == ours("old", "older")
    second = edit(first, "v5", ours("chat", "single"), newline)
    assert by_name(second) == left | {"v5": ours("chat", "single")}
    for kept in (THEIRS.replace("\n", newline), FLOW, "# kept", "language: no  # Norwegian", "license: mit"):
        assert second.count(kept) == source.count(kept)
    assert second.count("\n") == second.count(newline)
    assert edit(second, "v5", ours("chat", "single"), newline) == second


def test_results_left_under_several_names_are_gathered():
    source = yaml.safe_dump({"model-index": [{"name": name, "results": ours(name)} for name in ("v3", "v5", "v4")]})
    assert by_name(edit(source, "v5", ours("new"))) == {"v5": ours("new")}


@pytest.mark.parametrize("source", ["", "license: mit\n", f"model-index:\n- name: v4\n  results:\n{THEIRS}"])
@pytest.mark.parametrize("name", ["v4", "v5"])
def test_with_no_results_the_card_is_as_it_was_before_ours(source, name):
    assert edit(edit(source, "v4", ours("old")), name, []) == source


def test_a_comment_in_an_entry_of_ours_outlives_it():
    source = edit("", "v4", ours("old")).replace("  results:\n", "  # Checked in May.\n  results:\n")
    assert "# Checked in May.\n" in edit(source, "v5", ours("new"))


@pytest.mark.parametrize("source", ["model-index: mine\n", "model-index:\n- mine\n", "model-index: {name: v4}\n"])
@pytest.mark.parametrize("results", [[], ours("new")])
def test_an_index_of_another_shape_is_refused(source, results):
    with pytest.raises(InputError, match="cannot be edited safely"):
        edit(source, "v4", results)
