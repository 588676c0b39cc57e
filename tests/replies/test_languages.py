"""Armenian prompts, spelt in Latin letters, stand in for a language that the identifier lacks."""

import json
import shutil
import unicodedata
from pathlib import Path

import pytest

from evalkit.detectors import inspect
from evalkit.detectors.lessons import Lesson
from evalkit.language.codes import language_code
from evalkit.study import builtin
from evalkit.study.prompts import read_prompts
from tests.conftest import cli, cli_json, rows, write
from tests.detectors.test_detectors import HINDI, NEPALI
from tests.detectors.texts import ENGLISH, WELSH


def prompts(lang):
    return [turn.prompt for item in read_prompts(builtin.prompt_sets()[f"{lang}/single"]) for turn in item.turns]


def romanised(text):
    return "".join(unicodedata.name(c).split()[-1][0].lower() if "Ա" <= c <= "և" and c.isalpha() else c for c in text)


*TAUGHT, OWN = sorted(map(romanised, prompts("hy")), key=len)
LANG = "hy-Latn"


def found(text, lang, **texts):
    return inspect(text, lang, lesson=Lesson(lang, **{kind: tuple(t) for kind, t in texts.items()})).language.found


@pytest.mark.parametrize("kind", ["samples", "references", "prompts"])
def test_a_language_is_learnt(kind):
    assert [found(text, LANG, **{kind: TAUGHT}) for text in (OWN, WELSH, ENGLISH)] == [LANG, "cy", "en"]


def test_prompts_in_another_language_teach_nothing():
    assert found(WELSH, LANG, prompts=prompts("cy") + prompts("en")) == "unchecked"
    assert found(WELSH, LANG, prompts=prompts("cy") + TAUGHT) == "cy"


def test_a_neighbour_that_cannot_be_told_apart_is_not_called_right():
    assert found(NEPALI, "dty", references=prompts("ne")) in ("unchecked", "ne")


@pytest.mark.parametrize(
    ("text", "lang", "expected"),
    [
        (ENGLISH, "mi", "en"),
        (ENGLISH, "pcm", "en"),
        (WELSH, "ti", "cy"),
        (NEPALI, "ne-Latn", "ne"),
        (HINDI, "bho", "unchecked"),
        ("تعد القاهرة من أكبر المدن في العالم العربي، وهي تقع على ضفاف نهر النيل.", "ary", "unchecked"),
        ("Jeg vet ikke hva hun heter, men hun kommer fra en liten by og liker ikke å være hjemme.", "nn", "no"),
    ],
)
def test_with_no_text(text, lang, expected):
    assert found(text, lang) == expected


@pytest.mark.parametrize("lang", "kor_Hang kik_Latn pbt_Arab quy_Latn gn gug fuv_Latn crh_Latn ckb_Arab".split())
def test_english_is_wrong_for_codes_from_data_sets(lang):
    text = "Sorry, I do not know the answer to that question at all."
    assert inspect(text, language_code(lang)).flags == ["wrong_language"]


@pytest.mark.parametrize(
    "text",
    [
        "1. Banana\n2. Mango\n3. Melon\n4. Oren\n5. Lemon\n6. Tomato",
        "1. Fitamin A\n2. Fitamin C\n3. Fitamin D\n4. Calsiwm",
        "Banana, Mango, Melon, Oren, Lemon, Tomato",
    ],
)
def test_a_short_list_is_undetermined(text):
    assert found(text, "cy") == "undetermined"
    assert inspect(text, "hy").flags == ["wrong_language"]


def test_names_and_codes():
    expected = {
        "Darija": "ary",
        "Hindi": "hi",
        "Yorùbá": "yo",
        "Cymraeg": "cy",
        "Nepali (Romanized)": "ne-Latn",
        "Nepali Romanized": "ne-Latn",
        "Portuguese (Brazil)": "pt",
        "kor_Hang": "ko",
        "en-gb": "en",
    }
    assert {written: language_code(written) for written in expected} == expected


@pytest.mark.parametrize(
    ("written", "message"),
    [("English-Welsh", "not a language"), ("en-cy", "two languages"), ("Welch", "Did you mean Welsh")],
)
def test_no_language_is_guessed(written, message):
    with pytest.raises(ValueError, match=message):
        language_code(written)


def test_check_learns_from_a_sample():
    write("sample.txt", "\n".join(TAUGHT))
    write("r.jsonl", [{"text": OWN}, {"text": WELSH}])
    lines = cli("check", "r.jsonl", "--lang", LANG, "--sample", "sample.txt", "--json").stdout.splitlines()
    assert [json.loads(line)["language"] for line in lines] == [LANG, "cy"]
    assert "--sample" in cli("check", "r.jsonl", "--lang", LANG).output
    assert "Add --lang" in cli("check", "r.jsonl", "--sample", "sample.txt", status=2).output
    assert "too little text" in cli("check", "r.jsonl", "--lang", LANG, "--sample", "r.jsonl", status=2).output


def study(**more):
    write("p.jsonl", [{"id": n, "prompt": f"Question {n}?", "lang": LANG} for n in range(3)])
    write("r.jsonl", [{"id": n, "text": text} for n, text in enumerate([OWN, WELSH, ENGLISH])])
    return write("study.yaml", {"arms": {"m": "file:r.jsonl"}, "sets": {"one": "p.jsonl"}, **more})


def test_a_report_finds_the_same_without_the_sample():
    write("sample.txt", "\n".join(TAUGHT))
    ran = cli_json("run", study(samples={LANG: "sample.txt"}))["sets"]
    assert [row["found_language"] for row in rows("results/study/outputs.jsonl")] == [LANG, "cy", "en"]
    Path("sample.txt").unlink()
    shutil.rmtree("reports")
    assert cli_json("report", "study.yaml")["sets"] == ran


def test_a_partial_check_counts_faults_but_gives_no_rate():
    arm = cli_json("run", study())["sets"]["one"]["arms"]["m"]
    assert (arm["in_language"], arm["flags"]["wrong_language"]) == (None, 1)
