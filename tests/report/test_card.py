import pytest
import yaml

from tests import scripted
from tests.conftest import cli, read, served_study, write

THEIRS = "  - task: {type: x}  # theirs\n    dataset:\n      name: d\n      type: d\n    metrics:\n    - {type: acc, value: 1.10}\n"


@pytest.mark.parametrize(
    "front",
    [
        None,
        "language: no  # Norwegian\n",
        "model-index:\n- name: mine\n  results: []\nlicense: mit\n",
        f"model-index:\n- name: mine\n  results:\n{THEIRS}# kept\n- name: other\n  results: []\nlicense: mit\n",
        "model-index: [{name: mine, results: [{task: {type: x}}]}]\n",
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_card_keeps_every_other_byte(server, front, newline):
    served_study(server, count=20)
    cli("run", "study.yaml")
    body = "# Fy model  \n\n<!-- evalkit:start -->\nold\n<!-- evalkit:end -->\n\n---\nDiolch, dŵr"
    before = (f"---\n{front}---\n{body}" if front else body).replace("\n", newline)
    path = write("README.md", before)
    cli("card", "study.yaml", path)
    cli("card", "study.yaml", path, "--arm", "m-good")
    once = path.read_bytes().decode()
    cli("card", "study.yaml", path, "--arm", "m-good")
    assert path.read_bytes().decode() == once

    remaining = iter(once)
    assert all(letter in remaining for letter in before.replace("old", ""))
    assert once.endswith(before.partition("old")[2]) and once.count("\n") == once.count(newline)
    results = yaml.safe_load(once.split(f"---{newline}")[1])["model-index"][-1]["results"]
    assert {"type": "task", "name": "task", "value": 5} in results[-1]["metrics"]
    assert len(results) == 1


def test_the_hub_reads_the_metadata_and_an_untrusted_judge_is_left_out(server):
    from huggingface_hub import ModelCard

    server.judge = scripted.always_longer
    served_study(server, count=40)
    cli("run", "study.yaml")
    cli("card", "study.yaml", "README.md")
    assert {result.metric_name for result in ModelCard.load("README.md").data.eval_results} == {
        "collapses_rate (m-good)",
        "collapses_rate (m-poor)",
    }
    assert "failed its exam" in read("README.md") and not any(
        word in read("README.md") for word in ("Fluency", "Win rate")
    )


@pytest.mark.parametrize(
    "card", ["<!-- evalkit:start -->\nMy own words.\n", "---\ntags: [\n---\n", "---\rlicense: mit\r---\r"]
)
def test_a_card_that_cannot_be_edited_safely_is_left_alone(server, card):
    served_study(server, judge=None)
    cli("run", "study.yaml")
    cli("card", "study.yaml", path := write("README.md", card), status=2)
    assert path.read_bytes().decode() == card


@pytest.mark.parametrize("metadata", ["license mit", "model-index:\n- my-model"])
def test_a_card_with_odd_metadata_is_left_as_it_is(server, metadata):
    served_study(server, judge=None, count=2)
    cli("run", "study.yaml")
    write("README.md", card := f"---\n{metadata}\n---\n")
    assert "metadata is invalid" in cli("card", "study.yaml", "README.md", status=2).stderr
    assert read("README.md") == card
