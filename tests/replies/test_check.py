import json
import shutil
from pathlib import Path

from tests.conftest import cli, cli_json, questions, read, write
from tests.detectors.texts import ENGLISH, WELSH


def test_check_prints_a_line_for_each_row():
    texts = [WELSH, ENGLISH, "na " * 60, "Բարև\ufffd", ""]
    path = write("r.jsonl", [{"id": n, "text": text, "lang": "cy" if n < 2 else None} for n, text in enumerate(texts)])
    lines = [json.loads(line) for line in cli("check", path, "--json").stdout.splitlines()]
    assert [line["flags"] for line in lines] == [[], ["wrong_language"], ["loop"], ["truncated"], ["empty"]]
    assert [(line["id"], line["language"]) for line in lines[:2]] == [("0", "cy"), ("1", "en")]
    assert "\x1b" not in cli("check", write("e.jsonl", [{"text": "a\x1b[2Jb"}])).stdout


def test_invented_words_by_a_hunspell_dictionary():
    write("cy.aff", "SET UTF-8\nSFX S Y 1\nSFX S 0 od .\n")
    write("cy.dic", "3\ncath/S\ndŵr\nmae'r\n")
    write("r.jsonl", [{"id": "q0", "text": "mae’r cathod blorp dŵr blorp Siân 42"}])
    study = {
        "arms": {"m": "file:r.jsonl"},
        "sets": {"one": questions(1, lang="cy")},
        "dictionaries": {"Welsh": "cy.dic"},
    }
    found = cli_json("run", write("s.yaml", study))["sets"]["one"]["arms"]["m"]["unknown_words"]["cy"]
    assert (found["mean"], found["commonest"]) == (0.4, {"blorp": 2})
    Path("cy.dic").unlink()
    shutil.rmtree("reports")
    cli("report", "s.yaml")
    assert "blorp (2)" in read("reports/s.md")


def test_a_dictionary_with_no_words_is_refused():
    for name in ("cy.dic", "cy.aff"):
        write(name, "")
    write("r.jsonl", [{"id": 1, "prompt": "Helo", "text": "Bore da"}])
    write("s.yaml", {"arms": {"a": "file:r.jsonl"}, "sets": {"s": "p.jsonl"}, "dictionaries": {"cy": "cy.dic"}})
    write("p.jsonl", [{"id": 1, "prompt": "Helo"}])
    assert "has no words" in cli("run", "s.yaml", status=2).stderr
