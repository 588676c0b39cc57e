import csv
import io
import json
import re
import zipfile
from pathlib import Path

import openpyxl
import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from evalkit.errors import InputError
from evalkit.readers.replies import read_replies
from evalkit.study.prompts import read_prompts
from tests.conftest import cli, rows, write

CLEAN = [("1", "Sut mae, dŵr?", "cy"), ("2", "Hei", "no")]


PROPERTY = settings(
    derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture]
)


def prompts(path):
    return [(item.id, item.turns[0].prompt, item.turns[0].lang) for item in read_prompts(Path(path))]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("p.csv", "\ufeffid;prompt;lang\r\n1;Sut mae, dŵr?;cy-GB\r\n;;\r\n2;Hei;no\r\n"),
        ("p.csv", 'My prompts\n\n ID , Prompt , Language \n1, "Sut mae, dŵr?", Welsh\n2,Hei,Norwegian\n'),
        ("p.tsv", "prompt\tlang\nSut mae, dŵr?\tCY\nHei\tno"),
        ("p.yaml", "- {id: 1, prompt: 'Sut mae, dŵr?', lang: cy}\n- id: 2\n  prompt: Hei\n  lang: no\n"),
        (
            "p.json",
            '{"prompts": [{"id": 1.0, "prompt": "Sut mae, dŵr?", "lang": "cym"}, {"id": 2, "prompt": "Hei", "lang": "no"}]}',
        ),
        (
            "p.jsonl",
            '\ufeff{"question_id": 1, "turns": ["Sut mae, dŵr?"], "lang": "cy"}\r\n\r\n{"uid": "2", "lang": "no", "messages": [{"role": "user", "content": "Hei"}]}',
        ),
    ],
)
def test_a_file_as_people_save_it(name, content):
    assert prompts(write(name, content)) == CLEAN


def test_a_spreadsheet_with_a_title():
    book = openpyxl.Workbook()
    for row in (["Prompts"], [], ["Id", "Prompt", "Lang"], *((int(number), *rest) for number, *rest in CLEAN)):
        book.active.append(row)
    book.save("p.xlsx")
    assert prompts("p.xlsx") == CLEAN


def small_book():
    book = openpyxl.Workbook()
    for row in (["id", "prompt", "lang"], *CLEAN):
        book.active.append(row)
    return book


@pytest.mark.parametrize("cell", ["Z1048576", "XFD1048576", "C1048576", "XFD100"])
@pytest.mark.parametrize("other_sheet", [False, True])
def test_a_far_stray_cell_is_refused(cell, other_sheet):
    book = small_book()
    (book.create_sheet() if other_sheet else book.active)[cell] = 1
    book.save("p.xlsx")
    with pytest.raises(InputError, match=rf"p\.xlsx: a sheet reaches {cell}, but only"):
        prompts("p.xlsx")


def test_a_stray_cell_with_no_address_is_refused():
    small_book().save("whole.xlsx")
    stray = b'<row r="1048576"><c/><c/><c/><c><v>1</v></c></row></sheetData>'
    with zipfile.ZipFile("whole.xlsx") as whole, zipfile.ZipFile("p.xlsx", "w") as book:
        for name in whole.namelist():
            book.writestr(name, whole.read(name).replace(b"</sheetData>", stray))
    with pytest.raises(InputError, match="reaches D1048576"):
        prompts("p.xlsx")


def test_a_far_cell_that_is_only_formatted_does_no_harm():
    book = small_book()
    book.active["XFD1048576"].number_format = "0.00"
    book.save("p.xlsx")
    assert prompts("p.xlsx") == CLEAN


def test_ids_and_categories_as_people_type_them():
    items = read_prompts(write("p.csv", "id,category,prompt\n7.0,Facts,a\n7.1,facts ,b\nv1.0,FACTS.,c\n"))
    assert [(item.id, item.category) for item in items] == [("7", "Facts"), ("7.1", "Facts"), ("v1.0", "Facts")]


@pytest.mark.parametrize("length", ["1.200", "1.000", '"1,200"'])
def test_a_count_with_a_separator_is_refused(length):
    write("v.csv", f"question_id,model_a,model_b,winner,chars_a,chars_b\n1,x,y,tie,{length},900\n")
    assert "row 2: 'chars_a' must be a whole number" in cli("rank", "v.csv", status=2).stderr


