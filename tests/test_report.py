"""The Markdown report, its plots, and model cards."""

from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from evalkit.render.markdown import Table
from evalkit.text import printable
from tests import scripted
from tests.conftest import cli, read, served_study, write

MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])
HOSTILE = "a | b <script>alert(1)</script> `c` ![x](y) <!-- evalkit:end -->\n# d \ufffd"


@settings(derandomize=True, database=None, max_examples=300)
@given(st.text(st.sampled_from("|\\`*_[]()<>&#!~$:@-+=.1 \n\t\x1bawŵ;")))
def test_any_text_stays_text_in_a_table(text):
    cells = [token for token in MARKDOWN.parse(Table(["h", "i"], [[text, "x"]]).markdown()) if token.type == "inline"]
    assert [child.type for child in cells[2].children] in ([], ["text"])
    assert ["".join(child.content for child in cell.children) for cell in cells[2:]] == [printable(text).strip(), "x"]


def test_hostile_names_replies_and_reasons_stay_text(server):
    server.arm = lambda model, messages: HOSTILE if "poor" in model else scripted.arm(model, messages)
    server.judge = lambda asked: scripted.sound_judge(asked) | {"reason": HOSTILE}
    study = served_study(server, count=20)
    write(
        "p.jsonl",
        [{"id": f"{HOSTILE}{n}", "prompt": f"{HOSTILE}{n}", "category": HOSTILE * (1 + n % 2)} for n in range(20)],
    )
    cli(
        "run",
        write(
            "study.yaml",
            study
            | {"arms": {HOSTILE: server.model("m-poor"), "b": server.model("m-good")}, "sets": {HOSTILE: "p.jsonl"}},
        ),
    )
    cli("card", "study.yaml", "README.md")
    for page in (read("reports/study.md"), read("README.md").split("\n---\n", 1)[1]):
        html = MARKDOWN.render(page)
        assert "&lt;script&gt;" in html and not any(tag in html for tag in ("<script", 'src="y"', "<code>c", "<h1>d"))
    assert "<script>alert" in "".join(ElementTree.parse("reports/study/differences-1.svg").getroot().itertext())
    assert "up to date" in cli("card", "study.yaml", "README.md").stderr


def test_the_report_has_every_table_of_a_model_card(server):
    sets = {"single": {"prompts": "cy/single", "limit": 24}, "chat": {"prompts": "cy/chat", "limit": 1}}
    served_study(server, arms=["m-good", "mixed", "claude-haiku-poor"], judge="claude-opus-5-6", sets=sets)
    cli("run", "study.yaml")
    report = read("reports/study.md")
    for expected in (
        "| Arm | n | In language | Fluency | Grammar | Task | Collapses |",
        "| Fluency | Grammar | Relevance | Conversational | Memory | Mean |",
        *("| Task by category |", "| Task by language |", "losses by category |", "losses by turn |", "Bradley-Terry"),
        *("descriptive only", "same family as claude-haiku-poor", "cannot be made greedy", "prompts:cy/single@1#"),
    ):
        assert expected in report
    assert [ElementTree.parse(path).getroot().tag[-3:] for path in Path("reports/study").glob("*.svg")] == ["svg"] * 3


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
    assert all(letter in remaining for letter in before.replace("old", "").replace(" []", ""))
    assert once.endswith(before.partition("old")[2]) and once.count("\n") == once.count(newline)
    results = yaml.safe_load(once.split(f"---{newline}")[1])["model-index"][0]["results"]
    assert {"type": "task", "name": "task", "value": 5} in results[-1]["metrics"]
    assert len(results) == 1 + ("type: x" in before)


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
    assert "failed basic checks" in read("README.md") and not any(
        word in read("README.md") for word in ("Fluency", "Win rate")
    )


@pytest.mark.parametrize("card", ["<!-- evalkit:start -->\nMy own words.\n", "---\ntags: [\n---\n"])
def test_a_card_that_cannot_be_edited_safely_is_left_alone(server, card):
    served_study(server, judge=None)
    cli("run", "study.yaml")
    cli("card", "study.yaml", write("README.md", card), status=2)
    assert read("README.md") == card


@pytest.mark.parametrize("metadata", ["license mit", "model-index:\n- my-model"])
def test_a_card_with_odd_metadata_is_left_as_it_is(server, metadata):
    served_study(server, judge=None, count=2)
    cli("run", "study.yaml")
    write("README.md", card := f"---\n{metadata}\n---\n")
    assert "metadata is invalid" in cli("card", "study.yaml", "README.md", status=2).stderr
    assert read("README.md") == card
