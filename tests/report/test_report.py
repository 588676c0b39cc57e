from pathlib import Path
from xml.etree import ElementTree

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
    assert "<script>alert" in "".join(ElementTree.parse("reports/study/overview.svg").getroot().itertext())
    assert "up to date" in cli("card", "study.yaml", "README.md").stderr


def test_the_report_has_every_table_of_a_model_card(server):
    sets = {"single": {"prompts": "cy/single", "limit": 24}, "chat": {"prompts": "cy/chat", "limit": 1}}
    served_study(server, arms=["m-good", "mixed", "claude-haiku-poor"], judge="claude-opus-5-6", sets=sets)
    cli("run", "study.yaml")
    report = read("reports/study.md")
    for expected in (
        "| Arm | In language | Fluency | Grammar | Task | Collapses |",
        "| Fluency | Grammar | Relevance | Conversational | Memory | Mean |",
        *("| Task by category |", "| Task by language |", "losses by category |", "losses by turn |", "| Strength"),
        *("descriptive only", "same family as claude-haiku-poor", "cannot be made greedy", "prompts:cy/single@2#"),
    ):
        assert expected in report
    assert [ElementTree.parse(path).getroot().tag[-3:] for path in Path("reports/study").glob("*.svg")] == ["svg"] * 2


def test_only_clear_differences_are_listed_with_the_better_arm_first(server):
    served_study(server, arms=["m-good", "m-poor", "twin-good"], baseline="m-good", count=20)
    cli("run", "study.yaml")
    rows = read("reports/study.md").partition("| Clear differences |")[2].partition("\n\n")[0].splitlines()[2:]
    assert [row.split(" | ")[1:3] for row in rows] == [["m-good", "m-poor"]] * 3