def test_a_merged_cell_belongs_to_each_of_its_rows():
    book = openpyxl.Workbook()
    for row in (["lang", "prompt"], ["cy", "Un"], [None, "Dau"], [], ["en", "Three"]):
        book.active.append(row)
    book.active.merge_cells("A2:A4")
    book.save("p.xlsx")
    assert prompts("p.xlsx") == [("1", "Un", "cy"), ("2", "Dau", "cy"), ("3", "Three", "en")]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("p.csv", "id,prompt\n1,a\n1,b\n", "row 3: the id '1' is used already"),
        ("p.csv", "id,prompt\n1,a, b\n", "row 2 has more cells"),
        ("p.csv", "id,prompt\n7, \n", "the prompt of '7' is empty"),
        ("p.csv", "prompt\ntân\n".encode("cp1252"), "not UTF-8"),
        ("p.jsonl", '{"prompt": "a", "langg": "cy"}', "Did you mean 'lang'"),
        ("p.jsonl", '{"prompt": "a", "prompt": "b"}', "'prompt' appears twice"),
        ("p.jsonl", '{"prompt": "a", "lang": "Wlesh!"}', "is not a language"),
        ("p.jsonl", '{"prompt": "a"}\n{"prompt": ', "line 2: not valid JSON"),
        ("p.json", "[" * 100_000, "nested more than"),
        (
            "p.yaml",
            "a: &a [x, x, x, x, x, x, x, x, x, x]\n"
            + "".join(f"{chr(98 + n)}: &{chr(98 + n)} [{f'*{chr(97 + n)}, ' * 10}]\n" for n in range(9)),
            "expands to more than",
        ),
        ("p.txt", "", "has no rows"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_file_names_the_cause_and_the_row(name, content, message):
    with pytest.raises(InputError, match=re.escape(message)):
        prompts(write(name, content))


@pytest.mark.parametrize(
    ("asked", "answered"),
    [
        (
            {"question_id": 81, "turns": ["One?", "Two?"], "reference": ["", "2"]},
            {"question_id": 81, "choices": [{"turns": ["x", "y"]}]},
        ),
        (
            {"uid": "a1", "prompt": "One?"},
            {
                "uid": "a1",
                "messages": [{"role": "user", "content": "One?"}, {"role": "assistant", "content": {"answer": "x"}}],
            },
        ),
        ({"instruction": "One?", "output": "z"}, {"instruction": "One?", "output": "x", "generator": "m"}),
    ],
)
def test_other_benchmarks_files_run_as_they_are(asked, answered):
    study = {"arms": {"m": f"file:{write('a.jsonl', [answered])}"}, "sets": {"one": str(write("q.jsonl", [asked]))}}
    cli("run", write("s.yaml", study))
    assert [row["text"] for row in rows("results/s/outputs.jsonl")] == ["x", "y"][: len(asked.get("turns", "1"))]


@PROPERTY
@given(
    st.lists(st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\r\0<")), min_size=1, max_size=4),
    st.sampled_from(",;\t"),
)
def test_any_reply_survives_any_format(texts, delimiter):
    """Without "<", since a trace or a last end token is taken off on purpose."""
    listed = [{"id": f"r{n}", "text": text} for n, text in enumerate(texts)]
    writer = csv.DictWriter(table := io.StringIO(), ["id", "text"], delimiter=delimiter)
    writer.writeheader(), writer.writerows(listed)
    files = {
        "r.jsonl": listed,
        "r.json": json.dumps(listed),
        "r.csv": table.getvalue(),
        "r.yaml": yaml.safe_dump(listed),
    }
    for name, content in files.items():
        assert [reply.text for reply in read_replies(write(name, content))] == texts


@PROPERTY
@given(
    st.binary(max_size=60)
    | st.lists(st.sampled_from([*'{}[]":,\n-;*&1', "prompt", "turns", '"expect"', "messages"]), max_size=25).map(
        "".join
    ),
    st.sampled_from(["jsonl", "json", "csv", "yaml", "txt", "xlsx"]),
)
def test_any_bytes_give_prompts_or_a_message(content, suffix):
    try:
        assert all(prompt for _, prompt, _ in prompts(write(f"p.{suffix}", content)))
    except InputError as error:
        assert f"p.{suffix}" in str(error)


def test_a_conversation_can_be_a_row_for_each_turn():
    items = read_prompts(write("p.csv", "id,turn,prompt\na,1,Hi\na,2,Bye\nb,1,Ho\n"))
    assert [[turn.prompt for turn in item.turns] for item in items] == [["Hi", "Bye"], ["Ho"]]


@pytest.mark.parametrize(
    ("replies", "message"),
    [
        ("id,answer,completion\n1,Paris,Berlin\n", "'answer' and 'completion' could each be"),
        ("id,prompt,text\n0,France?,Paris\n1,Spain?,Madrid\n", "row 3: its prompt is not that of '1'"),
    ],
)
def test_a_reply_is_never_guessed(replies, message):
    write("p.txt", "France?\n")
    write("study.yaml", {"arms": {"a": f"file:{write('r.csv', replies)}"}, "sets": {"set": "p.txt"}})
    assert message in cli("run", "study.yaml", status=2).stderr
